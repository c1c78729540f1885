"""An option in conf/ reaches a constructor that uses it, or a part of the run that looks it up."""

import ast
import inspect
import textwrap

import pytest

from tsgraft.core.building import Settings, target_class
from tsgraft.launch import config, run
from tsgraft.launch.groups import choices

GROUPS = ("model", "backbone", "data")


def used_arguments(cls):
    """The arguments that the constructors of a class and its bases refer to."""
    sources = [
        inspect.getsource(base.__init__) for base in cls.__mro__ if base.__module__.startswith("tsgraft")
    ]
    trees = [ast.parse(textwrap.dedent(source)) for source in sources]
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


@pytest.mark.parametrize(("group", "choice"), [(g, c) for g in GROUPS for c in choices(g) if c != "file"])
def test_constructors_use_their_options(group, choice):
    options = config.plain(config.compose([f"{group}={choice}"]))[group]
    assert {*options} - {"_target_", "companions"} <= used_arguments(target_class(options, object))


class Watched(dict):
    """Notes the keys that are looked up, and takes handing over all of them as reading them."""

    def __init__(self, options, read, prefix=""):
        self.read, self.prefix = read, prefix
        super().__init__(options)

    def __getitem__(self, key):
        self.read.add(self.prefix + key)
        return super().__getitem__(key)

    def __iter__(self):
        return super().__iter__()

    def items(self):
        return [(key, self[key]) for key in self]


@pytest.mark.parametrize("name", ["graft", "mal", "linear_vae", "lstm"])
def test_a_run_reads_its_settings(name, tiny_backbone, tmp_path, monkeypatch):
    read, fields = set(), set()

    def noting(self, field):
        caller = inspect.currentframe().f_back
        if caller.f_locals.get("self") is not self and caller.f_globals["__name__"] != "dataclasses":
            fields.add(field)
        return object.__getattribute__(self, field)

    small = ["data.rows=600", "data.channels=2", "data.context=32", "data.horizon=2", "trainer.effort=0.1"]
    own = {"graft": ["model.companions=[]"], "mal": ["model.growth.min_t=0"], "lstm": ["trainer.effort=0.01"]}
    options = config.plain(config.compose([f"model={name}", *tiny_backbone, *small, *own.get(name, [])]))
    groups = ("trainer", "accelerator", "optimizer", "calibration")
    watched = Watched(options | {group: Watched(options[group], read, f"{group}.") for group in groups}, read)
    monkeypatch.setattr(Settings, "__getattribute__", noting, raising=False)
    monkeypatch.setattr(run, "write_report", lambda *_: None)
    run.train(watched, tmp_path)
    assert {f"{group}.{key}" for group in groups for key in options[group]} <= read
    settings = {*options["model"].get("descent", ()), *options["model"].get("growth", ())}
    # Post-tuning needs two blocks, which so short a fit may not grow.
    assert settings - {"tune_information"} <= fields

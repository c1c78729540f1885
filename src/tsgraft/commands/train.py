"""`tsgraft train`: one run, a resumed one, or a sweep."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from tsgraft.core.errors import require
from tsgraft.core.files import user_path
from tsgraft.launch.config import compose
from tsgraft.launch.engine import Engine
from tsgraft.launch.folder import RunFolder
from tsgraft.launch.overrides import parse, with_implied, written
from tsgraft.launch.plan import Planner
from tsgraft.launch.single import run_one
from tsgraft.launch.sweep import Sweep
from tsgraft.training.hardware import adopt_srun_tasks, launched_ranks
from tsgraft.training.stopping import stoppable

_SWITCHES = ("--multirun -m", "--run -r", "--resolve", "--hydra-help", "--shell-completion -sc", "--version")
_WITH_VALUE = ("--cfg -c", "--package -p", "--config-dir -cd", "--config-path -cp", "--config-name -cn")
_SHOWING = ("cfg", "package", "resolve", "info", "hydra-help", "shell-completion", "version")


def train(arguments: list[str]) -> None:
    flags, lines = _read(arguments)
    engine = _engine(flags)
    if flags.shown:
        compose(lines if flags.cfg else [], engine, strict=False)  # for a plain refusal
        engine.run(lambda config: None, [*lines, *flags.shown])
        return
    planner, parsed = Planner(engine), parse(lines)
    resume = next((o for o in parsed if o.key_or_group == "resume" and o.value() is not None), None)
    with stoppable():
        if resume:
            require(not flags.multirun, "resume= takes one run. A sweep is finished by running it again.")
            _resume(planner, resume, [override for override in parsed if override is not resume])
            return
        hydra = planner.hydra(parsed)
        many = flags.multirun or hydra.mode == RunMode.MULTIRUN
        used, unused = ("hydra.sweep", "hydra.run") if many else ("hydra.run", "hydra.sweep")
        keys = [override.key_or_group.replace("/", ".") for override in parsed]
        require(
            f"{used}.dir" in keys or not any(key.startswith(unused) for key in keys),
            f"{unused} options have no effect {'with' if many else 'without'} -m. The folder is {used}.dir.",
        )
        require(
            hydra.output_subdir != ".hydra",
            "The run writes .hydra itself. Choose another hydra.output_subdir.",
        )
        if many:
            _sweep(Sweep(planner, hydra, parsed), hydra)
        else:
            composed = compose(lines, engine)
            job, place = planner.job_of(composed, composed.hydra), composed.hydra.run
            folder_is = "new" if "${now:" in str(OmegaConf.to_container(place)) else "named"
            run_one(job, user_path(place.dir), folder_is, engine, composed.hydra, lines)


def _read(arguments: list[str]) -> tuple[Namespace, list[str]]:
    """Hydra's flags, with those that print and run nothing as `shown`, and the overrides."""
    parser = ArgumentParser("tsgraft train", add_help=False, allow_abbrev=False)
    for names in _SWITCHES:
        parser.add_argument(*names.split(), action="store_true")
    for names in _WITH_VALUE:
        parser.add_argument(*names.split())
    parser.add_argument("--info", "-i", nargs="?", const="all")
    flags, rest = parser.parse_known_args(arguments)
    shown = {name: vars(flags)[name.replace("-", "_")] for name in _SHOWING}
    flags.shown = [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in shown.items() if value
    ]
    require(flags.cfg or not (flags.resolve or flags.package), "--resolve and --package go with --cfg.")
    # A W&B sweep's agent writes --key=value, with Python's None.
    lines = [re.sub(r"=None$", "=null", text[2:]) if re.match("--[^=]+=", text) else text for text in rest]
    for text in lines:
        require(
            not text.startswith("-"), f"There is no flag {text}. Options are written key=value; see --help."
        )
    if "WANDB_SWEEP_ID" in os.environ and not any(re.match(r"\+?logger=", text) for text in lines):
        lines.insert(0, "logger=wandb")
    return flags, with_implied(lines)


def _engine(flags: Namespace) -> Engine:
    require(
        flags.config_name or not flags.config_path, "--config-path needs --config-name; or use --config-dir."
    )
    require(not (flags.config_dir and flags.config_path), "Give either --config-dir or --config-path.")
    typed, name = flags.config_dir or flags.config_path, (flags.config_name or "train").removesuffix(".yaml")
    folder = user_path(typed) if typed else None
    require(not folder or folder.is_dir(), f"There is no config folder {typed}.")
    return Engine(name, folder, primary_in_dir=bool(folder) and name != "train")


def _resume(planner: Planner, resume: Override, changes: list[Override]) -> None:
    typed = resume.value() if isinstance(resume.value(), str) else str(resume.input_line).partition("=")[2]
    path = user_path(typed)
    job = planner.resumed(RunFolder(path), changes)
    # Where to run is never read from the folder: a launcher's options hold shell commands.
    where = [o for o in changes if o.key_or_group.startswith(("hydra", "accelerator"))]
    lines = [f"resume={written(path)}", *(str(override.input_line) for override in where)]
    run_one(job, path, "resumed", planner.engine, planner.hydra(where), lines)


def _sweep(sweep: Sweep, hydra: DictConfig) -> None:
    adopt_srun_tasks(sweep.first_job.config["accelerator"])
    require(
        launched_ranks() == 1,
        "A sweep cannot run under torchrun or srun. Start it once, with accelerator=ddp or accelerator=slurm.",
    )
    try:
        if sweep.kind == "OptunaSweeper":
            from tsgraft.launch.search import search

            search(sweep, hydra.sweeper)
        else:
            sweep.make_folder()
            sweep.run()
    except SystemExit:
        print("Stopped. To finish, run the same command again.", file=sys.stderr)
        raise
    folders = RunFolder.all_under(sweep.path)
    if finished := [folder for folder in folders if folder.finished]:
        from tsgraft.commands.compare import publish

        publish(finished, sweep.path)
    if failed := [f for f in folders if not f.finished and f.record.get("command") == sweep.launcher.token]:
        print(f"tsgraft: {len(failed)} of {len(failed) + len(finished)} jobs failed:", file=sys.stderr)
        print(*(f"  {sweep.describe(folder)}" for folder in failed), sep="\n", file=sys.stderr)
    if failed or not finished:
        raise SystemExit(1)

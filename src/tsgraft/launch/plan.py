"""From a command line to checked jobs, before anything is run or written."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf

from tsgraft.core.errors import require, unknown
from tsgraft.launch import config as configuration
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.tracking.leaderboard import OBJECTIVES
from tsgraft.training.hardware import check_hardware

_RESUMABLE = ("accelerator", "logger", "trainer.max_steps", "trainer.max_time", "trainer.checkpoint_every_s")


@dataclass(frozen=True)
class Planner:
    config_name: str = "train"
    config_dir: str | None = None
    _composed: dict[tuple[str, ...], DictConfig] = field(default_factory=dict)

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        if (key := tuple(overrides)) not in self._composed:
            setup_globals()
            self._composed[key] = configuration.compose(overrides, self.config_name, self.config_dir)
        return self._composed[key]

    def hydra(self, overrides: Sequence[Override]) -> DictConfig:
        """Hydra's own settings. Options of a model or data set are left out, as a recipe may sweep over those."""
        general = [
            values_of(override)[0]
            for override in overrides
            if "." not in override.key_or_group or override.key_or_group.startswith(("hydra", "accelerator"))
        ]
        hydra = self.compose(general).hydra
        require(not hydra.callbacks, "hydra.callbacks are not supported. Read the run folders afterwards.")
        return hydra

    def job(self, overrides: Sequence[str]) -> Job:
        composed = self.compose(overrides)
        HydraConfig.instance().set_config(composed.copy())  # for ${hydra:...} in a user's config
        config = configuration.plain(composed)
        choices = {g: name for g, name in composed.hydra.runtime.choices.items() if name and "/" not in g}
        # Absolute paths let a run be resumed from any working directory.
        if (weights := Path(str(config["backbone"].get("name"))).expanduser()).is_dir():
            config["backbone"]["name"] = str(weights.absolute())
        digest = None
        if config["data"].get("path") is not None:
            path = Path(str(config["data"]["path"])).expanduser().absolute()
            require(path.exists(), f"There is no file at {path}. Give a local file with data.path=.")
            config["data"]["path"] = str(path)
            digest = _file_digest(path, path.stat().st_mtime_ns) if path.is_file() else None
        return _checked(Job(config, choices, [o for o in overrides if not o.startswith("hydra")], digest))

    def resumed(self, folder: RunFolder, overrides: Sequence[Override]) -> Job:
        """The folder's job, with the few changes that leave it the same run."""
        require(
            folder.holds_run,
            f"{folder.path} is not a run folder. Give the one that `tsgraft train` printed; "
            "a sweep is finished by running its command again.",
        )
        keys = [
            o.key_or_group for o in overrides if not o.key_or_group.startswith(("hydra/", "hydra.launcher"))
        ]
        for key in keys:
            require(
                key.startswith(_RESUMABLE),
                f"A resumed run keeps its options, so {key} cannot be given. These can: {', '.join(_RESUMABLE)}.",
            )
        saved = folder.job
        groups = {group: saved.choices[group] for group in ("accelerator", "logger") if group not in keys}
        kept = [f"{group}={name}" for group, name in groups.items() if any(k.startswith(group) for k in keys)]
        given = self.job(kept + [str(override.input_line) for override in overrides])
        for key in keys:
            group, _, option = key.partition(".")
            if option:
                option = option.partition(".")[0]
                saved.config[group][option] = given.config[group][option]
            else:
                saved.config[group], saved.choices[group] = given.config[group], given.choices[group]
        return _checked(saved)


@cache
def _file_digest(path: Path, modified: int) -> str:
    require(os.access(path, os.R_OK), f"{path} cannot be read. Check its permissions.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _checked(job: Job) -> Job:
    objective = job.config["objective"]
    require(
        objective in OBJECTIVES,
        unknown(f"objective={objective} is not a validation score", str(objective), OBJECTIVES),
    )
    check_hardware(job.config["accelerator"])
    require(
        job.config["logger"]["kind"] != "tensorboard" or find_spec("tensorboard"),
        "logger=tensorboard needs its package: pip install 'tsgraft[dashboards]'.",
    )
    return job


def values_of(override: Override) -> list[str]:
    """An override for each value of a sweep, or for both ends of an interval."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if override.is_discrete_sweep():
        values = [f"{key}={value}" for value in override.sweep_string_iterator()]
        require(values, f"{override.input_line} has no values.")
        return values
    interval: Any = override.value()
    return [f"{key}={interval.start}", f"{key}={interval.end}"]


def plain_node(node: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(node, resolve=True)  # type: ignore[return-value]

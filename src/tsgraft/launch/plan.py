"""From a command line to checked jobs, before anything is run or written."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from tsgraft.core.errors import require
from tsgraft.core.files import user_path
from tsgraft.launch.config import TRAINING, compose, plain
from tsgraft.launch.engine import Engine
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.imports import import_named, vetted
from tsgraft.launch.overrides import values_of
from tsgraft.tracking.leaderboard import require_objective
from tsgraft.training.hardware import check_hardware

_RESUMABLE = ("accelerator", "logger", "trainer.max_steps", "trainer.max_time", "trainer.checkpoint_every_s")
_OF_THE_COMMAND = ("imports", "hydra/", "hydra.launcher", "hydra.callbacks", "hydra.job")


@dataclass(frozen=True)
class Planner:
    engine: Engine
    cwd: Path = field(default_factory=Path.cwd)  # of the command; a job may run in another

    def hydra(self, overrides: Sequence[Override]) -> DictConfig:
        """Hydra's own settings. Options of a model or data set are left out, as a recipe may sweep over those."""
        general = [o for o in overrides if not o.key_or_group.startswith(("data.", "model.", "backbone."))]
        return compose([values_of(override)[0] for override in general], self.engine, strict=False).hydra

    def job(self, overrides: Sequence[str]) -> Job:
        composed = compose(overrides, self.engine)
        return self.job_of(composed, composed.hydra)

    def job_of(self, composed: DictConfig, hydra: Any) -> Job:
        config, digest = plain(composed, self.engine.config_dir), None
        import_named(config.pop("imports"))
        # Absolute paths let a run be resumed from any working directory.
        for backbone in (config["backbone"], *config.get("own_backbones", {}).values()):
            if (weights := user_path(backbone.get("name"), self.cwd)).is_dir():
                backbone["name"] = str(weights)
        if config["data"].get("path") is not None:
            path = user_path(config["data"]["path"], self.cwd)
            config["data"]["path"], digest = str(path), _file_digest(path)
        known: Any = OmegaConf.to_container(hydra.runtime.choices)
        choices = {group: name for group, name in known.items() if name and "/" not in group}
        return _checked(Job(config, choices, list(hydra.overrides.task), digest))

    def resumed(self, folder: RunFolder, overrides: Sequence[Override]) -> Job:
        """The folder's job, with the few changes that leave it the same run."""
        require(
            folder.holds_run,
            f"{folder.path} is not a run folder. Give the one that `tsgraft train` printed; "
            "a sweep is finished by running its command again.",
        )
        keys = [o.key_or_group for o in overrides if not o.key_or_group.startswith(_OF_THE_COMMAND)]
        for key in keys:
            require(
                key.startswith(_RESUMABLE),
                f"A resumed run keeps its options, so {key} cannot be given. These can: {', '.join(_RESUMABLE)}.",
            )
        saved = folder.job
        groups = {group: saved.choices[group] for group in ("accelerator", "logger") if group not in keys}
        kept = [f"{group}={name}" for group, name in groups.items() if any(k.startswith(group) for k in keys)]
        given = self.job(kept + [str(override.input_line) for override in overrides])
        if folder.finished:
            return saved
        saved.config.update(vetted(saved.config, self.engine.config_dir))
        for group in (*TRAINING, "calibration") if folder.format == 1 else ():
            saved.config[group] = given.config[group] | saved.config.get(group, {})
        for key in keys:
            group, _, option = key.partition(".")
            if option := option.partition(".")[0]:
                saved.config[group][option] = given.config[group][option]
            else:
                saved.config[group], saved.choices[group] = given.config[group], given.choices[group]
        require(
            not saved.file_digest or _file_digest(Path(saved.config["data"]["path"])) == saved.file_digest,
            f"The data has changed since the run in {folder.path} began. Restore it, or train a new run.",
        )
        return _checked(saved)


def _file_digest(path: Path) -> str | None:
    require(path.exists(), f"There is no file at {path}. Give a local file with data.path=.")
    require(os.access(path, os.R_OK), f"{path} cannot be read. Check its permissions.")
    return _digest_as_of(path, path.stat().st_mtime_ns) if path.is_file() else None


@cache
def _digest_as_of(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _checked(job: Job) -> Job:
    require_objective("objective", job.config["objective"])
    check_hardware(job.config["accelerator"])
    require(
        job.config["logger"]["kind"] != "tensorboard" or find_spec("tensorboard"),
        "logger=tensorboard needs its package: pip install 'tsgraft[dashboards]'.",
    )
    return job

"""Handing jobs to the launcher that `hydra/launcher` chooses, and carrying out each one where it lands."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from omegaconf import DictConfig

from tsgraft.core.errors import require
from tsgraft.launch.engine import Engine
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.job import execute
from tsgraft.launch.overrides import written

# Plugins that need more than Hydra gives them.
_SUBCLASSES = {
    "SlurmLauncher": "slurm:Slurm",
    "JoblibLauncher": "machine:Machine",
    "LocalLauncher": "machine:Machine",
}


class Launcher:
    def __init__(self, hydra: DictConfig, jobs: Sequence[Job]) -> None:
        self.token = secrets.token_hex(4)  # of this command
        self.settings: dict[str, Any] = {}  # to add under `hydra.`
        self.threads: int | None = None
        require(
            all(job.config["accelerator"]["num_nodes"] in (1, hydra.launcher.get("nodes")) for job in jobs),
            "A run on several nodes is started by accelerator=slurm, or by torchrun on each node; "
            "the jobs of a sweep all take the same number.",
        )

    def multirun(self, engine: Engine, task: Callable[[DictConfig], Any], overrides: Sequence[str]) -> None:
        """Returns when the jobs have ended. Their folders say how."""
        added = [f"++hydra.{key}={written(value)}" for key, value in self.settings.items()]
        with self.watching():
            engine.run(task, [*overrides, *added, "--multirun"])

    def watching(self) -> AbstractContextManager[None]:
        """What the command does around its jobs."""
        return nullcontext()

    def carry_out(self, folder: RunFolder, sweep: Path | None) -> None:
        """In the job. A failure is written down and raised."""
        execute(folder, sweep, self.threads)


def launcher_for(hydra: DictConfig, jobs: Sequence[Job]) -> Launcher:
    subclass = _SUBCLASSES.get(hydra.launcher["_target_"].rpartition(".")[2])
    return (resolve_name(f"tsgraft.launch.{subclass}") if subclass else Launcher)(hydra, jobs)

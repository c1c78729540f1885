"""One run: its folder is settled first, and then Hydra runs it here or hands it to a launcher."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from omegaconf import DictConfig

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import writing
from tsgraft.launch.engine import Engine
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.job import execute, on_first_rank
from tsgraft.launch.launcher import Launcher, launcher_for
from tsgraft.launch.overrides import written
from tsgraft.training.hardware import adopt_srun_tasks, launched_ranks


def run_one(
    job: Job, path: Path, folder_is: str, engine: Engine, hydra: DictConfig, lines: Sequence[str]
) -> None:
    """The folder is "new", "named" or "resumed"."""
    adopt_srun_tasks(job.config["accelerator"])
    here, first = hydra.launcher["_target_"].endswith(".BasicLauncher"), os.environ.get("RANK", "0") == "0"
    if launched_ranks() > 1:
        require(here, "Ranks started by torchrun or srun cannot submit jobs. Use accelerator=ddp.")
    else:
        launcher, first = launcher_for(hydra, [job]), True

    def prepare() -> tuple[RunFolder, bool, bool]:
        created = folder_is == "new" or not path.exists()
        folder = RunFolder(_unused(path) if folder_is == "new" else path)
        if folder_is == "named":
            folder.check_free_for(job)
        if not folder.finished:
            folder.assign(job)
        return folder, created, folder.finished

    folder, created, finished = on_first_rank(prepare)
    try:
        if finished and first:
            print("This run is finished already.")
        elif not (here or finished):
            _submit(folder, launcher, engine, lines)
        elif not finished:
            _run_here(folder, engine, lines, bool(hydra.callbacks))
    except TsgraftError:
        if first and created and not folder.has_results and here:
            folder.discard()
        raise
    except SystemExit:
        if first:
            folder.fail("It was stopped.")
            print(
                f"Stopped. To finish: tsgraft train resume={shlex.quote(str(folder.path))}", file=sys.stderr
            )
        raise
    if first and (finished or not here):
        from tsgraft.report.summary import print_scores

        print_scores(folder.metrics)
        print(f"Run folder: {folder.path}")


def _run_here(folder: RunFolder, engine: Engine, lines: Sequence[str], has_callbacks: bool) -> None:
    refusals = []

    def task(config: DictConfig) -> float | None:
        try:
            execute(folder)
        except TsgraftError as error:
            if has_callbacks:
                raise
            refusals.append(error)  # Hydra would add a line of its own to the message
        return folder.score

    engine.run(task, [*lines, f"hydra.run.dir={written(folder.path)}", "hydra.mode=RUN"])
    if refusals:
        raise refusals[0]


def _submit(folder: RunFolder, launcher: Launcher, engine: Engine, lines: Sequence[str]) -> None:
    """Hydra uses a launcher for sweeps only, so this is a sweep of one job."""

    def task(config: DictConfig) -> float | None:
        adopt_srun_tasks(folder.job.config["accelerator"])
        launcher.carry_out(folder, None)
        return folder.score

    print(f"Submitting {folder.path}", flush=True)
    launcher.multirun(
        engine, task, [*lines, f"hydra.sweep.dir={written(folder.path)}", "hydra.sweep.subdir=."]
    )
    require(
        folder.finished, folder.error or f"The job was killed or cancelled. Its logs are in {folder.path}."
    )


def _unused(path: Path) -> Path:
    """Making the folder is the test, so two runs of the same second cannot both pass it."""
    for number in count(1):
        candidate = path if number == 1 else path.with_name(f"{path.name}_{number}")
        with writing(path), suppress(FileExistsError):
            candidate.mkdir(parents=True)
            break
    return candidate

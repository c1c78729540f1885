"""Carrying out the job that a run folder describes, in whichever process it lands."""

import os
import shutil
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from tsgraft.core.errors import TsgraftError, require
from tsgraft.launch.folder import CACHE, Job, RunFolder
from tsgraft.launch.memory import keep_freed_memory
from tsgraft.launch.ranks import run_ranks, threads_each
from tsgraft.training.hardware import launched_ranks, local_processes

T = TypeVar("T")


class Killed(TsgraftError):
    """A job's process vanished."""


def execute(
    folder: RunFolder, sweep: Path | None = None, threads: int | None = None, lifeline: Path | None = None
) -> None:
    """Train to the end, starting the ranks if that is left to us. A failure is written down and raised.

    With a `lifeline`, a lock that the command holds, the job gets a new process and stops when that is let go.
    """
    with _recording_failure(folder):
        count = 1 if launched_ranks() > 1 else local_processes(folder.job.config["accelerator"])
        if count == 1 and not lifeline:
            return _train(folder, sweep, threads)
        status = run_ranks(count, _as_one_rank, folder, sweep, threads or threads_each(count), lifeline)
        if status > 128:
            raise TsgraftError("It was stopped.") if lifeline else SystemExit(status)
        if status < 0:
            raise Killed(f"Its process was killed by signal {-status}. Is there enough memory?")
        return require(status == 0, folder.error or f"Its process ended with status {status}.")


def on_first_rank(compute: Callable[[], T]) -> T:
    """Under torchrun or srun, all ranks get what the first computes. A lone process does not wait for torch."""
    if launched_ranks() == 1:
        return compute()

    from tsgraft.core.distributed import from_first_rank
    from tsgraft.training.strategy import join_ranks

    join_ranks()
    return from_first_rank(compute)


def _as_one_rank(folder: RunFolder, sweep: Path | None, threads: int, lifeline: Path | None) -> None:
    def stop_with_command(lock: Path) -> None:
        with suppress(OSError):  # its folder goes with the command
            FileLock(lock).acquire()
        os.kill(os.getpid(), signal.SIGTERM)

    if lifeline:
        threading.Thread(target=stop_with_command, args=[lifeline], daemon=True).start()
    with suppress(Exception), _recording_failure(folder):
        return _train(folder, sweep, threads)
    raise SystemExit(1)


@contextmanager
def _recording_failure(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with suppress(TsgraftError):  # the disk may be the cause
            if isinstance(error, TsgraftError):
                folder.fail(str(error))
            else:
                folder.fail(f"{type(error).__name__}: {error}", traceback.format_exc())
        if "SUBMITIT_EXECUTOR" in os.environ and launched_ranks() > 1 and not isinstance(error, TsgraftError):
            os._exit(1)  # Hydra would catch it, and Slurm would leave the other ranks waiting
        raise


def _train(folder: RunFolder, sweep: Path | None, threads: int | None) -> None:
    keep_freed_memory()
    import torch

    from tsgraft.backbones import cache
    from tsgraft.core.distributed import rank
    from tsgraft.core.progress import showing
    from tsgraft.launch import run
    from tsgraft.report.run import figures
    from tsgraft.report.summary import print_run
    from tsgraft.tracking.loggers import tracking

    if threads:
        torch.set_num_threads(threads)
    with ExitStack() as stack:

        def take() -> Job | None:
            stack.enter_context(folder.locked())
            folder.clear_error()
            return None if folder.finished else folder.job

        if (job := on_first_rank(take)) is None:
            return
        stack.enter_context(cache.kept_in((sweep or folder.path) / CACHE))
        tracker = stack.enter_context(tracking(job.config, run.label(folder)))
        with showing(rank() == 0):
            outcome = run.train(job.config, folder.path, tracker.loggers, partial(run.check_data, folder))
        tracker.log_results(outcome.forecaster, outcome.metrics, lambda: figures(outcome))
    if rank() == 0:
        folder.clear_error()  # of a second process that found the folder taken
        shutil.rmtree(folder.path / CACHE, ignore_errors=True)
        if not sweep:
            print_run(outcome, folder.path)

"""Carrying out the job that a run folder describes, in whichever process it lands."""

import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tsgraft.core.errors import TsgraftError, require
from tsgraft.launch.folder import CHECKPOINT, RunFolder
from tsgraft.launch.ranks import run_ranks, threads_each
from tsgraft.training.hardware import launched_ranks, local_processes

if TYPE_CHECKING:
    from tsgraft.data.datamodule import WindowDataModule
    from tsgraft.tracking.loggers import RunLabel


def execute(folder: RunFolder, threads: int | None = None, summary: bool = False) -> None:
    """Train to the end, starting the ranks if that is left to us. A failure is written down and raised."""
    with _recording_failure(folder):
        count = 1 if launched_ranks() > 1 else local_processes(folder.job.config["accelerator"])
        if count == 1:
            _train(folder, threads, summary)
        elif status := run_ranks(count, _as_one_rank, folder, threads_each(count), summary):
            if status > 128:
                raise SystemExit(status)
            raise TsgraftError(folder.error or f"A rank ended with status {status}. Is there enough memory?")


def attempt(folder: RunFolder, threads: int | None = None, summary: bool = False) -> bool:
    """`execute` for one job among many: the folder keeps the cause of a failure."""
    try:
        execute(folder, threads, summary)
    except Exception:
        return False
    return True


def _as_one_rank(folder: RunFolder, threads: int | None, summary: bool) -> None:
    raise SystemExit(0 if attempt(folder, threads, summary) else 1)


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
        raise


def _train(folder: RunFolder, threads: int | None, summary: bool) -> None:
    import torch

    from tsgraft.core.distributed import from_first_rank, rank
    from tsgraft.core.progress import showing
    from tsgraft.launch import run
    from tsgraft.report import figures
    from tsgraft.report.summary import print_run
    from tsgraft.tracking.loggers import tracking
    from tsgraft.training.strategy import join_ranks

    if threads:
        torch.set_num_threads(threads)
    join_ranks()
    with ExitStack() as stack:

        def take() -> Any:
            stack.enter_context(folder.locked())
            folder.clear_error()
            return None if folder.finished else folder.job.config

        if (config := from_first_rank(take)) is None:
            return
        tracker = stack.enter_context(tracking(config, _label(folder)))
        with showing(rank() == 0):
            outcome = run.train(config, folder.path, tracker.loggers, lambda data: _check_data(folder, data))
        if rank() == 0:
            folder.clear_error()  # of a second process that found the folder taken
        tracker.log_outcome(outcome, lambda: figures(outcome))
    if summary and rank() == 0:
        print_run(outcome, folder.path)


def _label(folder: RunFolder) -> "RunLabel":
    from tsgraft.tracking.loggers import RunLabel

    job, record = folder.job, folder.record
    words = [job.choices[group] for group in ("model", "data") if group in job.choices]
    words += job.settings([key for key in record.get("swept", ()) if key not in ("model", "data")])
    return RunLabel(folder.path, record["id"], " ".join(words), record.get("sweep"), job.choices)


def _check_data(folder: RunFolder, data: "WindowDataModule") -> None:
    """Tie the run to its data: a checkpoint is resumed, and ranks are joined, on the same numbers only."""
    import torch

    from tsgraft.backbones.cache import digest
    from tsgraft.core.distributed import from_first_rank, require_agreement

    table = data.panel.table
    values, ticks = torch.tensor(table.values).nan_to_num(torch.inf), torch.tensor(table.ticks)
    targets = digest(values[:, : data.task.n_targets], ticks)
    fingerprints = {
        "data": digest(values, ticks, table.schema.channels, table.schema.origin, table.ids),
        # Runs that share this forecast the same values on the same validation windows.
        "problem": digest(
            targets,
            data.task.horizon,
            asdict(data.split),
            data.scored_step,
            torch.tensor(data.val_sample.cutoffs),
        ),
    }
    resuming = (folder.path / CHECKPOINT).exists()
    require_agreement(fingerprints, "The ranks read different data. Give every node the same file.")
    require_agreement(
        resuming, f"Only some ranks see the checkpoint in {folder.path}. Use a shared file system."
    )

    def tie() -> None:
        require(
            not resuming or folder.record.get("data") == fingerprints["data"],
            f"The data has changed since the run in {folder.path} began. Restore it, or train a new run.",
        )
        folder.note(**fingerprints)

    from_first_rank(tie)

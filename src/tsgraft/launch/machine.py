"""Jobs side by side on this machine, by joblib or submitit: each in a new process, with its own GPU and cores."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

from filelock import FileLock, Timeout
from hydra.core.utils import env_override
from omegaconf import DictConfig

from tsgraft.core.errors import TsgraftError, require
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.job import Killed, execute
from tsgraft.launch.launcher import Launcher
from tsgraft.launch.ranks import cores, threads_each
from tsgraft.training.stopping import Stopped, stoppable


class Machine(Launcher):
    def __init__(self, hydra: DictConfig, jobs: Sequence[Job]) -> None:
        super().__init__(hydra, jobs)
        options, self.pid = hydra.launcher, os.getpid()
        workers = options.get("n_jobs", -1)
        require(workers, "hydra.launcher.n_jobs must not be 0.")
        require(
            options.get("tasks_per_node", 1) == 1, "For several ranks of a job here, give accelerator=ddp."
        )
        workers = workers if workers > 0 else max(1, cores() + 1 + workers)
        # submitit would start all jobs at once, and with them their time limits.
        if "n_jobs" not in options and hydra.sweeper.get("max_batch_size", 0) is None:
            self.settings["sweeper.max_batch_size"] = workers
        on_cpu = all(job.config["accelerator"]["device"] in ("cpu", "mps") for job in jobs)
        with env_override(hydra.job.env_set):
            self.gpus = [] if on_cpu else visible_gpus()
        workers = min(workers, hydra.sweeper.get("n_jobs") or len(jobs), len(self.gpus) or workers)
        self.slots, self.workers = self.gpus or [str(number) for number in range(workers)], workers
        self.threads = options.get("cpus_per_task")

    @contextmanager
    def watching(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.locks = Path(folder)
            try:
                with FileLock(self.locks / "command"):
                    yield
            except RuntimeError as error:
                if isinstance(error, BrokenExecutor) or type(error).__module__.startswith("submitit"):
                    raise TsgraftError("The launcher lost a worker. Run the same command again.") from None
                raise

    def carry_out(self, folder: RunFolder, sweep: Path | None) -> None:
        # joblib's own start method is unknown to the processes that its workers start.
        if multiprocessing.get_start_method(allow_none=True) == "loky":
            multiprocessing.set_start_method("spawn", force=True)
        several = folder.job.config["accelerator"]["devices"] != 1
        threads = self.threads or (None if several else threads_each(self.workers))
        try:
            with stoppable():
                with suppress(Killed), self._slot(whole=several):
                    return execute(folder, sweep, threads, self.locks / "command")
                with self._slot(whole=True):  # alone, it may have the memory that it lacked
                    return execute(folder, sweep, threads, self.locks / "command")
        except Stopped:
            if os.getpid() != self.pid:
                os._exit(1)  # or the worker would take the next job
            raise

    @contextmanager
    def _slot(self, whole: bool) -> Iterator[None]:
        """Wait for a free GPU or worker's place, or for all of them."""
        with ExitStack() as stack:
            taken = []
            for name in self.slots if whole else cycle(self.slots):
                with suppress(Timeout):
                    stack.enter_context(FileLock(self.locks / name, timeout=-1 if whole else 0.05))
                    taken.append(name)
                if taken and not whole:
                    break
            with env_override({"CUDA_VISIBLE_DEVICES": ",".join(taken)} if self.gpus else {}):
                yield


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    import torch

    count, chosen = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return chosen.split(",")[:count] if chosen else [str(number) for number in range(count)]

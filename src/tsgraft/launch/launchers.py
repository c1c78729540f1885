"""Running many jobs: one after another, with joblib, or with submitit, as `hydra.launcher` says.

Hydra's launchers give the options. Their own loops end at the first job that dies, and lose the others.
Each function here yields a folder when its job has ended, and the folder says how.
"""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig

from tsgraft.core.errors import require
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.job import attempt
from tsgraft.launch.plan import plain_node
from tsgraft.launch.ranks import threads_each
from tsgraft.training.stopping import Stopped, stoppable

_KINDS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "local",
    "SlurmLauncher": "slurm",
}


class Launcher:
    def __init__(self, options: DictConfig) -> None:
        self.options = plain_node(options)
        name = self.options.pop("_target_").rpartition(".")[2]
        require(
            name in _KINDS, f"{name} is not supported. Use basic, joblib, submitit_local or submitit_slurm."
        )
        self.kind = _KINDS[name]
        require(
            self.kind != "slurm" or shutil.which("sbatch"),
            "There is no sbatch here. Submit from a login node of the cluster, or choose another accelerator.",
        )

    @property
    def submits(self) -> bool:
        return self.kind in ("local", "slurm")

    def check(self, job: Job) -> None:
        nodes = job.config["accelerator"]["num_nodes"]
        require(
            nodes == 1 or (self.kind == "slurm" and nodes == self.options["nodes"]),
            f"A run on {nodes} nodes is started by accelerator=slurm, or by torchrun on each node; "
            "the jobs of a sweep all take the same number.",
        )

    def run(self, folders: Sequence[RunFolder], home: Path) -> Iterator[RunFolder]:
        """`home` takes submitit's logs."""
        alone = any(folder.job.config["accelerator"]["devices"] != 1 for folder in folders)
        if self.submits and folders:
            from tsgraft.launch.submitting import submit

            yield from submit(folders, self.kind, self.options, home, alone)
        elif (workers := min(self._workers(), len(folders))) > 1 and not alone:
            yield from self._with_joblib(folders, workers)
        else:
            if workers > 1:
                print("Each job takes several devices, so the jobs run one after another.", file=sys.stderr)
            for folder in folders:
                attempt(folder)
                yield folder

    def _workers(self) -> int:
        if self.kind != "joblib":
            return 1

        from joblib import effective_n_jobs

        require(self.options["n_jobs"], "hydra.launcher.n_jobs must not be 0.")
        return effective_n_jobs(self.options["n_jobs"])

    def _with_joblib(self, folders: Sequence[RunFolder], workers: int) -> Iterator[RunFolder]:
        from joblib import Parallel, delayed
        from joblib.externals.loky import BrokenProcessPool

        waiting = list(folders)

        def in_pool(some: list[RunFolder], size: int) -> Iterator[RunFolder]:
            pool = Parallel(
                size, "loky", return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs"
            )
            with suppress(BrokenProcessPool):
                for folder in pool(delayed(_in_worker)(folder, threads_each(workers)) for folder in some):
                    waiting.remove(folder)
                    yield folder

        while waiting:
            yield from in_pool(waiting[:], workers)
            # A killed worker takes the pool with it. The jobs that were under way go alone, to find the cause.
            for folder in waiting[:workers]:
                yield from in_pool([folder], 2)
                if folder in waiting:
                    waiting.remove(folder)
                    folder.fail("Its process was killed. Is there enough memory?")
                    yield folder


def _in_worker(folder: RunFolder, threads: int) -> RunFolder:
    try:
        with stoppable():
            attempt(folder, threads)
    except Stopped:
        os._exit(1)  # or the worker would take the next job
    return folder

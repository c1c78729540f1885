"""Running many jobs: one after another, with joblib, or with submitit, as `hydra.launcher` says.

Hydra's launchers give the options. Their own loops end at the first job that dies, and lose the others.
Each function here yields a folder when its job has ended, and the folder says how.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from tsgraft.errors import TsgraftError, require
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.launch.job import attempt, execute
from tsgraft.launch.plan import plain_node
from tsgraft.launch.ranks import cores, threads_each
from tsgraft.launch.stopping import Stopped, stoppable

_KINDS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "local",
    "SlurmLauncher": "slurm",
}
_POLL_S = 0.5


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
            yield from self._with_submitit(folders, home, alone)
        elif self.kind == "joblib" and not alone:
            yield from self._with_joblib(folders)
        else:
            if self.kind == "joblib":
                print("Each job takes several devices, so the jobs run one after another.", file=sys.stderr)
            for folder in folders:
                attempt(folder)
                yield folder

    def _with_joblib(self, folders: Sequence[RunFolder]) -> Iterator[RunFolder]:
        from joblib import Parallel, delayed, effective_n_jobs
        from joblib.externals.loky import BrokenProcessPool

        workers = min(effective_n_jobs(self.options["n_jobs"]), len(folders))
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

    def _with_submitit(self, folders: Sequence[RunFolder], home: Path, alone: bool) -> Iterator[RunFolder]:
        executor, tasks = self._executor(home, folders[0].job), self.options["tasks_per_node"]
        # submitit's local executor would start every job at once.
        width = len(folders) if self.kind == "slurm" else min(len(folders), 1 if alone else cores())
        threads = self.options["cpus_per_task"] or (
            threads_each(width * tasks) if self.kind == "local" else 1
        )
        waiting, running = list(folders), {}
        try:
            while waiting or running:
                if new := waiting[: width - len(running)]:
                    running |= dict(zip(new, _submit(executor, new, threads), strict=True))
                    del waiting[: len(new)]
                time.sleep(_POLL_S)
                for folder in [folder for folder, job in running.items() if job.done()]:
                    job = running.pop(folder)
                    if not folder.finished:
                        folder.fail(
                            f"Job {job.job_id} ended as {job.state}. Its logs are in {job.paths.folder}."
                        )
                    yield folder
        finally:
            for job in running.values():
                job.cancel(check=False)

    def _executor(self, home: Path, job: Job) -> Any:
        import submitit
        from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

        options = dict(self.options)
        del options["submitit_folder"]
        asked = any(options.get(key) is not None for key in ("gpus_per_node", "gpus_per_task", "gres"))
        if self.kind == "slurm" and not asked and _wants_gpus(job, options["partition"]):
            devices = job.config["accelerator"]["devices"]
            options["gpus_per_node"] = options["tasks_per_node"] if devices == "auto" else devices
        retries = {"slurm_max_num_timeout": options.pop("max_num_timeout")} if self.kind == "slurm" else {}
        executor = submitit.AutoExecutor(home / ".submitit" / "%j", self.kind, **retries)
        common = BaseQueueConf.__annotations__
        given = {key if key in common else f"slurm_{key}": value for key, value in options.items()}
        executor.update_parameters(**given, slurm_srun_args=["--kill-on-bad-exit"])
        return executor


def _wants_gpus(job: Job, partition: str | None) -> bool:
    if (device := job.config["accelerator"]["device"]) != "auto":
        return device != "cpu"
    listing = subprocess.run(["sinfo", "--noheader", "--format=%P %G"], capture_output=True, text=True).stdout
    # The default partition is the one with a star.
    rows = [line.partition(" ") for line in listing.splitlines()]
    mine = [
        gres
        for name, _, gres in rows
        if (name.rstrip("*") in partition.split(",") if partition else "*" in name)
    ]
    return any("gpu" in gres for gres in mine)


def _submit(executor: Any, folders: list[RunFolder], threads: int | None) -> list[Any]:
    from submitit.core.utils import FailedJobError

    try:
        return executor.map_array(_Task(threads), folders)
    except FailedJobError as error:
        raise TsgraftError(
            f"Slurm refused the job ({' '.join(str(error).split())}). Check the hydra.launcher options."
        ) from None


def _in_worker(folder: RunFolder, threads: int) -> RunFolder:
    try:
        with stoppable():
            attempt(folder, threads)
    except Stopped:
        os._exit(1)  # or the worker would take the next job
    return folder


class _Task:
    """What each task of a submitted job runs. Requeued, it runs again and finds its checkpoint."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads

    def __call__(self, folder: RunFolder) -> None:
        import submitit

        environment = submitit.JobEnvironment()
        if environment.num_tasks > 1:
            submitit.helpers.TorchDistributedEnvironment().export(
                set_cuda_visible_devices=False, overwrite=True
            )
            os.environ["GROUP_RANK"] = str(environment.node)
        execute(folder, self.threads, summary=True)

    def checkpoint(self, folder: RunFolder) -> Any:
        import submitit

        return submitit.helpers.DelayedSubmission(self, folder)

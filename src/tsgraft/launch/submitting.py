"""Jobs through submitit, on Slurm or in processes of this machine."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from submitit.core.utils import FailedJobError

from tsgraft.core.errors import TsgraftError
from tsgraft.launch.folder import RunFolder
from tsgraft.launch.job import execute
from tsgraft.launch.ranks import cores, threads_each

_LONGEST_POLL_S = {"slurm": 30, "local": 1}


def submit(
    folders: Sequence[RunFolder], cluster: str, options: dict[str, Any], home: Path, alone: bool
) -> Iterator[RunFolder]:
    """Yields each folder when its job has ended. `alone` says that a job takes all local devices."""
    executor = _executor(cluster, options, home, folders[0].job.config["accelerator"])
    # The local executor would start every job at once.
    width = len(folders) if cluster == "slurm" else min(len(folders), 1 if alone else cores())
    shared = threads_each(width * options["tasks_per_node"]) if cluster == "local" else 1
    task, started = _Task(options["cpus_per_task"] or shared), time.monotonic()
    waiting, running = list(folders), dict[RunFolder, Any]()
    try:
        while waiting or running:
            if new := waiting[: width - len(running)]:
                running |= zip(new, executor.map_array(task, new), strict=True)
                del waiting[: len(new)]
            time.sleep(min(_LONGEST_POLL_S[cluster], 0.5 + (time.monotonic() - started) / 20))
            for folder in _ended(running, cluster):
                job = running.pop(folder)
                # Listing the folder also refreshes what a network file system has cached of it.
                if "metrics.json" not in {path.name for path in folder.path.iterdir()}:
                    folder.fail(
                        f"Job {job.job_id} was killed or cancelled. Its logs are in {job.paths.folder}."
                    )
                yield folder
    except FailedJobError as error:
        cause = " ".join(str(error).split())
        raise TsgraftError(f"Slurm refused the job ({cause}). Check the hydra.launcher options.") from None
    finally:
        for job in running.values():
            job.cancel(check=False)


def _ended(running: dict[RunFolder, Any], cluster: str) -> list[RunFolder]:
    if cluster == "local":
        return [folder for folder, job in running.items() if job.done()]
    # submitit asks sacct, and so waits for ever for a killed job on a cluster without accounting.
    queue = _slurm("squeue", "--me", "--all", "--array", "--format=%i")
    return [folder for folder, job in running.items() if queue is not None and job.job_id not in queue]


def _slurm(*command: str) -> list[str] | None:
    """The lines that it prints, or None while the controller does not answer."""
    answer = subprocess.run([*command, "--noheader"], capture_output=True, text=True)
    return None if answer.returncode else answer.stdout.splitlines()


def _executor(cluster: str, options: dict[str, Any], home: Path, hardware: dict[str, Any]) -> Any:
    options = {key: value for key, value in options.items() if key != "submitit_folder"}
    asked = any(options.get(key) is not None for key in ("gpus_per_node", "gpus_per_task", "gres"))
    if cluster == "slurm" and not asked and _wants_gpus(hardware["device"], options["partition"]):
        devices = hardware["devices"]
        options["gpus_per_node"] = max(options["tasks_per_node"], 1 if devices == "auto" else devices)
    retries = {"slurm_max_num_timeout": options.pop("max_num_timeout")} if cluster == "slurm" else {}
    executor = submitit.AutoExecutor(home / ".submitit" / "%j", cluster, **retries)
    common = BaseQueueConf.__annotations__
    given = {key if key in common else f"slurm_{key}": value for key, value in options.items()}
    # Otherwise the other ranks would wait for a dead one until the time limit.
    executor.update_parameters(**given, slurm_srun_args=["--kill-on-bad-exit"])
    return executor


def _wants_gpus(device: str, partitions: str | None) -> bool:
    if device != "auto":
        return device != "cpu"
    rows = [line.partition(" ") for line in _slurm("sinfo", "--format=%P %G") or ()]
    # A star marks the default partition.
    return any(
        "gpu" in resources and (name.rstrip("*") in partitions.split(",") if partitions else "*" in name)
        for name, _, resources in rows
    )


class _Task:
    """What each task of a job runs. Requeued, it runs again and finds its checkpoint."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def __call__(self, folder: RunFolder) -> None:
        environment = submitit.JobEnvironment()
        if environment.num_tasks > 1:
            submitit.helpers.TorchDistributedEnvironment().export(
                set_cuda_visible_devices=False, overwrite=True
            )
            os.environ["GROUP_RANK"] = str(environment.node)
        execute(folder, self.threads, summary=True)

    def checkpoint(self, folder: RunFolder) -> Any:
        return submitit.helpers.DelayedSubmission(self, folder)

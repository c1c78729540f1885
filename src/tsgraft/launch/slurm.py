"""What Hydra's Slurm launcher leaves open: which GPUs to ask for, and the jobs' fate when the command ends."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from omegaconf import DictConfig
from submitit.core.utils import FailedJobError, UncompletedJobError

from tsgraft.core.errors import TsgraftError, require
from tsgraft.launch.folder import Job
from tsgraft.launch.launcher import Launcher


class Slurm(Launcher):
    def __init__(self, hydra: DictConfig, jobs: Sequence[Job]) -> None:
        super().__init__(hydra, jobs)
        require(
            shutil.which("sbatch"),
            "There is no sbatch here. Submit from a login node of the cluster, or choose another accelerator.",
        )
        options, hardware = hydra.launcher, jobs[0].config["accelerator"]
        self.name, self.threads = f"{options.name}-{self.token}", options.cpus_per_task or 1
        self.settings["launcher.name"] = self.name
        # Otherwise the other ranks would wait for a dead one until the time limit.
        self.settings["launcher.srun_args"] = [*options.get("srun_args", []), "--kill-on-bad-exit"]
        asked = any(options[key] is not None for key in ("gpus_per_node", "gpus_per_task", "gres"))
        if not asked and _wants_gpus(hardware["device"], options.partition):
            devices = 1 if hardware["devices"] == "auto" else hardware["devices"]
            self.settings["launcher.gpus_per_node"] = max(options.tasks_per_node, devices)

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except FailedJobError as error:
            cause = " ".join(str(error).split())
            raise TsgraftError(
                f"Slurm refused the job ({cause}). Check the hydra.launcher options."
            ) from None
        except UncompletedJobError:  # the launcher gives up at the first job that was killed
            while _lines("squeue", "--noheader", "--me", f"--name={self.name}"):
                time.sleep(5)
        finally:
            if isinstance(sys.exception(), SystemExit):
                _lines("scancel", "--me", f"--name={self.name}")


def _wants_gpus(device: str, partitions: str | None) -> bool:
    if device != "auto":
        return device != "cpu"
    rows = [line.partition(" ") for line in _lines("sinfo", "--noheader", "--format=%P %G")]
    # A star marks the default partition.
    return any(
        "gpu" in resources and (name.rstrip("*") in partitions.split(",") if partitions else "*" in name)
        for name, _, resources in rows
    )


def _lines(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()

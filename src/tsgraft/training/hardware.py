"""What the `accelerator` options and the environment say about ranks. It imports torch only to count GPUs."""

import os
import subprocess
from typing import Any

from tsgraft.core.errors import require, require_choice, require_number

RENDEZVOUS = "TSGRAFT_RENDEZVOUS"  # where ranks meet, if not at MASTER_ADDR
_CHOICES = {"device": ("auto", "cpu", "gpu", "cuda", "mps"), "strategy": ("auto", "ddp")}


def launched_ranks() -> int:
    """How many ranks this process is one of, by the variables that torchrun sets."""
    return int(os.environ.get("WORLD_SIZE", "1")) if "LOCAL_RANK" in os.environ else 1


def adopt_srun_tasks(hardware: dict[str, Any]) -> None:
    """With strategy=ddp the tasks of an `srun` are the ranks of one run. Without, each is a run of its own."""
    env, tasks = os.environ, int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))
    if hardware["strategy"] != "ddp" or tasks == 1 or launched_ranks() > 1:
        return
    hosts = subprocess.check_output(
        ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]], text=True
    ).split()
    require(tasks % len(hosts) == 0, "Every node needs the same number of ranks: use srun --ntasks-per-node.")
    env.setdefault("MASTER_ADDR", hosts[0])
    env.setdefault("MASTER_PORT", str(20_000 + int(env["SLURM_JOB_ID"]) % 10_000))
    env.update(WORLD_SIZE=str(tasks), RANK=env["SLURM_PROCID"], LOCAL_WORLD_SIZE=str(tasks // len(hosts)))
    env.update(LOCAL_RANK=env["SLURM_LOCALID"], GROUP_RANK=env["SLURM_NODEID"])
    if env.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2] == "1":
        # Each task sees its own GPU only, as number 0, and so acts as a node of its own.
        env.update(LOCAL_WORLD_SIZE="1", LOCAL_RANK="0", GROUP_RANK=env["RANK"])


def check_hardware(hardware: dict[str, Any]) -> None:
    for key, known in _CHOICES.items():
        require_choice(f"accelerator.{key}", hardware[key], known)
    devices = hardware["devices"]
    require(
        devices == "auto" or (isinstance(devices, int) and devices > 0),
        f"accelerator.devices must be auto or a count, not {devices!r}. CUDA_VISIBLE_DEVICES picks the GPUs.",
    )
    require_number("accelerator.num_nodes", hardware["num_nodes"], 1, whole=True)
    require(hardware["device"] != "mps" or devices in (1, "auto"), "accelerator=mps has one device.")


def local_processes(hardware: dict[str, Any]) -> int:
    """How many ranks a job needs on this machine, where nothing else has started them."""
    require(
        hardware["num_nodes"] == 1,
        f"A run on {hardware['num_nodes']} nodes is started by accelerator=slurm, or by torchrun on each node.",
    )
    devices, device = hardware["devices"], hardware["device"]
    if devices == 1 or device in ("cpu", "mps"):
        return 1 if devices == "auto" else devices

    import torch

    gpus = torch.cuda.device_count()
    if devices == "auto":
        return max(1, gpus)
    require(
        devices <= gpus or (device == "auto" and not gpus),
        f"accelerator.devices={devices}, but this machine has {gpus} GPUs. Lower it, or use accelerator=ddp_cpu.",
    )
    return devices


def available_devices() -> list[str]:
    """The default first. That is never MPS, which lacks the float64 that closed-form fits need."""
    import torch

    present = {"cuda": torch.cuda.device_count(), "cpu": True, "mps": torch.backends.mps.is_available()}
    return [name for name, found in present.items() if found]

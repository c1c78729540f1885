"""Joining the ranks, and telling Lightning about them."""

import atexit
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.seed import isolate_rng

from tsgraft.core.errors import require
from tsgraft.training.hardware import (
    RENDEZVOUS,
    available_devices,
    check_hardware,
    launched_ranks,
    local_processes,
)

_PATIENCE = timedelta(hours=2)  # rank 0 writes the report and uploads while the others wait


class _DDP(DDPStrategy):
    """Each step trains some of the parameters. Buffers change alike on all ranks, so they are never sent."""

    def __init__(self) -> None:
        super().__init__(find_unused_parameters=True, broadcast_buffers=False)

    def setup_distributed(self) -> None:
        with isolate_rng():  # it repeats any earlier `seed_everything`, which would overrule the fit's seed
            super().setup_distributed()

    def configure_ddp(self) -> None:
        if getattr(self.model, "ranks_train_alike", False):  # then the idle parts need not be sent
            self._ddp_kwargs.update(skip_all_reduce_unused_params=True, bucket_cap_mb=1)
        if self.model and any(p.requires_grad for p in self.model.parameters()):  # DDP refuses the others
            super().configure_ddp()


def join_ranks() -> None:
    """Form the process group. It outlives `Trainer.fit`, because the test pass is shared too."""
    if launched_ranks() == 1 or dist.is_initialized():
        return
    # Objects travel by gloo, so that this works before the device is known.
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    meeting = os.environ.get(RENDEZVOUS, "env://")
    dist.init_process_group(backend, meeting, _PATIENCE, launched_ranks(), int(os.environ["RANK"]))
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())


def trainer_hardware(hardware: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Trainer's device options, and its cluster environment: left to guess, it would start ranks of its own."""
    check_hardware(hardware)
    device, ranks, gpus = hardware["device"], launched_ranks(), torch.cuda.device_count()
    available = available_devices()
    device = {"auto": available[0], "gpu": "mps" if "mps" in available else "cuda"}.get(device, device)
    require(
        device in available,
        f"accelerator.device={hardware['device']} is not available here. Use accelerator=cpu.",
    )
    if ranks == 1:
        require(
            local_processes(hardware) == 1,
            "Several devices need a process each. Use `tsgraft train`, or start this script with torchrun.",
        )
        return {"accelerator": device, "devices": 1}, LightningEnvironment()
    join_ranks()
    here = int(os.environ["LOCAL_WORLD_SIZE"])
    require(
        device == "cpu" or here <= gpus,
        f"This node has {here} ranks and {gpus} GPUs. Start one rank a GPU, or use accelerator=ddp_cpu.",
    )
    options = {"accelerator": device, "devices": here, "num_nodes": ranks // here}
    return options | {"strategy": _DDP()}, TorchElasticEnvironment()

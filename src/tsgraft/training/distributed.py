"""Sharing work among ranks. Every function also works, at no cost, in a single process.

All ranks hold the same data and draw the same batches. Each computes its share, and the results are
joined on all of them, so every decision that follows is the same everywhere.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from tsgraft.forecast import Forecast

T = TypeVar("T", Tensor, Forecast)


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def share(count: int) -> slice:
    """This rank's part of `count` items, without padding: it may be empty."""
    return slice(-(-count * rank() // world_size()), -(-count * (rank() + 1) // world_size()))


def total(tensor: Tensor) -> Tensor:
    """The sum over all ranks."""
    if world_size() > 1:
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
        dist.all_reduce(tensor)
    return tensor


def map_sharded(compute: Callable[[slice], T], count: int) -> T:
    """`compute(slice(0, count))`, with each rank computing a part along the first dimension."""
    if world_size() == 1:
        return compute(slice(0, count))
    mine = share(count)
    # Rank 0's share is never empty, and nothing is computed for an empty one.
    part = compute(mine) if mine.start < mine.stop else None
    parts: list[Any] = [None] * world_size()
    dist.all_gather_object(parts, None if part is None else _moved(part, "cpu"))
    parts = [part for part in parts if part is not None]
    joined: Any = torch.cat(parts) if isinstance(parts[0], Tensor) else Forecast.cat(parts)
    return _moved(joined, "cuda" if dist.get_backend() == "nccl" else "cpu")


def _moved(part: Any, device: str) -> Any:
    return part.to(device) if isinstance(part, Tensor) else part.map(lambda tensor: tensor.to(device))


def sum_gradients(parameters: Iterable[Tensor]) -> None:
    """Add up the ranks' gradients in one message.

    DDP's own reducer knows only the parameters that were trainable when it wrapped the model, and ranks
    silently diverge on any others. Stages and growth change that set, so it is not used.
    """
    if world_size() == 1:
        return
    parameters = list(parameters)
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    summed = total(torch.cat([gradient.flatten() for gradient in gradients]))
    for parameter, gradient in zip(parameters, summed.split([p.numel() for p in parameters]), strict=True):
        parameter.grad = gradient.view_as(parameter).to(parameter.dtype)

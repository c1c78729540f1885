"""Sharing work among ranks. Every function also works, at no cost, in a single process.

All ranks hold the same data. Each computes its share, and the results are joined on all of them, so every
decision that follows is the same everywhere.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.forecast import Forecast

T = TypeVar("T", Tensor, Forecast)
R = TypeVar("R")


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


def agreed(tensor: Tensor) -> Tensor:
    """The mean over all ranks. It makes a figure that each has computed equal to the last bit."""
    return total(tensor) / world_size()


def gathered(value: R) -> list[R]:
    """Every rank's value, in order of rank."""
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first_rank(compute: Callable[[], R]) -> R:
    """Rank 0 computes. All ranks get its result, or its refusal."""
    try:
        result = compute() if rank() == 0 else None
    except TsgraftError as error:
        gathered(error)
        raise
    shared: Any = gathered(result)[0]
    if isinstance(shared, TsgraftError):
        raise shared
    return shared


def require_agreement(value: Any, message: str) -> None:
    require(all(other == value for other in gathered(value)), message)


def map_sharded(compute: Callable[[slice], T], count: int) -> T:
    """`compute(slice(0, count))`, with each rank computing a part along the first dimension."""
    if world_size() == 1:
        return compute(slice(0, count))
    mine = share(count)
    # Rank 0's share is never empty, and nothing is computed for an empty one.
    part = compute(mine) if mine.start < mine.stop else None
    device = None if part is None else (part if isinstance(part, Tensor) else part.mean).device.type
    everyone = gathered(None if part is None else (part.to("cpu"), device))
    parts, devices = zip(*filter(None, everyone), strict=True)
    joined: Any = torch.cat(parts) if isinstance(parts[0], Tensor) else Forecast.cat(list(parts))
    return joined.to(devices[0])  # a bare "cuda" is this rank's own GPU

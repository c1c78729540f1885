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


def share(count: int, of: int | None = None) -> slice:
    """A rank's part of `count` items, by default this one's. There is no padding, so it may be empty."""
    of = rank() if of is None else of
    return slice(-(-count * of // world_size()), -(-count * (of + 1) // world_size()))


def filled_share(count: int) -> tuple[slice, bool]:
    """This rank's part, and whether it counts. An empty one is the first item, which gives results their shapes."""
    mine = share(count)
    return (mine, True) if mine.start < mine.stop else (slice(0, 1), False)


def total(tensor: Tensor) -> Tensor:
    """The sum over all ranks."""
    if world_size() > 1:
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
        dist.all_reduce(tensor)
    return tensor


def agreed(tensor: Tensor) -> Tensor:
    """The mean over all ranks. It makes a figure that each has computed equal to the last bit."""
    return total(tensor) / world_size()


def largest(*numbers: int) -> list[int]:
    """Of each number, over all ranks."""
    if world_size() == 1:
        return [*numbers]
    device = "cuda" if dist.get_backend() == "nccl" else "cpu"
    dist.all_reduce(found := torch.tensor([*map(int, numbers)], device=device), dist.ReduceOp.MAX)
    return found.tolist()


def _gathered(value: R) -> list[R]:
    """Every rank's small value, in order of rank."""
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first_rank(compute: Callable[[], R]) -> R:
    """Rank 0 computes. All ranks get its result, or its refusal."""
    try:
        result = compute() if rank() == 0 else None
    except TsgraftError as error:
        _gathered(error)
        raise
    shared: Any = _gathered(result)[0]
    if isinstance(shared, TsgraftError):
        raise shared
    return shared


def require_agreement(value: Any, message: str) -> None:
    require(all(other == value for other in _gathered(value)), message)


def map_sharded(compute: Callable[[slice], T], count: int) -> T:
    """`compute(slice(0, count))`, with each rank computing a part along the first dimension."""
    if world_size() == 1 or not count:
        return compute(slice(0, count))
    part = compute(filled_share(count)[0])
    return (
        _joined(part, count) if isinstance(part, Tensor) else part.map(lambda values: _joined(values, count))
    )


def _joined(mine: Tensor, count: int) -> Tensor:
    sizes = [len(range(count)[share(count, other)]) for other in range(world_size())]
    parts = mine.new_zeros(world_size(), max(sizes), *mine.shape[1:])
    parts[rank(), : len(mine)] = mine
    dist.all_gather([*parts], parts[rank()].clone())
    return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

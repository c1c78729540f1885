"""What a backbone needs of its frozen network, and the shaping of its inputs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Network(nn.Module):
    """One pass of a model, from standardised series [..., time] with NaN to [..., step, level].

    It is called with the number of steps that are wanted, and may give more.
    """

    longest: int  # the context that it can read
    steps: int  # the horizon of one pass
    levels: tuple[float, ...] = ()  # none for a point forecast, which takes one column
    recall: int | None = None  # the observed steps that later passes read, if fewer than the first
    reads_gaps: bool = True  # otherwise it gets NaN only before a series' first value
    dtype: torch.dtype = torch.float32
    patch: int  # steps a token
    width: int  # floats a token, in the widest layer
    kept: int  # floats a token that a backward pass keeps
    cache_floats: int = 1 << 20  # the size of the widest layer at which a CPU is fastest

    def cast(self, dtype: torch.dtype) -> None:
        """Change the weights alone. `to` would also round tables that need float32, such as rotations."""
        self.dtype = dtype
        for weight in self.state_dict(keep_vars=True).values():
            weight.data = weight.data.to(dtype).contiguous()

    def tokens(self, length: int, steps: int) -> int:
        return -(-length // self.patch) + 1


def left_pad(series: Tensor, length: int) -> Tensor:
    """Lengthen with missing values."""
    missing = length - series.shape[-1]
    return F.pad(series, (missing, 0), value=torch.nan) if missing else series


def to_patches(series: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Values with 0 for a missing one, and which are observed, both [..., patch, size]."""
    patches = left_pad(series, -(-series.shape[-1] // size) * size).unflatten(-1, (-1, size))
    return patches.nan_to_num(), ~patches.isnan()

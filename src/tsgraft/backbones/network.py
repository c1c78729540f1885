"""What a backbone needs of its frozen network, and the parts that the lean networks share."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsgraft.backbones.checkpoint import Weights

_SPARSE = (
    0.08  # the share of firing units below which a sparse product wins, for each 1,024 units up to 2,560
)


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
            weight.data = weight.data.to(dtype)

    def tokens(self, length: int, steps: int) -> int:
        return -(-length // self.patch) + 1


class Dense(nn.Module):
    """A frozen linear layer, given [output, input] and kept transposed: as fast as pre-packed weights."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("weight", weight.T.contiguous())
        self.register_buffer("bias", bias)

    @classmethod
    def take(cls, weights: Weights) -> "Dense":
        return cls(weights.take(), weights.take("bias"))

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = x @ self.weight
        if self.bias is not None:
            y += self.bias
        return y if residual is None else y.add_(residual)

    def rectified(self, x: Tensor, residual: Tensor) -> Tensor:
        """The layer on `relu(x)`. In a trained T5 few units fire, and one core sums their rows sooner."""
        if x.is_cpu and x.dtype == torch.float32 and not x.requires_grad and torch.get_num_threads() == 1:
            values, units = x.numpy().ravel(), x.shape[-1]
            if len(firing := np.flatnonzero(values > 0)) < _SPARSE * min(units / 1024, 2.5) * len(values):
                firsts = firing.searchsorted(np.arange(0, len(values), units))
                rows, starts, shares = map(torch.from_numpy, (firing % units, firsts, values[firing]))
                y = F.embedding_bag(rows, self.weight, starts, mode="sum", per_sample_weights=shares)
                y = y.view_as(residual).add_(residual)
                return y if self.bias is None else y.add_(self.bias)
        return self(x.relu_(), residual)


def left_pad(series: Tensor, length: int) -> Tensor:
    """Lengthen with missing values."""
    missing = length - series.shape[-1]
    return F.pad(series, (missing, 0), value=torch.nan) if missing else series


def to_patches(series: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Values with 0 for a missing one, and which are observed, both [..., patch, size]."""
    patches = left_pad(series, -(-series.shape[-1] // size) * size).unflatten(-1, (-1, size))
    return patches.nan_to_num(), ~patches.isnan()

"""What a backbone needs of its frozen network, and the parts that the lean networks share."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsgraft.backbones.checkpoint import Weights


class Network(nn.Module):
    """One pass of a model, from standardised series [..., time] with NaN to [..., step, level].

    It is called with the number of steps that are wanted, and may give more.
    """

    longest: int  # the context that it can read
    steps: int  # the horizon of one pass
    levels: tuple[float, ...] = ()  # none for a point forecast, which takes one column
    patch: int  # steps a token
    width: int  # floats a token, in the widest layer
    kept: int  # floats a token that a backward pass keeps
    cache_floats: int = 1 << 20  # the size of the widest layer at which a CPU is fastest

    @property
    def dtype(self) -> torch.dtype:
        return next(self.buffers()).dtype

    def tokens(self, length: int, steps: int) -> int:
        return -(-length // self.patch) + 1


class Dense(nn.Module):
    """A frozen linear layer with its activation."""

    weight: Tensor
    bias: Tensor | None

    def __init__(
        self, weight: Tensor, bias: Tensor | None = None, activation: Literal["none", "relu", "gelu"] = "none"
    ) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias)
        self.activation = activation

    @classmethod
    def take(cls, weights: Weights, activation: Literal["none", "relu", "gelu"] = "none") -> "Dense":
        return cls(weights.take(), weights.take("bias"), activation)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = F.linear(x, self.weight, self.bias)
        if self.activation != "none":
            y = y.relu_() if self.activation == "relu" else F.gelu(y)
        return y if residual is None else y.add_(residual)


def left_pad(series: Tensor, length: int) -> Tensor:
    """Lengthen with missing values."""
    missing = length - series.shape[-1]
    return F.pad(series, (missing, 0), value=torch.nan) if missing else series


def to_patches(series: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Values with 0 for a missing one, and which are observed, both [..., patch, size]."""
    patches = left_pad(series, -(-series.shape[-1] // size) * size).unflatten(-1, (-1, size))
    return patches.nan_to_num(), ~patches.isnan()

"""Frozen linear layers, in floating point or in 8 bits."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsgraft.backbones.checkpoint import Weights
from tsgraft.core.products import affine

_SPARSE = (
    0.08  # the share of firing units below which a sparse product wins, for each 1,024 units up to 2,560
)
_TINY = 1e-20
_HALF, _MIDDLE = torch.tensor(0.5), torch.tensor(128.5)  # a cast cuts off the fraction


class Dense(nn.Module):
    """Given [output, input], and kept as [input, output]."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("weight", weight.T)
        self.register_buffer("bias", bias)

    @classmethod
    def take(cls, weights: Weights) -> "Dense":
        return cls(weights.take(), weights.take("bias"))

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = affine(x, self.weight, self.bias)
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


class Int8Dense(nn.Module):
    """A layer without bias or gradient. Each token has its own scale, so no forecast depends on its batch."""

    def __init__(self, weight: Tensor) -> None:
        """`weight` is [output, input]."""
        super().__init__()
        self.scales = _largest(weight)[:, 0] / 127
        whole = (weight / self.scales[:, None]).round_().to(torch.int8).contiguous()
        self.packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self.offsets = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        step = _largest(x) / 127
        return self._product(torch.addcmul(_MIDDLE, x, 1 / step), 128, step, residual)

    def rectified(self, x: Tensor, residual: Tensor) -> Tensor:
        step = x.amax(-1, keepdim=True).clamp_(min=_TINY) / 255
        return self._product(torch.addcmul(_HALF, x, 1 / step, out=x).relu_(), 0, step, residual)

    def _product(self, counts: Tensor, zero: int, step: Tensor, residual: Tensor | None) -> Tensor:
        layer = self.packed, self.scales, self.offsets, None
        y = torch.ops.onednn.qlinear_pointwise(
            counts.to(torch.uint8), 1.0, zero, *layer, 1.0, 0, torch.float32, "none", [], ""
        )
        return y.mul_(step) if residual is None else torch.addcmul(residual, y, step, out=y)


def _largest(x: Tensor) -> Tensor:
    return torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_(min=_TINY)

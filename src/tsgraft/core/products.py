"""Products with a fixed matrix. On x86 they run on oneDNN, as `torch.compile` would have them, without its start-up."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# MKL, behind `mm`, leaves AVX-512 unused on AMD's processors. oneDNN also adds the bias while a tile is hot.
ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_WORTH_A_CALL = 1 << 21  # multiplications


def affine(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    """`x @ weight + bias` for frozen weights [input, output], and then GELU if asked."""
    if not (ONEDNN and x.is_cpu and x.dtype == torch.float32) or x.numel() * weight.shape[1] < _WORTH_A_CALL:
        y = x @ weight if bias is None else (x @ weight).add_(bias)
    elif x.requires_grad:
        y = _Affine.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])
    else:
        return torch.ops.mkldnn._linear_pointwise(x, weight.T, bias, "gelu" if gelu else "none", [], "none")
    return F.gelu(y) if gelu else y


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return affine(x.detach(), weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return affine(gradient, ctx.weight.T, None), None, None

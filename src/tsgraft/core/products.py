"""Matrix products. On x86 they run on oneDNN, as `torch.compile` would have them, without its start-up."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# MKL, behind `mm`, leaves AVX-512 unused on AMD's processors. oneDNN also adds the bias while a tile is hot.
ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_WORTH_A_CALL = 1 << 20  # multiplications


def affine(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """`x @ weight + bias` for weights [input, output] and a frozen bias, and then GELU if asked."""
    small = x.numel() * weight.shape[1] < _WORTH_A_CALL
    if small or not (ONEDNN and x.is_cpu and x.dtype == torch.float32) or torch.compiler.is_compiling():
        y = x @ weight if bias is None else bias.addmm(x, weight) if x.ndim == 2 else (x @ weight).add_(bias)
    elif torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad):
        y = _Affine.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])
    elif bias is None or bias.ndim == 1:
        return torch.ops.mkldnn._linear_pointwise(x, weight.T, bias, "gelu" if gelu else "none", [], "none")
    else:
        y = affine(x, weight).add_(bias)
    return F.gelu(y) if gelu else y


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight if x.requires_grad else None, x if weight.requires_grad else None)
        return affine(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        weight, x = ctx.saved_tensors
        return (
            None if weight is None else affine(gradient, weight.T),
            None if x is None else affine(x.T, gradient),
            None,
        )

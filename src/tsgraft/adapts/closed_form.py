"""The optimal linear adapter around a linear backbone, in closed form.

The backbone maps a series x to `weight.T @ x + bias`. With an adapter W the error of a window is
A − B W⁻¹, where A = Y − weight.T @ X and B = bias · 1ᵀ.
"""

import torch
from torch import Tensor

from tsgraft.core.errors import require


def adapted_forecast(context: Tensor, weight: Tensor, bias: Tensor, adapter: Tensor) -> Tensor:
    """Encode [batch, time, channel] by `adapter`, forecast each latent, and decode by the inverse."""
    return (weight.T @ (context @ adapter) + bias[:, None]) @ torch.linalg.inv(adapter)


def optimal_adapter(context: Tensor, target: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A full-rank W that solves BᵀB W⁻¹ = BᵀA over all the windows.

    B has rank one, so the equations fix only the column sums of W⁻¹. The rest is chosen to map the
    directions across those sums, orthonormally, onto the directions across the vector of ones.
    """
    sums = bias @ (target - weight.T @ context).mean(0) / bias.square().sum()
    require(
        sums.norm() > 0, "No full-rank adapter is optimal: the backbone's bias explains none of its error."
    )
    ones = torch.ones_like(sums)
    return torch.linalg.inv(torch.outer(ones, sums) / len(sums) + _across(ones) @ _across(sums).T)


def _across(direction: Tensor) -> Tensor:
    """An orthonormal basis of the directions at right angles to one vector."""
    return torch.linalg.qr(direction[:, None], mode="complete").Q[:, 1:]

"""Ridge regression from sums of products, in float64: the one closed-form solver."""

import torch
from torch import Tensor


class RidgePath:
    """Solves (gram + penalty · I) w = cross for any penalty, from one eigendecomposition.

    `gram` is [..., feature, feature] and `cross` is [..., feature, output]. Leading dimensions are
    independent problems, and a tensor of penalties may give each its own.
    """

    def __init__(self, gram: Tensor, cross: Tensor) -> None:
        values, self.vectors = torch.linalg.eigh(gram.double())
        self.values = values.clamp(min=0)
        self.rotated = self.vectors.mT @ cross.double()

    def weights(self, penalty: float | Tensor, cross: Tensor | None = None) -> Tensor:
        """With `cross`, for other outputs than those it was made with."""
        rotated = self.rotated if cross is None else self.vectors.mT @ cross
        penalty = torch.as_tensor(penalty, dtype=torch.float64, device=self.values.device)
        return self.vectors @ (rotated / (self.values + penalty[..., None])[..., None])


def squared_error(weights: Tensor, gram: Tensor, cross: Tensor) -> Tensor:
    """The sum of squared errors on the rows behind `gram` and `cross`, less that of predicting zero."""
    return (weights * (gram @ weights - 2 * cross)).sum((-2, -1))

"""The first block: weights that join the members' forecasts.

Weights are positive and sum to one. They are fitted in three steps, each shrunk toward the one before:
equal weights, then one set for all, then a set for each stretch of the horizon, then one for each channel.
"""

from itertools import combinations

import torch
from torch import Tensor

_PENALTIES = (1e3, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)  # as shares of the best member's squared error
_OVERALL_PENALTY = 6.0  # divided by the number of independent windows
_CLEAR_GAIN = 0.002  # a weaker penalty must gain this share on held-out folds
_STRETCHES = 4
_SWEEPS = 25


def simplex_weights(products: Tensor, prior: Tensor, penalty: Tensor | float) -> Tensor:
    """Minimise wᵀ·products·w + penalty·‖w − prior‖² over the simplex, for any leading dimensions.

    Weight moves between each pair of members in turn, by an exact line search.
    """
    members = products.shape[-1]
    penalty = torch.as_tensor(penalty).to(products)[..., None]
    curvature = products + penalty[..., None] * torch.eye(members).to(products)
    weights = prior.expand(torch.broadcast_shapes(prior.shape, curvature.shape[:-1])).clone()
    pull = penalty * prior
    for _ in range(_SWEEPS):
        for i, j in combinations(range(members), 2):
            row = curvature[..., i, :] - curvature[..., j, :]
            slope = (row * weights).sum(-1) - pull[..., i] + pull[..., j]
            move = (slope / (row[..., i] - row[..., j]).clamp(min=1e-300)).clamp(
                -weights[..., j], weights[..., i]
            )
            weights[..., i] -= move
            weights[..., j] += move
    return weights


class Blend:
    """Fits weights from the members' validation errors [window, time, channel, member], in order of time."""

    def __init__(self, errors: Tensor, independent: float, folds: int) -> None:
        """Overlapping windows count as only `independent` observations."""
        horizon = errors.shape[1]
        self.stretch = (
            (torch.arange(1, horizon + 1) / horizon).log2().neg().div(1.5).long().clamp(max=_STRETCHES - 1)
        )
        by_step = torch.stack(
            [torch.einsum("ntcm,ntck->tcmk", part, part) for part in errors.tensor_split(folds)]
        )
        self.products = by_step.new_zeros(
            folds, int(self.stretch.max()) + 1, *by_step.shape[2:], device="cpu", dtype=torch.float64
        )
        self.products.index_add_(1, self.stretch, by_step.cpu().double())
        self.independent = independent

    def overall(self, members: list[int]) -> Tensor:
        """One set of weights for these members."""
        products = self._of(members).sum((0, 1, 2))
        squared = products.diagonal() + 1e-300
        # Equal among members that do about as well; shrinking toward one that is far off would do harm.
        prior = (squared.min() / squared) ** 3
        return simplex_weights(
            products, prior / prior.sum(), _OVERALL_PENALTY / self.independent * squared.min()
        )

    def weights(self, members: list[int]) -> Tensor:
        """[time, channel, member] weights for these members."""
        products = self._of(members)
        weights = self.overall(members).expand(*products.shape[1:-1])
        for pooled in (2, 1):  # first over channels, for each stretch; then over stretches, for each channel
            weights = self._refined(products, weights, pooled)
        return weights[self.stretch]

    def _of(self, members: list[int]) -> Tensor:
        return self.products[..., members, :][..., members]

    def _refined(self, products: Tensor, prior: Tensor, pooled: int) -> Tensor:
        """Shrunk toward `prior` by the penalty that does best on each fold when fitted on the others."""
        fitted_on = torch.cat([products.sum(0) - products, products.sum(0, keepdim=True)]).sum(
            pooled, keepdim=True
        )
        centre = prior.mean(pooled - 1, keepdim=True)
        penalties = torch.tensor(
            [p for p in _PENALTIES if p * self.independent >= 1] or _PENALTIES[:1]
        ).double()
        size = fitted_on.diagonal(dim1=-2, dim2=-1).amin(-1)
        change = simplex_weights(fitted_on, centre, penalties[:, None, None, None] * size) - centre
        weights = (prior + change).clamp(min=0)
        weights = weights / weights.sum(-1, keepdim=True)
        held_out = torch.einsum("pfscm,fscmk,pfsck->p", weights[:, :-1], products, weights[:, :-1])
        return weights[int((held_out <= held_out.min() * (1 + _CLEAR_GAIN)).byte().argmax()), -1]

"""The observation model of the variational adapters."""

import math

import torch
from torch import Tensor, nn

from tsgraft.core.errors import require
from tsgraft.data.missing import errors


class GaussianLikelihood(nn.Module):
    """Independent Gaussian noise in standardised units, with a σ for each step and target."""

    def __init__(self, horizon: int, targets: int, sigma: float | None) -> None:
        """A `sigma` fixes it; without one it is learned."""
        super().__init__()
        require(sigma is None or sigma > 0, f"model.sigma must be null (learned) or above 0, not {sigma}.")
        self.log_sigma = nn.Parameter(torch.full((horizon, targets), math.log(sigma or 1)), sigma is None)

    @torch.no_grad()
    def initialise(self, forecast: Tensor, target: Tensor) -> None:
        """Start a learned σ at its maximum-likelihood value, so that the untrained adapter has true intervals."""
        if self.log_sigma.requires_grad:
            variance = errors(forecast, target).square().sum(0) / (~target.isnan()).sum(0)
            self.log_sigma.copy_(variance.nan_to_num(1.0).clamp(min=1e-6).log() / 2)

    def loss(self, forecast: Tensor, target: Tensor) -> Tensor:
        """The mean negative log-likelihood of the observed targets."""
        observed = ~target.isnan()
        cells = (errors(forecast, target) / self.log_sigma.exp()).square() / 2 + self.log_sigma
        return (cells * observed).sum() / observed.sum().clamp(min=1) + math.log(2 * math.pi) / 2

    def sample(self, forecasts: Tensor, normal: Tensor) -> Tensor:
        return forecasts + self.log_sigma.exp() * normal

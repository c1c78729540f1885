"""The randomness of probabilistic adapters."""

from typing import Protocol

import torch
from torch import Tensor, nn


class Noise(Protocol):
    """Draws for latents [batch, time, latent], with a leading dimension of samples."""

    def uniform(self, like: Tensor) -> Tensor: ...

    def normal(self, like: Tensor) -> Tensor: ...


class FreshNoise:
    """One new sample a window, for training."""

    def uniform(self, like: Tensor) -> Tensor:
        return torch.rand_like(like)[None]

    def normal(self, like: Tensor) -> Tensor:
        return torch.randn_like(like)[None]


class FixedNoise(nn.Module):
    """The same samples for every window, so that a forecast does not depend on its batch or process.

    In each cell the samples fall one in each equally likely stratum, so few of them give a good mean.
    """

    levels: Tensor

    def __init__(self, samples: int, steps: int, width: int, centred: bool = False) -> None:
        """`centred` puts each sample in the middle of its stratum, which makes a cell's quantiles exact."""
        super().__init__()
        strata = torch.rand(samples, 1, steps, width).argsort(0)
        within = 0.5 if centred else torch.rand(strata.shape).clamp(1e-3, 1 - 1e-3)
        self.register_buffer("levels", (strata + within) / samples)

    def uniform(self, like: Tensor) -> Tensor:
        return self.levels.to(like)

    def normal(self, like: Tensor) -> Tensor:
        return 2**0.5 * torch.erfinv(2 * self.uniform(like) - 1)  # MPS has no ndtri


def drop_out(latents: Tensor, rate: float, noise: Noise | None) -> Tensor:
    if noise is None or not rate:
        return latents[None]
    return latents * (noise.uniform(latents) >= rate) / (1 - rate)

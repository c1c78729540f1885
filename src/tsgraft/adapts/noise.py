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

    In each cell the samples fall one in each equally likely stratum, so few of them give an exact mean.
    """

    strata: Tensor

    def __init__(self, samples: int, steps: int, width: int) -> None:
        super().__init__()
        self.register_buffer("strata", torch.rand(samples, 1, steps, width).argsort(0).short())

    def uniform(self, like: Tensor) -> Tensor:
        return (self.strata[:, :, -like.shape[-2] :].to(like) + 0.5) / len(self.strata)

    def normal(self, like: Tensor) -> Tensor:
        return torch.special.ndtri(self.uniform(like))


def drop_out(latents: Tensor, rate: float, noise: Noise | None) -> Tensor:
    if noise is None or not rate:
        return latents[None]
    return latents * (noise.uniform(latents) >= rate) / (1 - rate)

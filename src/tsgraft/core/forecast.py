"""What every model returns, and what all metrics, files and plots read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

DECILES = tuple(step / 10 for step in range(1, 10))
TABLE_LEVELS = (0.05, *DECILES, 0.95)
SCORED_LEVELS = tuple(step / 20 for step in range(1, 20))


@dataclass(frozen=True)
class Forecast:
    mean: Tensor  # [batch, time, channel]
    quantiles: Tensor | None = None  # [batch, time, channel, level], ascending
    levels: tuple[float, ...] = ()
    samples: Tensor | None = None  # [batch, time, channel, sample]
    backbone: Tensor | None = None  # the mean of the model's backbone alone, where it was computed on the way

    def map(self, change: Callable[[Tensor], Tensor]) -> "Forecast":
        """Apply one change to every tensor, each seen as [batch, time, channel, any]."""
        quantiles, samples = (
            None if part is None else change(part) for part in (self.quantiles, self.samples)
        )
        backbone = None if self.backbone is None else change(self.backbone[..., None])[..., 0]
        return Forecast(change(self.mean[..., None])[..., 0], quantiles, self.levels, samples, backbone)

    def __getitem__(self, rows: Any) -> "Forecast":
        return self.map(lambda values: values[rows])

    def to(self, *args: Any, **kwargs: Any) -> "Forecast":
        return self.map(lambda values: values.to(*args, **kwargs))

    def at(self, levels: Sequence[float]) -> Tensor:
        """Quantiles at any levels: linear in the normal score between and beyond those held."""
        if self.quantiles is None:
            return self.mean[..., None].expand(*self.mean.shape, len(levels))
        if tuple(levels) == self.levels:
            return self.quantiles
        return interpolate(normal_scores(levels), normal_scores(self.levels), self.quantiles)

    @staticmethod
    def cat(parts: Sequence["Forecast"], dim: int = 0) -> "Forecast":
        def join(name: str) -> Tensor | None:
            tensors = [getattr(part, name) for part in parts]
            return None if tensors[0] is None else torch.cat(tensors, dim)

        mean = torch.cat([part.mean for part in parts], dim)
        return Forecast(mean, join("quantiles"), parts[0].levels, join("samples"), join("backbone"))


def normal_scores(levels: Sequence[float]) -> Tensor:
    return torch.special.ndtri(torch.tensor(levels, dtype=torch.float64))


@cache
def mean_weights(levels: tuple[float, ...]) -> Tensor:
    """The weight of each quantile in the mean of the distribution that `Forecast.at` describes."""
    grid = normal_scores(((torch.arange(4000) + 0.5) / 4000).tolist())
    with torch.inference_mode(False):
        return interpolate(grid, normal_scores(levels), torch.eye(len(levels))).mean(1)


def interpolate(at: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Read `values[..., knot]` at the points `at[..., point]`, extending the end segments."""
    upper = torch.searchsorted(knots, at.contiguous()).clamp(1, len(knots) - 1)
    weight = ((at - knots[upper - 1]) / (knots[upper] - knots[upper - 1])).to(values)
    lower = (upper - 1).to(values.device).expand(*values.shape[:-1], -1)
    return values.gather(-1, lower).lerp_(values[..., 1:].gather(-1, lower), weight)

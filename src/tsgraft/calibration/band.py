"""The quantile function that calibration starts from, and against which it scores errors."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tsgraft.core.forecast import Forecast, interpolate, normal_scores
from tsgraft.data.windows import Windows

_THREE_LEVELS = (0.1, 0.5, 0.9)
_LARGEST_SCORE = 30  # the first move of a flat series is any number of widths


@dataclass(frozen=True)
class Band:
    """Values [batch, time, channel, knot] at normal scores `knots`, and linear in the score between and beyond."""

    values: Tensor
    knots: Tensor

    @classmethod
    def of(cls, forecast: Forecast, batch: Windows, whole: bool) -> "Band":
        """From all the model's quantiles, from three of them, or from how much the series moves in its context."""
        levels = forecast.levels if whole else _THREE_LEVELS
        band = cls(forecast.at(levels), normal_scores(levels))
        return band.widened(movement(batch).to(forecast.mean)) if forecast.quantiles is None else band

    @property
    def centre(self) -> Tensor:
        return self.value(torch.zeros(1))[..., 0]

    @property
    def width(self) -> Tensor:
        """Of one unit of score, about the centre."""
        ends = normal_scores((0.1, 0.9))
        return self.value(ends).diff()[..., 0] / float(ends.diff())

    def widened(self, width: Tensor) -> "Band":
        return replace(self, values=torch.addcmul(self.values, width[..., None], self.knots.to(self.values)))

    def __getitem__(self, rows: Tensor | slice) -> "Band":
        return replace(self, values=self.values[rows])

    def score(self, actual: Tensor) -> Tensor:
        knots = self.knots.to(self.values)
        upper = (self.values < actual[..., None]).sum(-1, keepdim=True).clamp(1, len(knots) - 1)
        low, high = self.values.gather(-1, upper - 1), self.values.gather(-1, upper)
        along = (actual[..., None] - low) / (high - low).clamp(min=1e-30)
        return knots[upper - 1].lerp(knots[upper], along)[..., 0].clamp(-_LARGEST_SCORE, _LARGEST_SCORE)

    def misfit(self, actual: Tensor) -> float:
        """The Laplace negative log-likelihood of the actuals, with the best scale for each step and channel."""
        width = self.width.masked_fill(actual.isnan(), torch.nan)
        size = ((actual - self.centre).abs() / width).nanmean(0).clamp(min=1e-12)
        return (width.log().nanmean(0) + size.log()).nanmean().item()

    def value(self, scores: Tensor) -> Tensor:
        """The inverse of `score`, for scores [..., any] that broadcast to the band. It keeps their order."""
        return interpolate(scores.to(self.knots), self.knots, self.values)


def movement(batch: Windows) -> Tensor:
    """[batch, 1, channel]: the mean absolute deviation of the context."""
    context = batch.context[..., : batch.panel.task.n_targets]
    return (context - context.nanmean(1, keepdim=True)).abs().nanmean(1, keepdim=True).nan_to_num()

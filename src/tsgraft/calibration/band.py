"""The local scale that makes errors comparable from one window to the next."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tsgraft.core.forecast import Forecast
from tsgraft.data.windows import Windows

_NINTH_DECILE = 1.2816  # of the standard normal
_LARGEST_SCORE = 30  # the first move of a flat series is any number of widths


@dataclass(frozen=True)
class Band:
    """A centre, and the width of one unit of error below and above it. Each is [batch, time, channel]."""

    centre: Tensor
    below: Tensor
    above: Tensor

    @classmethod
    def of(cls, forecast: Forecast, batch: Windows) -> "Band":
        """From the model's own quantiles, or else from how much the series moves in its context."""
        if forecast.quantiles is None:
            width = movement(batch).to(forecast.mean).expand_as(forecast.mean)
            return cls(forecast.mean, width, width)
        low, median, high = forecast.at((0.1, 0.5, 0.9)).unbind(-1)
        return cls(median, (median - low) / _NINTH_DECILE, (high - median) / _NINTH_DECILE)

    def widened(self, floor: Tensor) -> "Band":
        return Band(self.centre, self.below + floor, self.above + floor)

    def __getitem__(self, rows: Tensor | slice) -> "Band":
        return Band(self.centre[rows], self.below[rows], self.above[rows])

    def score(self, actual: Tensor) -> Tensor:
        error = actual - self.centre
        return (error / torch.where(error < 0, self.below, self.above)).clamp(-_LARGEST_SCORE, _LARGEST_SCORE)

    def misfit(self, actual: Tensor) -> float:
        """The Laplace negative log-likelihood of the actuals, with the best scale for each step and channel."""
        width = (self.below + self.above).masked_fill(actual.isnan(), torch.nan)
        size = ((actual - self.centre).abs() / width).nanmean(0).clamp(min=1e-12)
        return (width.log().nanmean(0) + size.log()).nanmean().item()

    def value(self, scores: Tensor) -> Tensor:
        """The inverse of `score` for [time, channel, any] scores. It keeps their order."""
        scores = scores.to(self.centre)
        values = torch.addcmul(self.centre[..., None], self.below[..., None], scores.clamp(max=0))
        return values.addcmul_(self.above[..., None], scores.clamp(min=0))


def movement(batch: Windows) -> Tensor:
    """[batch, 1, channel]: the mean absolute deviation of the context."""
    context = batch.context[..., : batch.panel.task.n_targets]
    return (context - context.nanmean(1, keepdim=True)).abs().nanmean(1, keepdim=True).nan_to_num()

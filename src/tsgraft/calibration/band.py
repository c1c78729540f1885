"""The local scale that makes errors comparable from one window to the next."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tsgraft.data.windows import Windows
from tsgraft.forecast import Forecast

_NINTH_DECILE = 1.2816  # of the standard normal


@dataclass(frozen=True)
class Band:
    """A centre, and the width of one unit of error below and above it. Each is [batch, time, channel]."""

    centre: Tensor
    below: Tensor
    above: Tensor

    @classmethod
    def of(cls, forecast: Forecast, batch: Windows) -> "Band":
        """From the model's own quantiles, or else from how much the series has moved of late."""
        if forecast.quantiles is None:
            width = recent_movement(batch).to(forecast.mean).expand_as(forecast.mean)
            return cls(forecast.mean, width, width)
        low, median, high = forecast.at((0.1, 0.5, 0.9)).unbind(-1)
        return cls(median, (median - low) / _NINTH_DECILE, (high - median) / _NINTH_DECILE)

    def widened(self, floor: Tensor) -> "Band":
        return Band(self.centre, self.below + floor, self.above + floor)

    def __getitem__(self, rows: Tensor | slice) -> "Band":
        return Band(self.centre[rows], self.below[rows], self.above[rows])

    def score(self, actual: Tensor) -> Tensor:
        error = actual - self.centre
        return error / torch.where(error < 0, self.below, self.above)

    def value(self, scores: Tensor) -> Tensor:
        """The inverse of `score` for [time, channel, any] scores. It keeps their order."""
        scores = scores.to(self.centre)
        values = torch.addcmul(self.centre[..., None], self.below[..., None], scores.clamp(max=0))
        return values.addcmul_(self.above[..., None], scores.clamp(min=0))


def recent_movement(batch: Windows) -> Tensor:
    """[batch, 1, channel]: the mean absolute deviation of the last few horizons."""
    task = batch.panel.task
    recent = batch.recent(min(task.context, max(16, 2 * task.horizon)))[..., : task.n_targets]
    return (recent - recent.nanmean(1, keepdim=True)).abs().nanmean(1, keepdim=True).nan_to_num()

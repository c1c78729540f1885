"""What calibration keeps from the fit: the validation errors and how to roll on from them."""

import numpy as np
import torch
from torch import Tensor

from tsgraft.calibration.band import Band
from tsgraft.calibration.drift import error_levels
from tsgraft.calibration.estimate import ErrorDistribution
from tsgraft.calibration.record import ErrorRecord
from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.data.missing import errors
from tsgraft.data.windows import Windows

_SHORTEST_MEMORY = 104
_UPDATES_PER_MEMORY = 64
# Added to each band, in typical errors. A flat stretch must not make a band of no width, and the larger
# floors flatten a band that does not tell large errors from small, if they fit validation clearly better.
_FLOORS = (0.4, 4.0, 40.0)
_ENOUGH_ROWS = 32
_BLIND_ERROR = 0.8  # the mean absolute value of a standardised series
_FLOOR_MARGIN = 0.005  # nats


class Calibrator(FittedBuffers):
    """Rolling conformal calibration.

    Errors are recorded on the windows whose sampling key is under `share`: the validation sample, and
    its continuation through all later time. So intervals at a cutoff do not depend on what else is forecast.
    """

    floor: Tensor  # [time, channel]
    blind: Tensor  # the width of a band that knows nothing of its series
    scores: Tensor  # of the validation sample
    ticks: Tensor
    share: Tensor
    plan: Tensor  # ticks between updates, rows of history a window needs, and the last validation cutoff

    def __init__(self, enabled: bool = True, rolling: bool = True, memory: int | None = None) -> None:
        super().__init__()
        self.enabled, self.rolling, self._memory = enabled, rolling, memory
        for name in ("floor", "blind", "scores"):
            self.register_buffer(name, torch.zeros(0))
        for name in ("ticks", "share", "plan"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64))

    def fit(self, forecast: Forecast, sample: Windows, share: float, last_cutoff: int) -> None:
        band = Band.of(forecast, sample)
        observed = (~sample.target.isnan()).sum(0)
        typical = errors(band.centre, sample.target).abs().sum(0) / observed
        typical = torch.where(observed > 0, typical, typical.nanmean(0).nan_to_num(1.0))
        floors = [(size * typical).float().clamp(min=1e-12) for size in _FLOORS]
        misfits = [
            band.widened(floor).misfit(sample.target) + _FLOOR_MARGIN * n for n, floor in enumerate(floors)
        ]
        self.floor = floors[int(np.argmin(misfits))]
        widened = band.widened(self.floor)
        usual = ((widened.below + widened.above) / 2).mean(0)
        self.blind = (usual * (_BLIND_ERROR / typical.clamp(min=0.01)).clamp(min=1)).float()
        ticks, table = sample.ticks, sample.panel.table
        history = min(
            sample.panel.task.context, int((sample.cutoffs + 1 - table.bounds[sample.series]).min())
        )
        period = max(1, int(ticks[-1] - ticks[0]) // _UPDATES_PER_MEMORY)
        self.ticks = self.ticks.new_tensor(ticks)
        self.plan = self.plan.new_tensor([period, history, last_cutoff])
        self.scores = self.band(forecast, sample).score(sample.target).float()
        # Kept as its bits: not every device has float64, and rounding would change the sample.
        self.share = self.share.new_tensor(np.float64(share).view(np.int64).item())

    def band(self, forecast: Forecast, batch: Windows) -> Band:
        """A context of a few rows hides how much its series moves, so its band tends to that of no knowledge."""
        require(len(self.floor), "The model is not fitted. Fit it, or load a saved one.")
        band = Band.of(forecast, batch).widened(self.floor)
        observed = (~batch.context[..., : self.floor.shape[1]].isnan()).sum(1, keepdim=True)
        lacking = (1 - observed / min(int(self.plan[1]), _ENOUGH_ROWS)).clamp(min=0).sqrt()
        return band.widened(lacking * (self.blind - torch.minimum(band.below, band.above)).clamp(min=0))

    @property
    def memory(self) -> int:
        """How many recorded errors stand behind each step's quantiles."""
        return self._memory or max(len(self.scores), _SHORTEST_MEMORY)

    def is_recorded(self, windows: Windows) -> np.ndarray:
        share = np.int64(self.share.item()).view(np.float64)
        return (windows.sampling_keys < share) & (self.enabled and self.rolling)

    def update_tick(self, ticks: np.ndarray) -> np.ndarray:
        """When the quantiles that serve each cutoff were last brought up to date."""
        return ticks - ticks % int(self.plan[0])

    def distribution(self, later: ErrorRecord, tick: int) -> ErrorDistribution:
        """Of the scores: from validation and from what `later` had observed by `tick`."""
        seen = later.observed_by(tick)
        first = max(0, seen[-1] - self.memory)
        kept = max(0, self.memory - seen[-1])
        validation = self.scores[max(0, len(self.scores) - kept) :].cpu().numpy()
        scores = np.concatenate([validation, later.scores[first : seen[0]]])
        ticks = np.concatenate(
            [self.ticks.cpu().numpy()[len(self.ticks) - len(validation) :], later.ticks[first : seen[0]]]
        )
        ends = len(validation) + seen - first
        scores[np.arange(len(scores))[:, None] >= ends] = np.nan
        # Each error is restated at today's level, so that the distribution keeps up with errors that grow or shrink.
        levels = error_levels(scores, ticks)
        scores *= (levels[-1] / levels[:-1])[:, None]
        rows = ends - np.arange(min(self.memory, ends[0]), 0, -1)[:, None]
        latest = scores[rows.clip(min=0), np.arange(len(ends))]
        latest[rows < 0] = np.nan
        whole = slice(max(0, ends[-1] - self.memory), ends[-1])
        # Many series at one time are more evidence than one, though not in proportion: they move together.
        span = max(int(np.ptp(ticks[whole])), len(ticks[whole]) - 1)
        return ErrorDistribution(latest, scores[whole], span)

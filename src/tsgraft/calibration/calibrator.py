"""What calibration keeps from the fit: the validation errors and how to roll on from them."""

from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from tsgraft.calibration.band import Band
from tsgraft.calibration.drift import error_levels
from tsgraft.calibration.estimate import ErrorDistribution, Evidence, estimated
from tsgraft.calibration.likeness import KINDS, SPARSE, Widths, labels
from tsgraft.calibration.record import ErrorRecord
from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.forecast import Forecast
from tsgraft.data.missing import errors
from tsgraft.data.windows import Windows

_SHORTEST_MEMORY = 104  # for a conformal distribution
_SHORTEST_CORRECTION = 12  # for the corrections to a model's own quantiles
_UPDATES_PER_MEMORY = 64
# Added to each band, in typical errors. A flat stretch must not make a band of no width, and the larger
# floors flatten a band that does not tell large errors from small, if they fit validation clearly better.
_FLOORS = (0.4, 4.0, 40.0)
_LEAST_FLOOR = 1e-4  # standardised, for a model whose own quantiles are the start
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
    labels: Tensor
    trust: Tensor  # standard errors that evidence needs to move the model's own quantiles; 0 if it has none
    share: Tensor
    plan: Tensor  # ticks between updates, rows of history a window needs, and the last validation cutoff

    def __init__(self, enabled: bool = True, rolling: bool = True, memory: int | None = None) -> None:
        super().__init__()
        self.enabled, self.rolling, self._memory = enabled, rolling, memory
        self._last: tuple[bytes, Any] = b"", None
        for name in ("floor", "blind", "scores"):
            self.register_buffer(name, torch.zeros(0))
        for name in ("ticks", "labels", "trust", "share", "plan"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64))

    def fit(
        self, forecast: Forecast | None, sample: Windows, share: float, last_cutoff: int, trust: int = 1
    ) -> None:
        """Without a forecast, the model's own quantiles stand."""
        task, ticks, table = sample.panel.task, sample.ticks, sample.panel.table
        self._last = b"", None
        own = forecast is None or (forecast.quantiles is not None and forecast.samples is None)
        self.trust = self.ticks.new_tensor(own * trust)
        self.floor = self.blind = self.floor.new_full((task.horizon, task.n_targets), _LEAST_FLOOR)
        history = (sample.cutoffs + 1 - table.bounds[sample.series]).min(initial=task.context)
        period = max(1, int(np.ptp(ticks)) // _UPDATES_PER_MEMORY) if len(ticks) else 1
        self.ticks, self.plan = (
            self.ticks.new_tensor(ticks),
            self.plan.new_tensor([period, history, last_cutoff]),
        )
        if forecast is not None and not own:
            self._fit_floor(Band.of(forecast, sample, whole=False), sample.target)
        record = (
            self._record(sample, forecast) if forecast else ErrorRecord.empty(task.horizon, task.n_targets)
        )
        self.labels, self.scores = self.ticks.new_tensor(record.labels), self.floor.new_tensor(record.scores)
        # Kept as its bits: not every device has float64, and rounding would change the sample.
        self.share = self.share.new_tensor(np.float64(share).view(np.int64).item())

    def record(self, windows: Windows, forecast: Forecast) -> ErrorRecord:
        """The errors of forecasts after validation."""
        return self._record(windows, forecast)[: None if self.enabled and self.rolling else 0]

    def _record(self, windows: Windows, forecast: Forecast) -> ErrorRecord:
        scores = self.band(forecast, windows).score(windows.target).float().cpu().numpy()
        return ErrorRecord(windows.ticks, windows.ticks, scores, labels(windows))

    def _fit_floor(self, band: Band, actual: Tensor) -> None:
        observed = (~actual.isnan()).sum(0)
        typical = errors(band.centre, actual).abs().sum(0) / observed
        typical = torch.where(observed > 0, typical, typical.nanmean(0).nan_to_num(1.0))
        floors = [(size * typical).float().clamp(min=1e-12) for size in _FLOORS]
        misfits = [band.widened(floor).misfit(actual) + _FLOOR_MARGIN * n for n, floor in enumerate(floors)]
        self.floor = floors[int(np.argmin(misfits))]
        usual = band.widened(self.floor).width.mean(0)
        self.blind = (usual * (_BLIND_ERROR / typical.clamp(min=0.01)).clamp(min=1)).float()

    def band(self, forecast: Forecast, batch: Windows) -> Band:
        """Few rows, or none of late, hide where a series stands, so its band tends to that of no knowledge."""
        band = Band.of(forecast, batch, bool(self.trust)).widened(self.floor)
        horizon, targets = self.floor.shape
        seen = ~batch.context[..., :targets].isnan()
        few = (1 - seen.sum(1, keepdim=True) / min(int(self.plan[1]), _ENOUGH_ROWS)).clamp(min=0).sqrt()
        silent = seen.flip(1).byte().argmax(1, keepdim=True)
        lacking = few if self.trust else few.maximum(silent / (silent + horizon))
        if not lacking.any():
            return band
        blind = self.blind.clamp(min=_BLIND_ERROR) if self.trust else self.blind
        return band.widened(lacking * (blind - band.width).clamp(min=0))

    def exempt(self, sparse: np.ndarray) -> np.ndarray:
        """A run of zeros is a tie among a model's own quantiles, from which no score can be read."""
        return sparse & bool(self.trust)

    @property
    def memory(self) -> int:
        """How many recorded errors stand behind each step's quantiles."""
        return self._memory or max(len(self.scores), _SHORTEST_CORRECTION if self.trust else _SHORTEST_MEMORY)

    def is_recorded(self, windows: Windows) -> np.ndarray:
        share = np.int64(self.share.item()).view(np.float64)
        return (windows.sampling_keys < share) & (self.enabled and self.rolling)

    def update_tick(self, ticks: np.ndarray) -> np.ndarray:
        """When the quantiles that serve each cutoff were last brought up to date."""
        return ticks - ticks % int(self.plan[0])

    def distribution(self, later: ErrorRecord, tick: int, by_series: bool) -> ErrorDistribution:
        """Of the scores: from validation and from what `later` had observed by `tick`.

        The last one is kept: successive forecasts mostly rest on the same errors.
        """
        seen, (last_key, found) = later.observed_by(tick), self._last
        key = xxhash.xxh3_128_digest(np.ascontiguousarray(later.scores[: seen[0]]).ravel().data)
        key += seen.tobytes() + later.ticks.tobytes() + later.labels.tobytes() + bytes([by_series])
        if key != last_key:
            self._last = key, (found := self._distribution(later, seen, by_series))
        return found

    def _distribution(self, later: ErrorRecord, seen: np.ndarray, by_series: bool) -> ErrorDistribution:
        first = max(0, seen[-1] - self.memory)
        ticks, scores, labelled = (part.cpu().numpy() for part in (self.ticks, self.scores, self.labels))
        validation = ErrorRecord(ticks, ticks, scores, labelled)[
            max(0, len(ticks) + seen[-1] - self.memory) :
        ]
        record = validation + later[first : seen[0]]
        if not len(record):
            return ErrorDistribution.normal(*self.floor.shape)
        exempt = self.exempt(record.labels % KINDS == SPARSE)
        ticks, scores = record.ticks, np.where(exempt[:, None], np.nan, record.scores)
        ends = len(validation) + seen - first
        scores[np.arange(len(scores))[:, None] >= ends] = np.nan
        if not self.trust:  # a model's own quantiles follow the series already
            # Each error is restated at today's level, so that the distribution keeps up as errors grow or shrink.
            levels = error_levels(scores, ticks)
            scores *= (levels[-1] / levels[:-1])[:, None]
        rows = ends - np.arange(min(self.memory, ends[0]), 0, -1)[:, None]
        latest = scores[rows.clip(min=0), np.arange(len(ends))]
        latest[rows < 0] = np.nan
        whole = slice(max(0, ends[-1] - self.memory), ends[-1] or None)
        if self.trust:
            times = len(np.unique(ticks))
            evidence = Evidence(int(np.ptp(ticks)), times, len(ticks) / times)
        else:
            evidence = Evidence(max(int(np.ptp(ticks[whole])), len(ticks[whole]) - 1), len(latest), 1)
        found = ErrorDistribution(estimated(latest, evidence, int(self.trust)), scores[whole])
        if by_series:
            low, median, high = found.at((0.1, 0.5, 0.9)).permute(2, 0, 1).numpy()
            over = scores[whole] - median  # of whole windows, or the early steps would count too much
            reach = over / np.where(over < 0, low - median - 1e-9, high - median + 1e-9)
            found.widths = Widths(reach, record.labels[whole], ticks[whole] // len(ends), int(self.trust))
        return found

"""Calibrated forecasts along a table, in order of time. Backtests and single forecasts both come from here."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from tsgraft.calibration.band import Band
from tsgraft.calibration.calibrator import Calibrator
from tsgraft.calibration.dependence import factors
from tsgraft.calibration.likeness import labels, sparse
from tsgraft.calibration.record import ErrorRecord
from tsgraft.core.forecast import Forecast, normal_scores
from tsgraft.data.windows import Windows


class RollingCalibration:
    """Call it on batches of `windows`, in order of time."""

    def __init__(
        self,
        calibrator: Calibrator,
        forecast: Callable[[Windows], Forecast],
        windows: Windows,
        saved: ErrorRecord,
    ) -> None:
        """`saved` stands in for history that the table lacks, and spares forecasting the same windows again."""
        self.calibrator, self.forecast, self.saved = calibrator, forecast, saved
        by_series = windows.panel.table.ids is not None
        self._distribution = lru_cache(1)(lambda tick: calibrator.distribution(self.record, tick, by_series))
        self.until = int(calibrator.update_tick(windows.ticks).max())
        panel, table = windows.panel, windows.panel.table
        _, history, last_validation_cutoff = calibrator.plan.tolist()
        rows = np.flatnonzero((table.ticks > last_validation_cutoff) & (table.ticks < self.until))
        series = panel.series[rows]
        rows = rows[(rows + 1 - table.bounds[series] >= history) & (rows + 1 < table.bounds[series + 1])]
        later = Windows.at(panel, rows[np.argsort(table.ticks[rows], kind="stable")])
        self.waiting = later[calibrator.is_recorded(later)]
        first = self.waiting.ticks[0] if len(self.waiting) else self.until
        self.record = saved[: np.searchsorted(saved.ticks, first)]

    def __call__(
        self,
        batch: Windows,
        levels: tuple[float, ...],
        samples: int = 0,
        raw: Forecast | None = None,
        joint: bool = False,
    ) -> Forecast:
        """With `joint`, the paths of different ids depend on each other as their errors do."""
        raw = raw or self.forecast(batch)
        made = Forecast(raw.mean, raw.at(levels), levels, raw.samples)
        if self.calibrator.enabled:
            band = self.calibrator.band(raw, batch)
            self._record_through(batch, band)
            joint = joint and bool(samples) and batch.panel.table.ids is not None
            ticks = batch.ticks if joint else self.calibrator.update_tick(batch.ticks)
            cuts = [0, *(np.flatnonzero(np.diff(ticks)) + 1), len(batch)]
            values = torch.cat(
                [
                    band[start:end].value(self._scores(batch[start:end], levels, samples, joint))
                    for start, end in pairwise(cuts)
                ]
            )
            quantiles, paths = values.tensor_split([len(levels)], -1)
            made = Forecast(raw.mean, quantiles, levels, paths if samples else None)
        return made.map(lambda values: torch.maximum(values, batch.lowest[..., None].to(values)))

    def _scores(self, batch: Windows, levels: tuple[float, ...], samples: int, joint: bool) -> Tensor:
        """Of the levels and then of the paths, for windows that the same errors serve."""
        tick = int(self.calibrator.update_tick(batch.ticks[0]))
        errors = self._distribution(tick if len(self.record) else 0)
        if joint:
            drawn = factors(batch, abs(int(batch.ticks[0])), errors.loadings.shape[-1], samples)
            paths = torch.einsum("tcf,bfp->btcp", errors.loadings, drawn)
        else:
            paths = (
                errors.normal_paths(samples, abs(tick))
                if samples
                else torch.zeros(*errors.quantiles.shape[:2], 0)
            )
        normal = torch.cat([normal_scores(levels).expand(*paths.shape[:-1], -1), paths.double()], -1)
        scores = errors.of(normal)
        if errors.widths is not None:
            median, widths = errors.at((0.5,)), torch.from_numpy(errors.widths.of(labels(batch)))
            scores = median + (scores - median) * widths[:, None, :, None]
        if not self.calibrator.trust:
            return scores
        exempt = torch.from_numpy(self.calibrator.exempt(sparse(batch)))[:, None, :, None]
        return torch.where(exempt, normal, scores) if exempt.any() else scores

    def record_at_end(self, last: Windows) -> ErrorRecord:
        """The errors behind the forecast from the last window."""
        if len(self.waiting):
            self._record_through(last, self.calibrator.band(self.forecast(last), last))
        return self.record

    def _record_through(self, batch: Windows, band: Band) -> None:
        """Score the waiting windows up to the batch's last cutoff, and forget those too old to count."""
        due = np.searchsorted(self.waiting.ticks, batch.ticks[-1], side="right")
        whole_by = int(self.calibrator.update_tick(batch.ticks[0])) - batch.panel.task.horizon
        whole = np.searchsorted(self.waiting.ticks, whole_by, side="right")
        surplus = np.searchsorted(self.record.ticks, whole_by, side="right") + whole - self.calibrator.memory
        fresh = self.waiting[max(0, whole - self.calibrator.memory) : due]
        self.record = self.record[max(0, surplus) :] + self._scored(fresh, batch, band)
        self.waiting = self.waiting[due:]

    def _scored(self, windows: Windows, batch: Windows, band: Band) -> ErrorRecord:
        if not len(windows):
            return self.record[:0]
        steps = windows.ticks[:, None] + 1 + np.arange(batch.panel.task.horizon)
        actual = windows.target.masked_fill(
            torch.from_numpy(steps > self.until).to(band.centre.device)[..., None], torch.nan
        )
        marks = windows.ticks + _fingerprint(actual) + 3 * _fingerprint(windows.recent(1))
        scores = np.empty(actual.shape, np.float32)
        missing = np.ones(len(windows), bool)
        here, there = _matches(marks, self.saved.marks)
        scores[here], missing[here] = self.saved.scores[there], False
        here, there = _matches(np.where(missing, windows.cutoffs, -1), batch.cutoffs)
        scores[here], missing[here] = band[torch.from_numpy(there)].score(actual[here]).cpu().numpy(), False
        if missing.any():
            bands = self.calibrator.band(self.forecast(windows[missing]), windows[missing])
            scores[missing] = bands.score(actual[missing]).cpu().numpy()
        return ErrorRecord(windows.ticks, marks, scores, labels(windows))


def _fingerprint(values: Tensor) -> np.ndarray:
    """An exact sum of each window's bits: it changes when an actual arrives or is revised."""
    return (
        values.float().nan_to_num(1e-30).view(torch.int32).sum((1, 2), dtype=torch.int64).cpu().numpy() << 12
    )


def _matches(wanted: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, here, there = np.intersect1d(wanted, held, return_indices=True)
    return here, there

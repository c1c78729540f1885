"""A backtest that keeps each series' worst forecast, so that a report can show it without forecasting again."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from tsgraft.core.forecast import Forecast
from tsgraft.data.windows import Windows
from tsgraft.pipeline.tables import forecast_table
from tsgraft.training.calibrated import Calibrated
from tsgraft.training.evaluation import Evaluation

_LEVELS = (0.1, 0.9)


class EvaluationWithMisses(Evaluation):
    def __init__(self, tested: Calibrated, windows: Windows, *args: Any) -> None:
        super().__init__(tested, windows, *args)
        self.tested_windows, task = windows, windows.panel.task
        count = (len(windows.panel.table.bounds) - 1) * task.n_targets
        self._sizes, self._cutoffs = np.full(count, -1.0), np.zeros(count, np.int64)
        self._made = torch.zeros(count, task.horizon, 1 + len(_LEVELS), dtype=windows.panel.padded.dtype)

    def update(self, batch: Windows, levels: tuple[float, ...] = (), raw: Forecast | None = None) -> Forecast:
        made, targets = super().update(batch, levels, raw), batch.panel.task.n_targets
        sizes = (made.mean - batch.actual).abs().nansum(1).flatten().cpu().numpy()
        places = (batch.series[:, None] * targets + np.arange(targets)).ravel()
        np.maximum.at(self._sizes, places, sizes)
        worst = np.flatnonzero(sizes == self._sizes[places])
        worst = worst[np.unique(places[worst], return_index=True)[1]]
        windows, channels = np.divmod(worst, targets)
        own = made.map(lambda values: values[windows, :, channels])
        self._made[places[worst]] = torch.cat([own.mean[..., None], own.at(_LEVELS)], -1).to(self._made)
        self._cutoffs[places[worst]] = batch.cutoffs[windows]
        return made

    def largest_miss(self, place: int) -> tuple[int, pd.DataFrame]:
        """The cutoff and the backtest rows of the forecast that erred most, for a row number of `by_series`."""
        panel, cutoffs = self.tested_windows.panel, self._cutoffs[[place]]
        targets = panel.task.n_targets
        values = self._made[place][None, :, None].expand(-1, -1, targets, -1)
        made = Forecast(values[..., 0], values[..., 1:], _LEVELS)
        rows = forecast_table(Windows.at(panel, cutoffs), made, _LEVELS, backtest=True)
        return int(cutoffs[0]), rows[place % targets :: targets]

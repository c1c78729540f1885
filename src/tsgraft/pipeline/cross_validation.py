"""A backtest with a new fit at each cutoff, on the rows up to it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.backbones import cache
from tsgraft.core.errors import require, require_counts
from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.scaling import Scaler
from tsgraft.data.table import Table
from tsgraft.pipeline.fit import Config, fit
from tsgraft.pipeline.forecaster import Forecaster
from tsgraft.pipeline.totals import Totals


class _Past(WindowDataModule):
    """Series keep the scale of an earlier fit, so that the backbones see the same windows and the cache serves."""

    def __init__(self, whole: WindowDataModule, tick: int, scaler: Scaler | None) -> None:
        super().__init__(
            whole.horizon,
            whole.context,
            whole.val_share,
            whole.test_share,
            whole.val_windows,
            whole._batch_size,
        )
        self.table, self.earlier = whole.panel.table.until(tick), scaler
        self.setup()

    def load_table(self, schema: Schema | None = None) -> Table:
        return self.table

    def fit_scaler(self, table: Table) -> Scaler:
        if self.earlier is None:
            return super().fit_scaler(table)
        rows = self.split.scaling_rows(table)
        return Scaler.fit(table, rows, self.earlier.effects).updated_by(self.earlier, rows)


def cross_validate(
    config: Config,
    data: WindowDataModule,
    windows: int | None = None,
    step: int | None = None,
    cutoffs: Sequence[Any] | None = None,
    by: Any = None,
    period: str | None = None,
) -> pd.DataFrame:
    require_counts("", windows=windows, step=step)
    require(cutoffs is None or not (windows or step), "Give either cutoffs, or windows and step.")
    table, tables, scaler = data.panel.table, [], None
    Totals.asked(table, by, period)  # a mistake is refused before any fit
    first, last = table.ticks.min() + 1, table.ticks.max() - data.horizon
    ticks = (
        last - (step or data.horizon) * np.arange(windows or 3)[::-1]
        if cutoffs is None
        else table.ticks_at(cutoffs)
    )
    require(
        first <= ticks[0] <= ticks[-1] <= last,
        "Cutoffs must lie from {} to {}, to have rows before and a horizon after. Ask for fewer windows, a shorter "
        "step or other cutoffs.".format(*table.times(np.array([first, last]))),
    )
    with TemporaryDirectory() as folder, cache.kept_in(Path(folder)):
        for tick, time in zip(ticks, table.times(ticks), strict=True):
            fitted = fit(config, _Past(data, tick, scaler)).fitted
            scaler, latest = fitted.scaler, Forecaster(replace(fitted, model=fitted.refitted))
            tables.append(latest.backtest(table, cutoffs=[time], by=by, period=period))
    return pd.concat(tables, ignore_index=True)

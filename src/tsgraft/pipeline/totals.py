"""Sums of forecasts over series and over steps. Means add up, and intervals come from sums of joint paths."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError, require, unknown
from tsgraft.core.forecast import Forecast
from tsgraft.data.reading.options import listed
from tsgraft.data.table import Table
from tsgraft.data.windows import Windows
from tsgraft.pipeline.tables import in_raw_units, keys_of

PATHS = 500
_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y", "horizon": None}
_TAKEN = ("cutoff", "time", "until", "channel", "mean", "actual", "sample", "value")


@dataclass(frozen=True)
class Totals:
    table: Table
    by: list[str] | None  # None keeps the series apart
    period: str | None

    @classmethod
    def asked(cls, table: Table, by: Any, period: str | None) -> "Totals | None":
        if by is None and period is None:
            return None
        by = None if by is None else [*dict.fromkeys(map(str, listed(by)))]
        known = [] if table.labels is None else [*dict.fromkeys([*table.labels, "id"])]
        for name in by or ():
            require(known, "This data has no ids, so its only total is by=[], over the channels.")
            require(name in known, unknown(f"by={name} is not an id or static column", name, known))
            require(
                name not in _TAKEN, f"by={name} is also a column of the forecast. Rename it in your data."
            )
        require(
            period in (None, *_PERIODS), unknown(f"period={period} is not known", str(period), [*_PERIODS])
        )
        if period not in (None, "horizon") and table.schema.freq is None:
            raise TsgraftError(f"period={period} needs dates. This data has none, so use period=horizon.")
        return cls(table, by, period)

    def quantiles(
        self, parts: Iterable[tuple[Windows, Forecast]], levels: tuple[float, ...], backtest: bool
    ) -> pd.DataFrame:
        keys, sums = self._summed(parts, backtest)
        quantiles = dict(
            zip((f"{level:g}" for level in levels), np.quantile(sums[:, 2:], levels, 1), strict=True)
        )
        table = keys.assign(mean=sums[:, 0], **quantiles)
        return table.assign(actual=sums[:, 1]) if backtest else table

    def samples(self, parts: Iterable[tuple[Windows, Forecast]]) -> pd.DataFrame:
        keys, sums = self._summed(parts, backtest=False)
        rows, paths = np.indices(sums[:, 2:].shape).reshape(2, -1)
        return keys.take(rows).reset_index(drop=True).assign(sample=paths, value=sums[:, 2:].ravel())

    def _summed(
        self, parts: Iterable[tuple[Windows, Forecast]], backtest: bool
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Each total's keys, and its mean, actual and paths."""
        keys, sums = zip(*(_added(*self._cells(*part, backtest)) for part in parts), strict=True)
        whole, values = _added(pd.concat(keys, ignore_index=True), np.concatenate(sums))
        order = [*["cutoff"] * backtest, "time", *["until"] * bool(self.period)]
        order += [*whole.columns.difference([*order, "until", 0], sort=False)]
        return pd.DataFrame({name: whole[name] for name in order}), values

    def _cells(self, batch: Windows, made: Forecast, backtest: bool) -> tuple[pd.DataFrame, np.ndarray]:
        task, keys = batch.panel.task, pd.DataFrame(keys_of(batch, backtest))
        actual = batch.raw_target.reshape(-1, 1) if backtest else np.zeros((len(keys), 1))
        values = np.hstack(
            [in_raw_units(batch, made.mean[..., None]), actual, in_raw_units(batch, made.samples)]
        )
        if self.by is not None and self.table.labels is not None:
            labels = self.table.labels.assign(id=self.table.id_labels)[self.by]
            own = labels.take(batch.series.repeat(task.horizon * task.n_targets)).reset_index(drop=True)
            keys = own.join(keys.drop(columns="id"))
        elif self.by is not None:
            keys["channel"] = "total"
        # The column 0 tells the periods apart, and cannot be the name of a user's.
        keys["until"], keys[0] = keys["time"], 0 if self.period else keys["time"]
        if freq := _PERIODS.get(self.period or ""):
            keys[0] = keys["time"].dt.tz_localize(None).dt.to_period(freq)
        if backtest or self.by is None:
            return keys, values
        future = (keys["time"] > self.table.times(self.table.ticks.max(keepdims=True))[0]).to_numpy()
        return keys[future], values[future]


def _added(keys: pd.DataFrame, values: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """A missing value makes its sum missing."""
    names = sorted(
        keys.columns.difference(["time", "until"], sort=False),
        key=lambda n: (n != "cutoff", n == "channel", n == 0),
    )
    groups = keys.groupby(names, dropna=False, observed=True)
    spans = groups.agg(time=("time", "min"), until=("until", "max")).reset_index()
    return spans, pd.DataFrame(values).groupby(groups.ngroup().to_numpy()).sum(skipna=False).to_numpy()

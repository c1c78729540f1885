"""Sums of forecasts over series and over steps. Means add up, and intervals come from sums of joint paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from tsgraft.core.errors import TsgraftError, require, unknown
from tsgraft.core.forecast import Forecast
from tsgraft.data.reading.options import listed
from tsgraft.data.table import Table
from tsgraft.data.windows import Windows
from tsgraft.pipeline.tables import in_raw_units, with_paths

_MOST_MISSING = 0.1  # of the series at one time; beyond it their sum would mislead
_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y", "horizon": None}
TAKEN = ("cutoff", "time", "until", "channel", "mean", "actual", "sample", "value")


@dataclass(frozen=True)
class Totals:
    """Which totals are wanted."""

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
            require(name not in TAKEN, f"by={name} is also a column of the forecast. Rename it in your data.")
        require(
            period in (None, *_PERIODS), unknown(f"period={period} is not known", str(period), [*_PERIODS])
        )
        if period not in (None, "horizon") and table.schema.freq is None:
            raise TsgraftError(f"period={period} needs dates. This data has none, so use period=horizon.")
        return cls(table, by, period)

    @cached_property
    def groups(self) -> tuple[np.ndarray, pd.DataFrame]:
        """Each series' group, and each group's labels."""
        table, names = self.table, ["id"] if self.by is None else self.by
        if table.labels is None or not names:
            return np.zeros(len(table.bounds) - 1, np.int64), pd.DataFrame(index=[0])
        labels = table.labels.assign(id=table.id_labels)[names]
        group = labels.groupby(names, dropna=False, observed=True).ngroup().to_numpy()
        return group, labels.take(np.unique(group, return_index=True)[1])

    @property
    def channels(self) -> tuple[str, ...]:
        """Without ids, the channels are what there is to add up."""
        return ("total",) if self.by is not None and self.table.labels is None else self.table.schema.targets

    def history(self) -> Table:
        """Each group's past as one series. It is missing where many of the group's series lack a value."""
        table, (group, labels) = self.table, self.groups
        group, values = group[table.series], table.values[:, : len(table.schema.targets)]
        values = values.sum(1, keepdims=True) if len(self.channels) < values.shape[1] else values
        spans = pd.Series(table.ticks).groupby(group)
        first, lengths = spans.min().to_numpy(), (spans.max() - spans.min()).to_numpy() + 1
        bounds = np.append(0, lengths.cumsum())
        parts = pd.DataFrame(values).groupby((bounds[:-1] - first)[group] + table.ticks)
        sums = parts.sum().where(parts.count().ge((1 - _MOST_MISSING) * parts.size(), axis=0))
        rows, schema = np.arange(bounds[-1]), replace(table.schema, targets=self.channels, past=(), known=())
        ticks = rows + np.repeat(first - bounds[:-1], lengths)
        return Table(schema, sums.reindex(rows).to_numpy(), ticks, bounds, stamps=table.stamps, labels=labels)

    def periods(self, ticks: np.ndarray) -> np.ndarray:
        """The period of each of these rising ticks, counted from 0."""
        if freq := _PERIODS.get(self.period or ""):
            return pd.factorize(self.table.times(ticks).tz_localize(None).to_period(freq))[0]
        return np.arange(len(ticks)) * (self.period is None)


class _Rows(NamedTuple):
    keys: np.ndarray  # one number for the cutoff, group and period, in that order
    first: np.ndarray  # ticks
    last: np.ndarray
    values: np.ndarray  # [row, channel, mean + actual + paths]

    def at(self, which: np.ndarray) -> "_Rows":
        return self if which.dtype == bool and which.all() else _Rows(*(part[which] for part in self))

    @staticmethod
    def joined(parts: Sequence["_Rows"]) -> "_Rows":
        return _Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def added(self) -> "_Rows":
        """One row for each key. A missing value makes its sum missing."""
        keys, place = np.unique(self.keys, return_inverse=True)
        sums = torch.zeros(len(keys), *self.values.shape[1:], dtype=torch.float64)
        sums.index_add_(0, torch.from_numpy(place), torch.from_numpy(self.values))
        first, last = np.full(len(keys), np.iinfo(np.int64).max), np.full(len(keys), np.iinfo(np.int64).min)
        np.minimum.at(first, place, self.first)
        np.maximum.at(last, place, self.last)
        return _Rows(keys, first, last, sums.numpy())


class Sums:
    """Totals in the making, from the batches of `windows` in their order.

    With `levels`, a total's paths give way to its quantiles once its last window is in, which bounds the memory.
    """

    def __init__(
        self, totals: Totals, windows: Windows, levels: tuple[float, ...] | None, backtest: bool = False
    ) -> None:
        self.totals, self.levels, self.backtest = totals, levels, backtest
        self.start, self.horizon = int(windows.ticks.min()), windows.panel.task.horizon
        self.periods = totals.periods(np.arange(self.start, windows.ticks.max() + self.horizon) + 1)
        group, labels = totals.groups
        self.owners = (windows.ticks - self.start) * backtest * len(labels) + group[windows.series]
        self.closes = ~pd.Index(self.owners).duplicated(keep="last")
        self.seen = 0
        self.open: list[_Rows] = []
        self.done: list[_Rows] = []

    @property
    def rows(self) -> int:
        """About how many totals there will be."""
        return int(self.closes.sum() * min(self.horizon, self.periods.max() + 1)) * len(self.totals.channels)

    def add(self, batch: Windows, values: np.ndarray) -> None:
        """`values` are those of `addends`."""
        own, count = slice(self.seen, self.seen + len(batch)), len(self.periods)
        self.seen = own.stop
        ticks = batch.ticks[:, None] + 1 + np.arange(self.horizon)
        keys = self.owners[own, None] * count + self.periods[ticks - self.start - 1]
        if len(self.totals.channels) < values.shape[1]:
            values = values.sum(1, keepdims=True)
        rows = _Rows(keys.ravel(), ticks.ravel(), ticks.ravel(), values)
        if not self.backtest and self.totals.by is not None:  # a series that ended early adds no past step
            rows = rows.at(rows.first > self.totals.table.ticks.max())
        rows = _Rows.joined([*self.open, rows.added()]).added()
        whole = np.isin(rows.keys // count, self.owners[own][self.closes[own]])
        self.open = [rows.at(~whole)]
        self.done.append(self._reduced(rows.at(whole)))

    def _reduced(self, rows: _Rows) -> _Rows:
        if self.levels is None:
            return rows
        quantiles = np.moveaxis(np.quantile(np.sort(rows.values[..., 2:]), self.levels, -1), 0, -1)
        return rows._replace(values=np.concatenate([rows.values[..., :2], quantiles], -1))

    def table(self) -> pd.DataFrame:
        rows = _Rows.joined(self.done)
        rows = rows.at(np.argsort(rows.keys))
        keys, values = self._keys(rows), rows.values.reshape(-1, rows.values.shape[-1])
        if self.levels is None:
            return with_paths(keys, values[:, 2:])
        quantiles = {f"{level:g}": values[:, 2 + place] for place, level in enumerate(self.levels)}
        actual = {"actual": values[:, 1]} if self.backtest else {}
        return pd.DataFrame(keys | {"mean": values[:, 0]} | quantiles | actual)

    def _keys(self, rows: _Rows) -> dict[str, pd.Index]:
        totals, labels = self.totals, self.totals.groups[1]
        cutoff, group = np.divmod(rows.keys // len(self.periods), len(labels))
        keys = {"cutoff": totals.table.times(self.start + cutoff)} if self.backtest else {}
        keys["time"] = totals.table.times(rows.first)
        if totals.period:
            keys["until"] = totals.table.times(rows.last)
        keys |= {name: pd.Index(column.array.take(group)) for name, column in labels.items()}
        channels = np.tile(np.arange(len(totals.channels)), len(group))
        keys = {name: column.repeat(len(totals.channels)) for name, column in keys.items()}
        return keys | {"channel": pd.Index(totals.channels).take(channels)}


def addends(batch: Windows, made: Forecast, backtest: bool = False) -> np.ndarray:
    """[window × step, channel, mean + actual + paths] in the data's units."""
    assert made.samples is not None
    values = in_raw_units(batch, torch.cat([made.mean[..., None], made.mean[..., None], made.samples], -1))
    if backtest:
        values[:, 1] = batch.raw_target.ravel()
    return values.reshape(-1, batch.panel.task.n_targets, values.shape[-1])


def summed(sums: Sums, parts: Iterable[tuple[Windows, Forecast]]) -> pd.DataFrame:
    for batch, made in parts:
        sums.add(batch, addends(batch, made, sums.backtest))
    return sums.table()

"""Windows over a standardised table. They are row numbers until a model reads them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tsgraft.core.distributed import world_size
from tsgraft.core.sampling import spread_keys
from tsgraft.core.task import Task
from tsgraft.data.launches import find_launches
from tsgraft.data.scaling import Scaler
from tsgraft.data.spikes import blank_spikes
from tsgraft.data.table import Table


class Panel:
    """A table's standardised values as tensors, padded so that every window is a view."""

    def __init__(self, table: Table, scaler: Scaler, task: Task, dtype: torch.dtype = torch.float32) -> None:
        self.table, self.scaler, self.task = table, scaler, task
        self.series = table.series
        rows = len(table.values)
        self.padded = torch.full(
            (task.history + rows + task.horizon, task.n_channels), torch.nan, dtype=dtype
        )
        self.values = self.padded[task.history : task.history + rows]
        scaler.standardise(table, out=self.values.numpy())
        self.spikes = blank_spikes(
            self.values.numpy(), table.bounds, task.n_channels - len(task.schema.known)
        )
        self.launches = find_launches(table, task.n_targets)
        negative = np.where(table.values[:, : task.n_targets] < 0, np.arange(rows)[:, None], rows)
        # [series, target]: the row from which a series is known to go below zero
        self.signed_from = np.minimum.reduceat(negative, table.bounds[:-1]) * (
            scaler.lowest[:, : task.n_targets] >= 0
        )
        self.loc, self.scale = torch.from_numpy(scaler.loc), torch.from_numpy(scaler.scale)

    def to(self, device: torch.device) -> None:
        """Keep the values on the device, so that a step copies row numbers only."""
        self.padded = self.padded.to(device)
        self.values = self.padded[self.task.history : self.task.history + len(self.series)]

    def read(self, cutoffs: np.ndarray, first: int, length: int, channels: slice = slice(None)) -> Tensor:
        """`length` rows from `first` rows after each cutoff; NaN outside the cutoff's own series."""
        device = self.padded.device
        views = self.padded[:, channels].unfold(0, length, 1).transpose(1, 2)
        starts = torch.as_tensor(cutoffs + first + self.task.history).to(device)
        values = views.index_select(0, starts)
        if len(self.table.bounds) > 2:
            rows = cutoffs[:, None] + first + np.arange(length)
            series = self.series[cutoffs, None]
            foreign = (rows < self.table.bounds[series]) | (rows >= self.table.bounds[series + 1])
            values.masked_fill_(torch.from_numpy(foreign).to(device)[..., None], torch.nan)
        if len(self.spikes) and channels == slice(None):
            self._restore_confirmed(values, cutoffs, first)
        if first <= 0 and channels == slice(None) and (launches := self.launches[self.series[cutoffs]]).any():
            start = (launches[..., 0] - cutoffs[:, None] - first) * (launches[..., 1] <= cutoffs[:, None])
            unborn = torch.from_numpy(np.arange(length)[:, None] < start[:, None]).to(device)
            values[..., : self.task.n_targets].masked_fill_(unborn, torch.nan)
        return values

    def _restore_confirmed(self, values: Tensor, cutoffs: np.ndarray, first: int) -> None:
        spikes, starts = self.spikes, np.maximum(cutoffs + first, self.table.bounds[self.series[cutoffs]])
        low, high = np.searchsorted(spikes.rows, [starts, cutoffs + min(0, first + values.shape[1])])
        window = np.repeat(np.arange(len(cutoffs)), counts := (high - low).clip(0))
        spike = np.arange(len(window)) + (low - counts.cumsum() + counts)[window]
        window, spike = (part[spikes.confirmed_at[spike] <= cutoffs[window]] for part in (window, spike))
        places = window, spikes.rows[spike] - cutoffs[window] - first, spikes.channels[spike]
        values[tuple(map(torch.from_numpy, places))] = torch.from_numpy(spikes.values[spike]).to(values)


@dataclass(frozen=True)
class Windows:
    """A split, or a batch of it. Tensors are [batch, time, channel], standardised, NaN where missing.

    Channels are in the schema's order, so the targets come first. Each tensor is gathered on first use.
    """

    panel: Panel = field(repr=False)
    cutoffs: np.ndarray  # the row of each window's last observation
    index: np.ndarray  # each window's position in its split, for models that cache by window

    @classmethod
    def at(cls, panel: Panel, cutoffs: np.ndarray) -> "Windows":
        return cls(panel, cutoffs, np.arange(len(cutoffs)))

    def __len__(self) -> int:
        return len(self.cutoffs)

    def __getitem__(self, which: slice | np.ndarray) -> "Windows":
        return replace(self, cutoffs=self.cutoffs[which], index=self.index[which])

    def batches(self, size: int | None = None) -> Iterator["Windows"]:
        """Consecutive batches; by default of about a million values each."""
        return (self[part] for part in self.slices(size))

    def rounds(self, size: int | None = None) -> Iterator["Windows"]:
        """Consecutive runs of a batch for each rank."""
        return self.batches((size or self.batch_size) * world_size())

    def slices(self, size: int | None = None) -> list[slice]:
        size = size or self.batch_size
        return [slice(start, start + size) for start in range(0, len(self), size)]

    @property
    def batch_size(self) -> int:
        task = self.panel.task
        return max(
            1,
            2**20
            // ((max(task.context, min(task.history // 2, task.length)) + task.horizon) * task.n_channels),
        )

    def thinned(self, count: int) -> "Windows":
        """At most `count` windows, spread over the split without falling in step with any season."""
        if len(self) <= count:
            return self
        return self[np.sort(np.argsort(self.sampling_keys, kind="stable")[:count])]

    @property
    def sampling_keys(self) -> np.ndarray:
        """A fixed number in [0, 1) a window, from its time and id; the low ones are evenly spread."""
        return spread_keys(self.ticks, self.panel.scaler.key_offsets[self.series])

    @property
    def independent_periods(self) -> float:
        """Neighbouring windows overlap, so they count as fewer."""
        horizon = self.panel.task.horizon
        return 1 + float(np.diff(np.unique(self.ticks)).clip(max=horizon).sum()) / horizon

    @property
    def series(self) -> np.ndarray:
        return self.panel.series[self.cutoffs]

    @property
    def ticks(self) -> np.ndarray:
        return self.panel.table.ticks[self.cutoffs]

    @cached_property
    def context(self) -> Tensor:
        return self.recent(self.panel.task.context)

    @cached_property
    def history(self) -> Tensor:
        """As much of the past as the task allows and any of these windows has."""
        rows = (self.cutoffs + 1 - self.panel.table.bounds[self.series]).max(initial=1)
        return self.recent(min(self.panel.task.history, int(rows)))

    @cached_property
    def seasonal_error(self) -> Tensor:
        """[batch, 1, target]: the mean error of the seasonal naive forecast in each series' history, or NaN."""
        values = self.history[..., : self.panel.task.n_targets]

        def error(lag: int) -> Tensor:
            size = (values[:, lag:] - values[:, :-lag]).abs().nanmean(1, keepdim=True)
            return size.where(size > 1e-6, torch.nan)

        seasonal = error(self.panel.task.schema.naive_lag)
        return seasonal.where(~seasonal.isnan(), error(1)) if seasonal.isnan().any() else seasonal

    def earlier(self, first: int, length: int) -> Tensor:
        """Rows from any distance before the cutoff; NaN before the series' start and after the cutoff."""
        rows = self.cutoffs[:, None] + first + np.arange(length)
        outside = (rows < self.panel.table.bounds[self.series, None]) | (rows > self.cutoffs[:, None])
        return self.panel.padded[torch.from_numpy(np.where(outside, 0, rows + self.panel.task.history))]

    def raw(self, first: int, length: int, channel: int) -> np.ndarray:
        """[batch, time] of one channel as the table has it, with the known future; NaN where there is none."""
        table, series = self.panel.table, self.series[:, None]
        rows = self.cutoffs[:, None] + first + np.arange(length)
        beyond = rows - table.bounds[series + 1]
        inside = (rows >= table.bounds[series]) & (beyond < 0)
        values = np.where(inside, table.values[rows * inside, channel], np.nan)
        if table.ahead is None or (place := channel - table.values.shape[1]) < -table.ahead.shape[2]:
            return values
        given = (beyond >= 0) & (beyond < table.ahead.shape[1])
        return np.where(given, table.ahead[series, beyond * given, place], values)

    def recent(self, steps: int) -> Tensor:
        """The last `steps` rows of the context, without gathering the others."""
        return self.panel.read(self.cutoffs, 1 - steps, steps)

    @cached_property
    def target(self) -> Tensor:
        task = self.panel.task
        return self.panel.read(self.cutoffs, 1, task.horizon, slice(task.n_targets))

    @property
    def raw_target(self) -> np.ndarray:
        """The targets as the table has them."""
        task = self.panel.task
        return self.panel.table.values[self.cutoffs[:, None] + 1 + np.arange(task.horizon), : task.n_targets]

    @property
    def actual(self) -> Tensor:
        """What forecasts are scored on: the targets with their spikes."""
        if not self.panel.spikes:
            return self.target
        targets = slice(self.panel.task.n_targets)
        return ((torch.from_numpy(self.raw_target) - self.loc[..., targets]) / self.scale[..., targets]).to(
            self.target
        )

    @cached_property
    def known(self) -> Tensor:
        """The known covariates over the horizon."""
        task, table = self.panel.task, self.panel.table
        channels = slice(task.n_channels - len(task.schema.known), None)
        values = self.panel.read(self.cutoffs, 1, task.horizon, channels)
        if table.ahead is None or not table.ahead.size:
            return values
        series = self.series[:, None]
        beyond = self.cutoffs[:, None] + 1 + np.arange(task.horizon) - table.bounds[series + 1]
        given = (beyond >= 0) & (beyond < table.ahead.shape[1])
        ahead = torch.from_numpy(self.panel.scaler.encoded(table.ahead[series, beyond * given], task.schema))
        ahead = (ahead - self.loc[..., channels]) / self.scale[..., channels]
        return torch.where(torch.from_numpy(given).to(values.device)[..., None], ahead.to(values), values)

    @cached_property
    def calendar(self) -> Tensor:
        """Seasonal phases over the horizon: [batch, time, feature]."""
        ticks = self.ticks[:, None] + 1 + np.arange(self.panel.task.horizon)
        distinct, where = np.unique(ticks, return_inverse=True)
        phases = self.panel.table.calendar(distinct)[where.reshape(ticks.shape)]
        return torch.from_numpy(phases).to(self.panel.padded)

    @cached_property
    def zero(self) -> Tensor:
        """[batch, 1, target]: where zero lies on the standardised scale."""
        return (-self.loc / self.scale)[..., : self.panel.task.n_targets].to(self.panel.padded)

    @cached_property
    def lowest(self) -> Tensor:
        """The same for a target that has never been negative, and minus infinity for any other."""
        signed = torch.from_numpy(self.panel.signed_from[self.series] <= self.cutoffs[:, None])
        return self.zero.masked_fill(signed[:, None].to(self.zero.device), -torch.inf)

    @property
    def loc(self) -> Tensor:
        """[batch, 1, channel], float64, on the CPU: a raw value is `standardised * scale + loc`."""
        return self.panel.loc[self.series, None]

    @property
    def scale(self) -> Tensor:
        return self.panel.scale[self.series, None]

"""What the shared regressor sees of a window: each target in its own recent level and scale."""

import math
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from tsgraft.core.clock import YEAR, step_of
from tsgraft.core.task import Task
from tsgraft.data.scaling import Scaler
from tsgraft.data.table import Table
from tsgraft.data.windows import Panel, Windows

_CYCLES = 6  # of a season, and years, that are looked back on
_MOST_LABELS = 64
_MOST_NAMED_SERIES = 32
_MOST_JOINT_TARGETS = 8
_MOST_COVARIATES = 32
_LIMIT = 30
Offsets = np.ndarray | int


@dataclass(frozen=True)
class Inputs:
    """One row for each window and target. A forecast in its units is `level + scale · output`."""

    window: Tensor  # [row, feature]
    steps: Tensor  # [row, time, feature]
    level: Tensor  # [row, 1]
    scale: Tensor
    weight: Tensor  # turns a loss in units of `scale` into one in units of the series' seasonal error


class _Past:
    """Series [row, time] up to the cutoff. Offsets count from the first step ahead, so −1 is the last row."""

    def __init__(self, values: Tensor) -> None:
        self.values = nn.functional.pad(values, (1, 0), value=torch.nan)
        self.sums, self.counts = self.values.nan_to_num().cumsum(1), (~self.values.isnan()).cumsum(1)

    def _read(self, series: Tensor, offsets: Offsets) -> Tensor:
        places = np.maximum(np.asarray(offsets) + series.shape[1], 0)
        flat = torch.from_numpy(places.reshape(1, -1)).to(series.device)
        return series.gather(1, flat.expand(len(series), -1)).view(len(series), *places.shape)

    def at(self, offsets: Offsets) -> Tensor:
        return self._read(self.values, offsets)

    def mean(self, end: Offsets, rows: Offsets) -> Tensor:
        """Of the rows before the offset `end`."""
        ends = np.stack(np.broadcast_arrays(end - 1, end - 1 - rows))
        sums, counts = (self._read(running, ends) for running in (self.sums, self.counts))
        return (sums[:, 0] - sums[:, 1]) / (counts[:, 0] - counts[:, 1])


class RegressorInputs(nn.Module):
    labels: Tensor  # hashes of the commonest static values, and of the series themselves where they are few
    numbers: Tensor  # the mean and deviation of each static column, where it holds numbers

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, schema = task, task.schema
        step = step_of(schema.freq) if schema.freq else None
        dated = step is not None and "months" not in step.unit and step.duration < YEAR / 50
        self.year = YEAR / step.duration if step and dated else math.inf
        if step and step.unit == "open days":
            self.year *= schema.seasons[0] / 7
        self.short_seasons = [season for season in schema.seasons if season < 0.9 * self.year]
        self.seasons = [round(season) for season in self.short_seasons or schema.seasons] or [1]
        far = (
            task.history > task.context and self.short_seasons and dated and self.seasons[-1] * 60 > self.year
        )
        self.years = min(_CYCLES, int(task.length / self.year)) if far else 0
        self.register_buffer("labels", torch.full((_MOST_LABELS,), -1))
        self.register_buffer("numbers", torch.ones(2, len(schema.static)))

    def widths(self) -> tuple[int, int]:
        """How many features a window has, and a step."""
        schema = self.task.schema
        labels = pd.DataFrame(0, [0], ["id", *schema.static])
        table = Table.single(schema, np.zeros((1, self.task.n_channels)), labels=labels)
        panel = Panel(table, Scaler.fit(table, np.array([1])), self.task)
        inputs = self(Windows.at(panel, np.array([0])))
        return inputs.window.shape[-1], inputs.steps.shape[-1]

    def fit(self, table: Table) -> None:
        hashes = self._hashes(table, np.arange(len(table.bounds) - 1))
        named = hashes.shape[0] * hashes.shape[1] in range(2, _MOST_NAMED_SERIES + 1)
        counts = Counter(hashes[..., 1 - named :].ravel().tolist())
        common = [label for label, count in counts.most_common(_MOST_LABELS) if count > 1 or named]
        self.labels.fill_(-1)[: len(common)] = torch.tensor(common)
        numbers = self._static_numbers(table)
        self.numbers.copy_(torch.tensor(np.array([numbers.mean(), numbers.std()])).nan_to_num())

    def _static_numbers(self, table: Table) -> pd.DataFrame:
        static = (
            table.labels[[*self.task.schema.static]] if table.labels is not None else pd.DataFrame(index=[0])
        )
        return static.apply(pd.to_numeric, errors="coerce").astype(float)

    def _hashes(self, table: Table, series: np.ndarray) -> np.ndarray:
        """[series, target, 1 + static column]: of the series with its target, and of each static value."""
        schema, labels = self.task.schema, table.labels
        ids = [table.ids[number] for number in series] if table.ids else [""] * len(series)
        columns = [labels[name].iloc[series].tolist() for name in schema.static if labels is not None]
        texts = [
            [[f"{key}/{target}", *map("{}={}".format, schema.static, values)] for target in schema.targets]
            for key, *values in zip(ids, *columns, strict=True)
        ]
        return np.array([[[zlib.crc32(text.encode()) for text in own] for own in row] for row in texts])

    def forward(self, batch: Windows) -> Inputs:
        task, season = self.task, self.seasons[0]
        values = self._rows(batch.history[..., : task.n_targets])
        centre = values.nanmean(1, keepdim=True).nan_to_num()
        past, lag = _Past(values - centre), season if self.short_seasons or season <= 12 else 1
        level = past.mean(0, season).nan_to_num()[:, None]
        usual = self._rows(batch.seasonal_error).nan_to_num()
        recent = values[:, -max(4 * season, 2 * task.horizon, 12) - lag :]
        recent = (recent[:, lag:] - recent[:, :-lag]).abs().nanmean(1, keepdim=True)
        scale = (0.75 * recent.where(~recent.isnan(), usual) + 0.25 * usual).clamp(min=1e-6)

        def own(x: Tensor) -> Tensor:
            return (x - level.view(-1, *[1] * (x.ndim - 1))) / scale.view(-1, *[1] * (x.ndim - 1))

        lags = own(past.at(-1 - np.arange(min(max(2 * season, 12), 48))))
        means = own(past.mean(0, max(season, 2) * np.array([2, 4, 8, 16, 64])))
        height = (level + centre - self._rows(batch.zero)) / scale
        window = [
            lags,
            means,
            (usual / scale).log(),
            height.asinh() / 2,
            lags.isnan().float().mean(1, keepdim=True),
        ]
        ahead, cycles = np.arange(task.horizon), np.arange(_CYCLES)
        steps = [
            values.new_tensor(x).expand(len(values), -1)
            for x in (2 * ahead / task.horizon - 1, 1 / (1 + ahead))
        ]
        for cycle in self.seasons if season > 1 else ():
            back = ahead - cycle * (ahead // cycle + 1)  # the latest row of each step's phase
            same, levels = (
                own(past.at(back - cycle * cycles[:, None])),
                own(past.mean(-cycle * cycles, season)),
            )
            shape, lasts = same - levels[..., None], own(past.at(-1 - cycle * cycles))
            steps += [same[:, 0], same[:, 1], shape[:, :3].nanmean(1), shape.nanmean(1)]
            steps += [own(past.at(back - 1)), own(past.at((back + 1).clip(max=-1)))]
            window += [lasts[:, 1:2], levels[:, 1:2], (lasts - levels)[:, 1:].nanmean(1, keepdim=True)]
        steps += [part / scale for part in self._other_years(batch)]
        shared_window, shared_steps = self._shared(batch)
        window += [shared_window.repeat_interleave(task.n_targets, 0), self._labelled(batch).to(values)]
        every_step = torch.cat(
            [torch.stack(steps, 1).mT, shared_steps.repeat_interleave(task.n_targets, 0)], -1
        )
        tidy = (x.nan_to_num_(0, 0, 0).clamp_(-_LIMIT, _LIMIT) for x in (torch.cat(window, 1), every_step))
        weight = (scale / usual).nan_to_num(0, 0).clamp(max=3)
        return Inputs(next(tidy), next(tidy), level + centre, scale, weight)

    def _rows(self, values: Tensor) -> Tensor:
        """[batch, time, channel] to [batch × channel, time]."""
        return values.mT.flatten(0, 1)

    def _shared(self, batch: Windows) -> tuple[Tensor, Tensor]:
        """What all targets of a window see: covariates, each other where they are few, and the calendar."""
        task, season, horizon = self.task, self.seasons[0], self.task.horizon
        known, ahead = min(len(task.schema.known), _MOST_COVARIATES), np.arange(horizon)
        joint = task.n_targets if 1 < task.n_targets <= _MOST_JOINT_TARGETS else 0
        recent = batch.history[:, -max(4 * season, self.seasons[-1]) :]
        targets, recent = (
            recent[..., :joint],
            recent[..., task.n_targets :][..., -2 * _MOST_COVARIATES :].clamp(-6, 6),
        )
        others = _Past(self._rows(torch.cat([targets, recent], -1)))
        means = others.mean(0, np.array([1, max(season // 6, 2), season, 4 * season])).unflatten(
            0, (len(batch), -1)
        )
        # A target's level may drift far from all that training saw, so only its moves count.
        means[:, :joint] -= means[:, :joint, -1:].clone()
        window = means.flatten(1)
        steps = []
        if known:
            path = torch.cat([recent[..., -known:], batch.known[..., -known:].clamp(-6, 6)], 1)
            path = path.where(~path.isnan(), recent[..., -known:].nanmean(1, keepdim=True))
            whole, step = _Past(self._rows(path)), ahead - horizon
            parts = [whole.at(step), whole.mean(step, max(season // 6, 1)), whole.mean(step, season)]
            parts += [parts[0] - whole.at(step - cycle * (ahead // cycle + 1)) for cycle in self.seasons]
            steps.append(torch.stack(parts, -1).unflatten(0, (len(batch), known)).transpose(1, 2).flatten(2))
        periods = [cycle / k for cycle in self.short_seasons if self.year < math.inf for k in (1, 2, 3)]
        periods += [self.year, self.year / 2] * (task.length > 1.9 * self.year)
        angle = torch.from_numpy((batch.ticks[:, None] + 1 + ahead)[..., None] / periods % 1 * 2 * np.pi)
        return window, torch.cat([*steps, angle.sin().to(window), angle.cos().to(window)], -1)

    def _other_years(self, batch: Windows) -> list[Tensor]:
        """[row, time] each: how these days departed from their weeks before, by date and by weekday, and how the
        level moved. That is all the model knows of holidays."""
        if not self.years:
            return []
        week, season, horizon = self.seasons[-1], self.seasons[0], self.task.horizon
        reach, found = 3 * week, []
        for unit in (max(1, round(self.year / 365.25)), week):
            years = []
            for year in range(1, self.years + 1):
                back = unit * round(self.year * year / unit)
                rows = self._rows(
                    batch.earlier(1 - back - reach, reach + horizon)[..., : self.task.n_targets]
                )
                before = torch.stack([rows[:, reach - k * week :][:, :horizon] for k in (1, 2, 3)])
                then, end = _Past(rows), np.arange(horizon) - horizon
                moved = (
                    then.mean((end + season // 2 + 1).clip(max=0), season)
                    - then.mean(-horizon, season)[:, None]
                )
                years.append(torch.stack([rows[:, reach:] - before.nanmedian(0).values, moved]))
            departure, moved = torch.stack(years).nanmean(0)
            found += [departure, years[0][0]]
        return [*found, moved]

    def _labelled(self, batch: Windows) -> Tensor:
        table = batch.panel.table
        series, places = np.unique(batch.series, return_inverse=True)
        if self.labels[0] < 0 and not self.task.schema.static:
            return torch.zeros(len(batch) * self.task.n_targets, _MOST_LABELS)
        matches = (torch.from_numpy(self._hashes(table, series))[..., None] == self.labels.cpu()).any(2)
        if self.task.schema.static:
            mean, deviation = self.numbers.cpu()
            numbers = (torch.tensor(self._static_numbers(table).to_numpy()[series]) - mean) / deviation
            matches = torch.cat([matches, numbers[:, None].expand(-1, matches.shape[1], -1)], -1)
        return matches[places].flatten(0, 1)

"""What each covariate does, measured by forecasting a few test windows again with that covariate changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from tsgraft.data.scaling import Scaler
from tsgraft.data.windows import Panel, Windows
from tsgraft.pipeline.tables import in_raw_units
from tsgraft.training.model import Model

_MOST_WINDOWS, _MOST_COVARIATES, _MOST_VALUES, _MOST_TARGETS = 24, 16, 4, 3
_COPIED_VALUES = 2**22
_LEAST_ROOM, _MOST_ROOM = 96, 768  # windows that may be forecast, where the model's own budget allows it
_LOW_AND_HIGH = (0.1, 0.9)


@dataclass(frozen=True)
class Effect:
    covariate: str
    role: str  # known, past or static
    before: Any  # text, or the windows' mean number
    after: Any
    target: str
    change: float  # of the mean forecast, for an average step and series, in the target's units
    share: float  # of the forecast before; NaN where that is not always positive
    size: float  # the change, in the series' standard deviations
    agreeing: int  # windows that moved in that direction
    windows: int


@dataclass
class Effects:
    found: list[Effect] = field(default_factory=list)
    lacking: dict[str, list[str]] = field(default_factory=dict)  # the covariates without one, by the reason


@torch.no_grad()
def covariate_effects(model: Model, windows: Windows) -> Effects:
    """It forecasts about a third as many windows as the backtest that ends a fit, and on this rank alone."""
    schema, effects, passes = model.task.schema, Effects(), 0
    roles = {name: role for role in ("known", "past", "static") for name in getattr(schema, role)}
    if not roles:
        return effects
    room = int(np.clip(len(windows), _LEAST_ROOM, _MOST_ROOM))
    room = len(model.affordable(windows[np.linspace(0, len(windows) - 1, room).astype(int)]))
    measured: list[str] = []
    for name, role in roles.items():
        if role not in model.covariates():
            future = " the future of" * (role == "known" and "past" in model.covariates())
            effects.lacking.setdefault(f"This model does not use{future}", []).append(name)
        elif passes >= max(4, room) or len(measured) == _MOST_COVARIATES:
            effects.lacking.setdefault("Not measured, to save time", []).append(name)
        else:
            measured.append(name)
            passes += max(2, len(_common_values(windows.panel, name)))
    if measured:
        copies = _Copies(_sample(windows, int(np.clip(room // (3 * passes), 1, _MOST_WINDOWS))))
        for name in measured:
            found = [*copies.effects(model, name, roles[name])]
            effects.found += found
            if not found:
                effects.lacking.setdefault("Without a second value in the rows tried", []).append(name)
    return effects


def _sample(windows: Windows, count: int) -> Windows:
    """Different ids where there are enough, and else different times."""
    task, latest = windows.panel.task, windows[windows.ticks == windows.ticks.max()]
    count = min(count, max(1, _COPIED_VALUES // (2 * task.history * task.n_channels)))
    return (latest if len(latest) >= count else windows).thinned(count)


def _common_values(panel: Panel, name: str) -> list[Any]:
    """Of a covariate of text, the commonest first: codes, or a static column's own values. Amounts have none."""
    table = panel.table
    if name in table.schema.categories:
        values = pd.Series(table.values[:, table.schema.channels.index(name)])
        values = values[values >= 0]
    elif table.labels is not None and name in table.schema.static:
        values = table.labels[name].astype(object)
        if table.labels[name].dtype.kind in "iuf" and values.nunique() > _MOST_VALUES:
            return []
    else:
        return []
    return values.value_counts().index[:_MOST_VALUES].tolist()


class _Copies:
    """Each window with its past and its horizon as a series of its own, so that a change reaches no other."""

    def __init__(self, windows: Windows) -> None:
        self.source, self.series = windows.panel, windows.series
        table, task, scaler = self.source.table, self.source.task, self.source.scaler
        starts = np.maximum(table.bounds[self.series], windows.cutoffs + 1 - 2 * task.history)
        ends = windows.cutoffs + 1 + task.horizon
        rows = np.concatenate([*map(np.arange, starts, ends)])
        self.table = replace(
            table,
            values=table.values[rows],
            ticks=table.ticks[rows],
            bounds=np.append(0, np.cumsum(ends - starts)),
            ids=tuple(table.ids[number] if table.ids else "" for number in self.series),
            labels=None if table.labels is None else table.labels.iloc[self.series].reset_index(drop=True),
            ahead=None,
            empty_rows=None,
        )
        arrays = {name: x if name == "effects" else x[self.series] for name, x in scaler.arrays().items()}
        self.scaler = Scaler(tuple(scaler.keys[number] for number in self.series), **arrays)
        self.cutoffs = self.table.bounds[1:] - 1 - task.horizon

    def effects(self, model: Model, name: str, role: str) -> Iterator[Effect]:
        common, schema = _common_values(self.source, name), self.table.schema
        settings = [np.full(len(self.series), value, object) for value in common] or self._low_and_high(name)
        if len(settings) < 2 or not (moved := pd.notna(settings[0]) & (settings[0] != settings[1])).any():
            return

        def shown(setting: np.ndarray) -> Any:
            if name in schema.categories:
                return schema.categories[name][int(setting[0])]
            return str(setting[0]) if common else float(setting[moved].mean())

        before = self._forecast(model, name, role, settings[0])[moved]
        for setting in settings[1:]:
            change = self._forecast(model, name, role, setting)[moved] - before
            sizes = (change / self.scaler.scale[moved, : len(schema.targets)]).mean(0)
            for target in np.argsort(-np.abs(sizes), kind="stable")[:_MOST_TARGETS]:
                own, level = change[:, target], before[:, target]
                yield Effect(
                    name,
                    role,
                    shown(settings[0]),
                    shown(setting),
                    schema.targets[target],
                    change=float(own.mean()),
                    share=float(own.sum() / level.sum()) if level.min() >= 0 < level.sum() else np.nan,
                    size=float(sizes[target]),
                    agreeing=int((own * own.mean() > 0).sum()),
                    windows=len(own),
                )

    def _low_and_high(self, name: str) -> list[np.ndarray]:
        """For each window, among its own rows. A value that seldom moves, as a holiday's, goes to its extremes."""
        table, labels = self.table, self.source.table.labels
        if labels is not None and name in table.schema.static:
            parts = [labels[name]] * len(self.series)
        else:
            column = table.values[:, table.schema.channels.index(name)]
            parts = [*map(pd.Series, np.split(column, table.bounds[1:-1]))]
        ends = np.array([part.quantile([*_LOW_AND_HIGH, 0, 1], "nearest") for part in parts], float).T
        return [*np.where(ends[0] < ends[1], ends[:2], ends[2:])]

    def _forecast(self, model: Model, name: str, role: str, setting: np.ndarray) -> np.ndarray:
        """[window, target]: the mean over the horizon. A past covariate is set for as many rows before it."""
        table, task = self.table, self.source.task
        if table.labels is not None and role == "static":
            table = replace(table, labels=table.labels.assign(**{name: setting}))
        else:
            rows = self.cutoffs[:, None] + 1 + np.arange(task.horizon) - task.horizon * (role == "past")
            table = replace(table, values=table.values.copy())
            rows = np.maximum(rows, table.bounds[:-1, None])
            table.values[rows, table.schema.channels.index(name)] = setting[:, None]
        panel = Panel(table, self.scaler, task, model.input_dtype)
        panel.to(self.source.padded.device)
        means = [
            in_raw_units(batch, model(batch).mean.maximum(batch.lowest)[..., None])
            for batch in Windows.at(panel, self.cutoffs).batches()
        ]
        return np.concatenate(means).reshape(-1, task.horizon, task.n_targets).mean(1)

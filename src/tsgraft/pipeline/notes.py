"""What a user should be told of a forecast: what was done to their rows, and what the model cannot do."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from tsgraft.core.errors import TsgraftWarning
from tsgraft.data.reading.cells import quoted
from tsgraft.data.windows import Windows
from tsgraft.pipeline.fitted import Fitted

_NAMED = 5


def of_model(fitted: Fitted) -> list[str]:
    model, schema, notes = fitted.model, fitted.model.task.schema, []
    for role in ("past", "known", "static"):
        if (names := getattr(schema, role)) and role not in model.covariates():
            what = (
                "the future of its known"
                if role == "known" and "past" in model.covariates()
                else f"its {role}"
            )
            notes.append(
                f"This model does not use {what} covariates: {quoted(names)}. The default model does."
            )
    if not len(fitted.calibrator.scores) and not len(fitted.errors) and fitted.split.test > fitted.last_tick:
        notes.append("The series are too short to validate, so this forecast and its intervals are untested.")
    return notes


def of_rows(windows: Windows, summed: bool) -> list[str]:
    """`windows` are the last of each series that is forecast."""
    panel, table, task = windows.panel, windows.panel.table, windows.panel.task

    def named(series: Iterable[int]) -> str:
        return (
            "" if table.ids is None else f" Ids: {quoted([table.ids[number] for number in series], _NAMED)}."
        )

    notes, spikes = [], panel.spikes
    ends = table.bounds[table.series[spikes.rows] + 1]
    wild = np.flatnonzero((spikes.confirmed_at == ends) & (ends - spikes.rows <= task.history))
    for row, channel in zip(spikes.rows[wild[:_NAMED]], spikes.channels[wild[:_NAMED]], strict=True):
        when = table.times(table.ticks[[row]])[0]
        notes.append(
            f"{task.schema.channels[channel]!r} is {table.values[row, channel]:.6g} at {when}, "
            f"far from all other rows, so it was taken as missing.{named([table.series[row]])}"
        )
    if len(wild) > _NAMED:
        notes.append(f"So were {len(wild) - _NAMED:,} more such values.")
    lacking = table.lacking_ahead(task.horizon).sum((1, 2)) > 0
    if len(over := np.setdiff1d(np.arange(len(lacking)), windows.series)):
        notes.append(
            f"Series that ended long ago and have no future covariates are not forecast.{named(over)}"
        )
    if len(without := windows.series[lacking[windows.series]]):
        notes.append(f"Some series lack future covariates, and were forecast without them.{named(without)}")
    if summed and len(early := windows.series[windows.ticks < table.ticks.max()]):
        notes.append(
            f"Series that end before the rest count in a total only as far as their forecasts reach.{named(early)}"
        )
    # With known covariates, a horizon of empty rows is how their future is given.
    spare = task.horizon * bool(task.schema.known)
    if table.empty_rows is not None and len(late := np.flatnonzero(table.empty_rows > spare)):
        start = table.times(table.ticks[table.bounds[late[:1] + 1] - 1] + 1)[0]
        notes.append(
            f"The last {table.empty_rows[late[0]]:,} rows have no target, so the forecast starts before the "
            f"data ends, at {start}.{named(late)}"
        )
    return notes


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, TsgraftWarning, stacklevel=4)


@contextmanager
def collected() -> Iterator[list[str]]:
    """The notes that are warned of inside, for a command to print."""
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", TsgraftWarning)
        show = warnings.showwarning
        warnings.showwarning = lambda message, category, *rest, **more: (
            notes.append(str(message))
            if category is TsgraftWarning
            else show(message, category, *rest, **more)
        )
        yield notes

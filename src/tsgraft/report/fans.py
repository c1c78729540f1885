"""Forecast fans, in the user's units and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tsgraft.core.errors import require
from tsgraft.data.reading.cells import quoted
from tsgraft.data.reading.options import listed
from tsgraft.data.table import Table
from tsgraft.pipeline.totals import Totals
from tsgraft.report.style import GREEN, GREY, INK, ORANGE, add_legend, panels, shortened, spread, styled

MOST_FANS = 6
_MOST_CHOSEN = 48
_LOWER_LEVELS = (0.05, 0.1, 0.2)
_SHADES = (0.14, 0.27, 0.42)
_LEAST_HISTORY, _MOST_HISTORY = 48, 600


@dataclass(frozen=True)
class Fan:
    """One channel of one series, forecast from one row of a table."""

    table: Table
    cutoff: int
    channel: int
    rows: pd.DataFrame  # its steps in a forecast table
    remark: str = ""

    @property
    def series(self) -> int:
        return int(np.searchsorted(self.table.bounds, self.cutoff, side="right")) - 1

    @property
    def title(self) -> str:
        ids, name = self.table.ids, self.table.schema.targets[self.channel]
        title = (
            shortened(name, 38)
            if ids is None
            else f"{shortened(ids[self.series], 19)} · {shortened(name, 19)}"
        )
        return f"{title} ({self.remark})" if self.remark else title


def paired(count: int, channels: Sequence[int], most: int = MOST_FANS) -> list[tuple[int, int]]:
    """A few pairs of one of `count` forecasts and a channel, which show as many of both as fit."""
    fans = min(most, count * len(channels))
    forecasts, channels = spread(range(count), fans), spread(channels, fans)
    return [(forecasts[fan * len(forecasts) // fans], channels[fan % len(channels)]) for fan in range(fans)]


def fan_ahead(table: Table, forecast: pd.DataFrame, series: int, channel: int, remark: str = "") -> Fan:
    """A fan from the table that `predict` returns."""
    mine = forecast["channel"] == table.schema.targets[channel]
    if table.ids is not None:
        mine &= forecast["id"] == table.id_labels[series]
    return Fan(table, int(table.bounds[series + 1]) - 1, channel, forecast[mine], remark)


def total_fans(table: Table, forecast: pd.DataFrame) -> list[Fan]:
    """Of all ids together, from the table that `predict(by=[])` returns."""
    total = Totals(table, [], None).history()
    channels = range(min(len(total.schema.targets), MOST_FANS))
    return [fan_ahead(total, forecast, 0, channel, "total") for channel in channels]


def chosen_fans(table: Table, forecast: pd.DataFrame, channels: Any = None, ids: Any = None) -> list[Fan]:
    """A fan for every named channel and id. What is not named is sampled."""
    picked = _positions("channel", channels, table.schema.targets), _positions("id", ids, table.ids or ())
    targets = picked[0] or range(len(table.schema.targets))
    series = picked[1] or range(len(table.bounds) - 1)
    pairs = paired(len(series), targets, max(MOST_FANS, max(1, len(picked[0])) * max(1, len(picked[1]))))
    require(
        len(pairs) <= _MOST_CHOSEN, f"That makes {len(pairs)} panels. Name at most {_MOST_CHOSEN} at a time."
    )
    return [fan_ahead(table, forecast, series[which], channel) for which, channel in pairs]


def _positions(kind: str, wanted: Any, known: Sequence[Any]) -> list[int]:
    names = [str(name) for name in known]
    for name in (wanted := listed(wanted)):
        require(
            str(name) in names,
            f"There is no {kind} {name!r} to plot. The forecast has {quoted(names) or 'none'}.",
        )
    return [names.index(str(name)) for name in wanted]


@styled
def fan_figure(fans: Sequence[Fan]) -> Figure:
    figure, axes = panels(len(fans), min(2, len(fans)), height=2.15 if len(fans) > 2 else 3.0)
    entries: dict[str, Artist] = {}
    for panel, fan in zip(axes, fans, strict=True):
        entries |= _draw(panel, fan)
    add_legend(figure, entries)
    return figure


def _draw(axes: Axes, fan: Fan) -> dict[str, Artist]:
    table, rows, horizon = fan.table, fan.rows, len(fan.rows)
    first = max(
        table.bounds[fan.series], fan.cutoff + 1 - np.clip(3 * horizon, _LEAST_HISTORY, _MOST_HISTORY)
    )
    history = table.values[first : fan.cutoff + 1, fan.channel]
    times = _time_axis(axes, table.times(table.ticks[first] + np.arange(len(history) + horizon)))
    past, ahead = times[: len(history)], times[len(history) :]

    entries: dict[str, Artist] = {"history": _line(axes, past, history, INK, 1.0)}
    entries["forecast"] = _line(axes, ahead, rows["mean"].to_numpy(), GREEN, 1.7)
    if "actual" in rows:
        entries["what happened"] = _line(axes, ahead, rows["actual"].to_numpy(), ORANGE, 1.1)
    # A single step has no length to shade, so its bands get the width of a step.
    span = ahead if horizon > 1 else ahead + (ahead - past[-1]) * np.array([-0.45, 0.45])
    for (label, low, high), shade in zip(_bands(rows), _SHADES, strict=False):
        colour = 1 - shade * (1 - np.array(to_rgb(GREEN)))
        entries[label] = axes.fill_between(span, low, high, facecolor=tuple(colour), linewidth=0)
    axes.axvline(past[-1], color=GREY, linewidth=0.7, linestyle=(0, (2, 3)))
    axes.margins(x=0.012)
    axes.grid(axis="y")
    axes.set_title(fan.title)
    return entries


def _time_axis(axes: Axes, times: pd.Index) -> np.ndarray:
    if not isinstance(times, pd.DatetimeIndex):
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=times.dtype.kind == "i"))
        return times.to_numpy(float)
    locator = dates.AutoDateLocator(times.tz, minticks=3, maxticks=7)
    # For ticks that are years, months, days, hours, minutes or seconds apart.
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"], ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    offsets = ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        dates.ConciseDateFormatter(locator, times.tz, formats[0], offsets, formats[1])
    )
    return dates.date2num((times if times.tz is None else times.tz_convert(None)).to_numpy())


def _line(axes: Axes, times: np.ndarray, values: np.ndarray, colour: str, width: float) -> Artist:
    """A value with no neighbour makes no line, so it gets a dot."""
    seen = np.pad(np.isfinite(values), 1)
    alone = seen[1:-1] & ~seen[:-2] & ~seen[2:]
    dots: dict[str, Any] = (
        {"marker": "o", "markersize": 2.6 * width, "markevery": alone} if alone.any() else {}
    )
    return axes.plot(times, values, color=colour, linewidth=width, **dots)[0]


def _bands(rows: pd.DataFrame) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The usual intervals among the table's quantiles, widest first; or else its outermost two."""
    levels = [name for name in rows if name[0].isdigit()]
    pairs = [(f"{1 - 2 * low:.0%} interval", f"{low:g}", f"{1 - low:g}") for low in _LOWER_LEVELS]
    pairs = [pair for pair in pairs if {*pair[1:]} <= {*levels}]
    pairs = pairs or [(f"quantiles {levels[0]} to {levels[-1]}", levels[0], levels[-1])]
    bands = [(label, rows[low].to_numpy(), rows[high].to_numpy()) for label, low, high in pairs]
    return [band for band in bands if (band[1] < band[2]).any()]

"""The steps from a file or frame to a table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.clock import seasons_of, step_of
from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, as_text, from_frame, quoted
from tsgraft.data.reading.files import from_file
from tsgraft.data.reading.moments import read_moments
from tsgraft.data.reading.numbers import read_numbers
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.roles import Roles
from tsgraft.data.reading.stacking import stack
from tsgraft.data.reading.time_column import is_counter
from tsgraft.data.reading.timeline import Timeline
from tsgraft.data.table import Table

_REMEMBERED = ("date_format", "duplicates", "missing", "max_gap")


def read_table(source: Any, options: ReadOptions | None = None, schema: Schema | None = None) -> Table:
    """Read a path or a frame. With `schema`, read it as a saved model expects it."""
    options = options or ReadOptions()
    if schema is not None:
        unset = [key for key in _REMEMBERED if getattr(options, key) in (None, ())]
        options = replace(options, **{key: getattr(schema, key) for key in unset})
    if isinstance(source, str | os.PathLike):
        cells = from_file(Path(source).expanduser(), options)
    else:
        cells = from_frame(source)
    if options.skip_rows is not None:
        cells.drop(np.isin(cells.rows, listed(options.skip_rows)))
    if not len(cells.rows) or not cells.columns:
        raise TsgraftError("The data has no rows.")

    roles = Roles.chosen(cells, options) if schema is None else Roles.expected(cells, options, schema)
    channels, mark = _read_channels(cells, roles, options, schema)
    values = np.stack(list(channels.values()), axis=1)
    if roles.time or roles.ids:
        blank = np.isnan(values).all(axis=1)
        if blank.any():
            blank &= as_text(cells.columns[(roles.time or roles.ids)[0]]).isna()
            cells.drop(blank)
            values = values[~blank]
    series, ids = _read_ids(cells, roles.ids)
    ticks, grid = _read_ticks(cells, roles.time, series, options, schema)
    remembered = {key: getattr(options, key) for key in _REMEMBERED}
    if schema is None:
        count = len(channels) - len(roles.past) - len(roles.known)
        schema = Schema(
            tuple(channels)[:count],
            tuple(roles.past),
            tuple(roles.known),
            time_column=next(iter(roles.time), None),
            id_column=next(iter(roles.ids), None),
            time_parts=tuple(roles.time[1:]),
            id_parts=tuple(roles.ids[1:]),
            decimal=mark,
            **grid,
            **remembered,
        )
    reading = replace(schema, time_column=next(iter(roles.time), None), **remembered)
    return replace(stack(cells, reading, values, ticks, series, ids), schema=schema)


def _read_channels(
    cells: Cells, roles: Roles, options: ReadOptions, saved: Schema | None
) -> tuple[dict[str, np.ndarray], str | None]:
    """The targets, then the past and the known covariates; and the decimal mark."""
    named, covariates = set(roles.named), roles.past + roles.known
    others = [name for name in cells.columns if name not in named]
    candidates = roles.targets or [
        name for name in others if name not in cells.labels and not is_counter(cells, name, [])
    ]
    channels, mark = read_numbers(
        cells, candidates + covariates, named, options, saved.decimal if saved else None
    )
    empty = [name for name, values in channels.items() if np.isnan(values).all()]
    if saved is not None:
        if set(roles.targets) <= set(empty):
            raise TsgraftError(f"No target has a value: {quoted(roles.targets)} are all empty.")
        if empty:
            cells.notes.append(f"Columns that have no value in this data: {quoted(empty)}.")
        return channels, mark
    for name in empty:
        if name in named:
            raise TsgraftError(
                f"The column {name!r} is empty. Leave it out of data.targets and the covariates, "
                "or fill it in."
            )
        del channels[name]
    unfit = [name for name in others if name not in channels and name not in empty and not roles.targets]
    for reason, names in ("they are empty", empty), ("they hold text or labels", unfit):
        if names:
            cells.notes.append(f"Columns left out because {reason}: {quoted(names)}.")
    if len(channels) == len(covariates):
        raise TsgraftError(
            f"No column of numbers is left to forecast among {quoted(list(cells.columns))}. "
            + "".join(f"{note} " for note in cells.notes)
            + "Check data.targets, data.separator and data.header_row."
        )
    return channels, mark


def _read_ids(cells: Cells, names: list[str]) -> tuple[np.ndarray, list[str] | None]:
    """Each row's series, numbered in the order of the ids as text."""
    series, ids = np.zeros(len(cells.rows), np.int64), None
    for name in names:
        at, distinct = pd.factorize(cells.columns[name], use_na_sentinel=False)
        text = as_text(distinct)
        if text.hasnans:
            position = text.isna()[at].argmax()
            raise TsgraftError(
                f"{cells.quote(name, position)}, the id. Fill it in, or leave the row out with "
                f"data.skip_rows=[{cells.rows[position]}]."
            )
        series, pairs = pd.factorize(series * len(text) + at)
        part = text.str.normalize("NFC")[pairs % len(text)]
        ids = part if ids is None else ids[pairs // len(text)] + " / " + part
    if ids is None:
        return series, None
    rank, ids = pd.factorize(ids, sort=True)
    if len(alike := ids[ids.str.lower().duplicated(keep=False)]):
        cells.notes.append(f"Ids that differ only in case, and are separate series: {quoted(list(alike))}.")
    return rank[series], list(ids)


def _read_ticks(
    cells: Cells, names: list[str], series: np.ndarray, options: ReadOptions, saved: Schema | None
) -> tuple[np.ndarray, dict[str, Any]]:
    grid: dict[str, Any] = {}
    if not names:
        ticks = (
            pd.Series(series).groupby(series).cumcount().to_numpy()
            if series.any()
            else np.arange(len(series))
        )
        if saved is None:
            cells.notes.append("There is no time column, so the rows are taken in order, one step each.")
    else:
        timeline = Timeline(cells, names[0], read_moments(cells, names, options, saved), series, options)
        if saved is None:
            ticks, grid = timeline.find()
        else:
            ticks = timeline.place(saved)
    if freq := grid.get("freq"):
        grid["seasons"] = seasons_of(freq, int(np.ptp(ticks)) + 1, grid["open_days"])
    elif options.freq and saved is None:
        cells.notes.append(f"data.freq={options.freq} was not used, because the data has no dates.")
    elif (
        options.freq
        and saved
        and saved.freq
        and step_of(options.freq).duration != step_of(saved.freq).duration
    ):
        raise TsgraftError(
            f"The model was trained on the frequency {saved.freq}, not data.freq={options.freq}."
        )
    return ticks, grid

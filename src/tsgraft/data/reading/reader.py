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
from tsgraft.data.reading.categories import holds_categories, read_categories
from tsgraft.data.reading.cells import Cells, as_text, from_frame, quoted
from tsgraft.data.reading.files import from_file
from tsgraft.data.reading.labels import read_ids, read_labels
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
    covariates = roles.past + roles.known
    if schema is None:
        text = [name for name in covariates if holds_categories(cells, name, options)]
    else:
        text = cells.find(schema.categories, "The model needs")
    channels, mark = _read_channels(cells, roles, text, options, schema)
    values = np.stack(list(channels.values()), axis=1)
    if roles.time or roles.ids:
        blank = np.isnan(values).all(axis=1)
        if blank.any():
            blank &= as_text(cells.columns[(roles.time or roles.ids)[0]]).isna()
            cells.drop(blank)
            values = values[~blank]
    series, ids = read_ids(cells, roles.ids)
    ticks, grid = _read_ticks(cells, roles.time, series, options, schema)

    count, categories = len(channels) - len(covariates), {}
    for name, seen in zip(text, schema.categories.values() if schema else [None] * len(text), strict=True):
        used = ~np.isnan(values[:, :count]).all(axis=1) | (name in roles.known)
        codes, categories[name] = read_categories(cells, name, ticks, used, options, seen)
        values[:, count + covariates.index(name)] = codes
    labels = None
    if ids is not None:
        as_given = [cells.match(name) for name in schema.text_labels] if schema else []
        labels = read_labels(cells, roles.ids, roles.static, series, options, as_given)
        if len(roles.ids) == 1 and labels[roles.ids[0]].dtype.kind in "iu":
            ids = labels[roles.ids[0]].tolist()

    remembered = {key: getattr(options, key) for key in _REMEMBERED}
    reading: dict[str, Any] = {
        "targets": tuple(channels)[:count],
        "past": tuple(roles.past),
        "known": tuple(roles.known),
        "time_column": next(iter(roles.time), None),
        "categories": categories,
    } | remembered
    if schema is None:
        schema = Schema(
            id_column=next(iter(roles.ids), None),
            static=tuple(roles.static),
            time_parts=tuple(roles.time[1:]),
            id_parts=tuple(roles.ids[1:]),
            text_labels=() if labels is None else tuple(labels.select_dtypes(exclude=["number", "bool"])),
            decimal=mark,
            **grid,
            **reading,
        )
    elif labels is not None:
        names = [schema.id_column, *schema.id_parts]
        renamed = dict(zip(roles.ids, names, strict=False)) | dict(
            zip(roles.static, schema.static, strict=True)
        )
        labels = labels.rename(columns=renamed)
    return replace(
        stack(cells, replace(schema, **reading), values, ticks, series, ids, labels), schema=schema
    )


def _read_channels(
    cells: Cells, roles: Roles, text: list[str], options: ReadOptions, saved: Schema | None
) -> tuple[dict[str, np.ndarray], str | None]:
    """The targets, then the past and the known covariates, with NaN for those of `text`; and the decimal mark."""
    named, covariates = set(roles.named), roles.past + roles.known
    others = [name for name in cells.columns if name not in named]
    candidates = roles.targets or [
        name for name in others if name not in cells.labels and not is_counter(cells, name, [])
    ]
    numeric = [name for name in candidates + covariates if name not in text]
    channels, mark = read_numbers(cells, numeric, named, options, saved.decimal if saved else None)
    empty = [name for name, values in channels.items() if np.isnan(values).all()]
    for name in covariates:
        channels[name] = np.full(len(cells.rows), np.nan) if name in text else channels.pop(name)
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

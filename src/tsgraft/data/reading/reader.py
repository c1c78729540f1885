"""The steps from a file or frame to a table."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.across import with_times_down
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.channels import Channels
from tsgraft.data.reading.files import opened
from tsgraft.data.reading.labels import columns_holding, read_ids, read_labels
from tsgraft.data.reading.moments import Moments, read_moments
from tsgraft.data.reading.options import FILE_OPTIONS, ReadOptions, listed
from tsgraft.data.reading.roles import Roles
from tsgraft.data.reading.stacking import stack
from tsgraft.data.reading.timeline import Timeline
from tsgraft.data.table import Table


def read_table(
    source: Any, options: ReadOptions | None = None, schema: Schema | None = None, ids: Collection[str] = ()
) -> Table:
    """Read a path or a frame. With `schema`, read it as a saved model expects it.

    Where the options name no id column, `ids` that it holds find it.
    """
    given = options or ReadOptions()
    options = given.completed_by(schema) if schema else given
    try:
        cells = opened(source, options)
        if ids and options.id_column is None:
            options = replace(options, id_column=columns_holding(cells, ids, listed(options.targets)))
        return _table(cells, options, schema)
    except TsgraftError as error:
        kept = [name for name in FILE_OPTIONS if getattr(given, name) != getattr(options, name)]
        if not (isinstance(source, os.PathLike | str) and kept):
            raise
        settings = " ".join(f"data.{name}={getattr(options, name)!r}".replace("'", "") for name in kept)
        raise TsgraftError(f"{error} The file was read as in the fit, with {settings}.") from error
    except MemoryError:
        raise TsgraftError("The data does not fit in memory. Bring fewer rows or columns.") from None


def _table(cells: Cells, options: ReadOptions, schema: Schema | None) -> Table:
    skipped = _skip_rows(cells, options, schema)
    cells, options = with_times_down(cells, options, schema)
    roles = Roles.chosen(cells, options) if schema is None else Roles.expected(cells, options, schema)
    channels = Channels(cells, roles, options, schema)
    series, ids = read_ids(cells, roles.ids)
    moments = read_moments(cells, roles.time, options, schema) if roles.time else None
    if moments is not None:
        channels.drop_restated_times(moments.wall)
    ticks, grid = _read_ticks(cells, roles.time, moments, series, options, schema)
    values = channels.values(ticks)
    labels = None
    if ids is not None:
        labels = read_labels(cells, roles, series, options, schema)
        if len(roles.ids) == 1 and labels.dtypes.iloc[0].kind in "iu":
            ids = labels.iloc[:, 0].tolist()

    # Under this data's own names, which may differ in case from those that a model saved.
    found: dict[str, Any] = options.remembered | {
        "targets": tuple(channels.targets),
        "past": tuple(roles.past),
        "known": tuple(roles.known),
        "time_column": next(iter(roles.time), None),
        "categories": channels.categories,
    }
    schema = schema or Schema(
        id_column=next(iter(roles.ids), None),
        static=tuple(roles.static),
        time_parts=tuple(roles.time[1:]),
        id_parts=tuple(roles.ids[1:]),
        text_labels=() if labels is None else tuple(labels.select_dtypes(exclude=["number", "bool"])),
        decimal=channels.decimal,
        found_codes=tuple(channels.found_codes),
        skipped=skipped,
        **grid,
        **found,
    )
    return replace(stack(cells, replace(schema, **found), values, ticks, series, ids, labels), schema=schema)


def _skip_rows(cells: Cells, options: ReadOptions, saved: Schema | None) -> tuple[tuple[int, int], ...]:
    """A row that the fit left out is left out of a later file only if it still holds the same cells."""
    skipped = tuple((int(row), cells.checksum(row)) for row in listed(options.skip_rows))
    if saved is not None and options.skip_rows is None:
        skipped = tuple((row, checksum) for row, checksum in saved.skipped if cells.checksum(row) == checksum)
    rows = {row for row, _ in skipped}
    if faulty := cells.faults.keys() - rows:
        raise TsgraftError(cells.faults[min(faulty)])
    if rows:
        cells.drop(np.isin(cells.rows, list(rows)))
    if not len(cells.rows) or not cells.columns:
        raise TsgraftError("The data has no rows.")
    return skipped


def _read_ticks(
    cells: Cells,
    names: list[str],
    moments: Moments | None,
    series: np.ndarray,
    options: ReadOptions,
    saved: Schema | None,
) -> tuple[np.ndarray, dict[str, Any]]:
    grid: dict[str, Any] = {}
    if moments is None:
        ticks = pd.Series(series).groupby(series).cumcount().to_numpy()
    elif saved is None:
        ticks, grid = Timeline(cells, names[0], moments, series, options).find()
    else:
        ticks = Timeline(cells, names[0], moments, series, options).place(saved)
    if moments is None and saved is None:
        cells.notes.append("There is no time column, so the rows are taken in order, one step each.")
    if options.freq and saved is None and "freq" not in grid:
        cells.notes.append(f"data.freq={options.freq} was not used, because the data has no dates.")
    return ticks, grid

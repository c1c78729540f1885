"""Rows with ticks, laid out as regular series."""

from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, quoted
from tsgraft.data.reading.limits import require_within_limits
from tsgraft.data.reading.repeats import merge_repeats
from tsgraft.data.reading.timeline import sorted_by
from tsgraft.data.table import Table

_EMPTIEST = 100  # periods for each row that was given


def stack(
    cells: Cells,
    schema: Schema,
    values: np.ndarray,
    ticks: np.ndarray,
    series: np.ndarray,
    ids: list[Any] | None,
    labels: pd.DataFrame | None,
) -> Table:
    """Each series runs from its first observed target to its last, with NaN in the periods it lacks."""
    order = sorted_by(series, ticks)
    if (np.diff(order) != 1).any():
        values, ticks, series = values[order], ticks[order], series[order]
    new = np.concatenate([[True], (np.diff(ticks) != 0) | (np.diff(series) != 0)])
    if not new.all():
        values = merge_repeats(values, np.cumsum(new) - 1, order, cells, schema)
        ticks, series = ticks[new], series[new]

    observed = np.flatnonzero(~np.isnan(values[:, : len(schema.targets)]).all(axis=1))
    starts = np.flatnonzero(np.diff(series[observed], prepend=-1))
    kept = series[observed[starts]]
    first, last = ticks[observed[starts]], ticks[observed[np.append(starts[1:], len(observed)) - 1]]
    if ids is not None and labels is not None and len(kept) < len(ids):
        empty = [ids[number] for number in np.setdiff1d(np.arange(len(ids)), kept)]
        cells.notes.append(f"Series left out because no target has a value: {quoted(empty)}.")
        present = np.isin(series, kept)
        values, ticks, series = values[present], ticks[present], np.searchsorted(kept, series[present])
        ids, labels = [ids[number] for number in kept], labels.iloc[kept].reset_index(drop=True)

    bounds = np.concatenate([[0], np.cumsum(last - first + 1)])
    total, inside = int(bounds[-1]), (ticks >= first[series]) & (ticks <= last[series])
    ahead = _ahead(values[:, len(schema.channels) - len(schema.known) :], ticks - last[series] - 1, series)
    if lacking := total - int(inside.sum()):
        _require_dense_enough(total, len(values), schema)
        cells.notes.append(f"Periods that have no row and count as missing: {lacking:,} of {total:,}.")
        regular = np.full((total, values.shape[1]), np.nan)
        regular[(bounds[series] + ticks - first[series])[inside]] = values[inside]
        values = regular
    elif not inside.all():
        values = values[inside]
    all_ticks = np.arange(total) + np.repeat(first - bounds[:-1], np.diff(bounds))
    return Table(
        schema,
        values,
        all_ticks,
        bounds,
        None if ids is None else tuple(ids),
        ahead,
        tuple(cells.notes),
        labels=labels,
        empty_rows=ticks[np.flatnonzero(np.diff(series, append=-1))] - last,
    )


def _ahead(known: np.ndarray, steps: np.ndarray, series: np.ndarray) -> np.ndarray | None:
    later = steps >= 0
    if not known.shape[1] or not later.any():
        return None
    count, longest = int(series[-1]) + 1, int(steps.max()) + 1
    require_within_limits(count * longest, known.shape[1], "The future of the known covariates")
    ahead = np.full((count, longest, known.shape[1]), np.nan)
    ahead[series[later], steps[later]] = known[later]
    return ahead


def _require_dense_enough(periods: int, rows: int, schema: Schema) -> None:
    if schema.max_gap is None and periods > _EMPTIEST * max(rows, 1000):
        raise TsgraftError(
            f"The {rows:,} rows are spread over {periods:,} periods of {schema.freq or schema.step}, nearly all "
            f"empty. Look for a mistyped year in {schema.time_column!r}, choose a coarser data.freq, "
            "or accept the gaps with data.max_gap."
        )
    require_within_limits(periods, len(schema.channels), "With its missing periods, the data")

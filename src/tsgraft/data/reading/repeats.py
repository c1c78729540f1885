"""Rows that share a series and a time."""

from itertools import combinations

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells

_ID_CANDIDATES = 8


def merge_repeats(
    values: np.ndarray, slot: np.ndarray, source: np.ndarray, cells: Cells, schema: Schema
) -> np.ndarray:
    """One row for each `slot`, which numbers the distinct series and times. `source` indexes `cells`."""
    empty = {
        schema.channels.index(name): texts.index("") if "" in texts else np.nan
        for name, texts in schema.categories.items()
    }
    # An empty cell of text yields to a filled one, and codes are never summed or averaged.
    given = pd.DataFrame(values, copy=False).replace({place: {code: np.nan} for place, code in empty.items()})
    values, groups, how = given.to_numpy(), given.groupby(slot), schema.duplicates or "first"
    rows = groups.sum(min_count=1) if how == "sum" else groups.agg(how)
    if empty:
        rows[list(empty)] = groups[list(empty)].agg("last" if how == "last" else "first").fillna(empty)
    merged = rows.to_numpy()
    if schema.duplicates is not None:
        return merged
    clash = (values != merged[slot]) & ~np.isnan(values)
    if not clash.any():
        cells.notes.append(
            f"Rows that repeat another and were merged with it: {len(values) - len(merged):,}."
        )
        return merged
    row, channel = np.argwhere(clash)[0]
    other = int(((slot == slot[row]) & ~np.isnan(values[:, channel])).argmax())
    name, time = schema.channels[channel], str(schema.time_column)
    one, another = (str(cells.columns[name][source[at]]).removesuffix(".0") for at in (other, row))
    raise TsgraftError(
        f"One time has two different values. {cells.quote(time, source[other])}, and so has "
        f"row {cells.rows[source[row]]}, but {name!r} is {one} in one and {another} in the other. "
        + _cure(cells, slot, source, schema)
    )


def _cure(cells: Cells, slot: np.ndarray, source: np.ndarray, schema: Schema) -> str:
    cure = "Correct one, or merge them with data.duplicates=mean, sum, first or last."
    if slot[-1] + 1 < 0.8 * len(slot) and (ids := _telling_apart(cells, slot, source, schema)):
        option = ids[0] if len(ids) == 1 else f"[{','.join(ids)}]"
        cure = f"This looks like several series: set data.id_column={option}. Otherwise: {cure}"
    elif schema.freq and schema.timezone is None and schema.freq.endswith(("h", "min", "s")):
        cure += " If the clocks went back then, name the zone, such as data.timezone=Europe/Berlin."
    return cure


def _telling_apart(cells: Cells, slot: np.ndarray, source: np.ndarray, schema: Schema) -> list[str]:
    """The one or two columns that would make every row distinct, after any that are the id already."""
    ids = [name for name in (schema.id_column, *schema.id_parts) if name in cells.columns]
    head = slice(200_000)
    slot, source = slot[head], source[head]
    most = 3 * np.bincount(slot).max()
    codes = {
        name: pd.factorize(column[source])[0]
        for name, column in cells.columns.items()
        if name not in (schema.time_column, *ids)
    }
    few = sorted((name for name in codes if codes[name].max() < most), key=lambda name: codes[name].max())
    for size in 1, 2:
        for names in combinations(few[:_ID_CANDIDATES], size):
            if pd.MultiIndex.from_arrays([slot, *(codes[name] for name in names)]).duplicated().mean() < 0.01:
                return [str(name) for name in (*ids, *names)]
    return []

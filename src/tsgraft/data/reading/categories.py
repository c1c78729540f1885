"""Covariates that hold text, as each cell's position among the column's values."""

import numpy as np
import pandas as pd

from tsgraft.data.reading.cells import Cells, distinct_text, is_text, quoted
from tsgraft.data.reading.numbers import TRUTH, filled, plain_numbers, spells_number
from tsgraft.data.reading.options import ReadOptions

UNSEEN = -1


def holds_categories(cells: Cells, name: str, options: ReadOptions) -> bool:
    """Whether most of a column's distinct values are words. Fewer are strays among numbers."""
    column = cells.columns[name]
    if name in cells.own and isinstance(cells.own[name].dtype, pd.CategoricalDtype):
        return True
    if not is_text(column) or plain_numbers(column) is not None:
        return False
    distinct = distinct_text(column)[1]
    if not len(values := filled(distinct, options).dropna()):
        return len(distinct) > 1  # an x or a * marks some rows
    truths = values.str.lower().map(TRUTH)
    if not truths.hasnans:
        return truths.nunique() == 1 and column.hasnans  # beside a lone "yes", an empty cell says no
    return bool(spells_number(values[:: 1 + len(values) // 1000], options).mean() < 0.5)


def read_categories(
    cells: Cells,
    name: str,
    ticks: np.ndarray,
    used: np.ndarray,
    options: ReadOptions,
    saved: tuple[str, ...] | None,
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's code, and the values in order of first appearance. An empty cell is the value ""."""
    at, text = distinct_text(cells.columns[name])
    text = text.where(~text.isin(options.missing)).fillna("")
    if saved is None:
        first = np.full(len(text), ticks.max())
        np.minimum.at(first, at, ticks)
        saved = tuple(dict.fromkeys(value for _, value in sorted(zip(first, text, strict=True))))
    codes = pd.Index(saved, dtype="str").get_indexer(text)[at]
    if unseen := list(text[pd.unique(at[used & (codes == UNSEEN)])]):
        cells.notes.append(f"Values of {name!r} that the fit never saw: {quoted(unseen)}.")
    return codes.astype(float), saved

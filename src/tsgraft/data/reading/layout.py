"""The table below a sheet's header, without empty rows and a footer."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.header import DIGIT, is_word

_FOOTER_ROWS = 30
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\W*", re.IGNORECASE)


def sheet_cells(names: list[str] | None, body: Sequence[pa.ChunkedArray], above: int) -> Cells:
    """The text columns below the header, without empty rows, repeated headers and a footer."""
    cells = Cells({}, np.arange(len(body[0])) + above + 1)
    if names is None:
        cells.notes.append(
            "No header was found, so the columns are numbered. If it has one, set data.header_row."
        )
    header = {}
    for place, column in enumerate(body):
        name = names[place] if names and place < len(names) else ""
        if name.strip() or column.null_count < len(column):
            header[cells.add(name, pd.Index(pd.array(column, dtype="str")))] = name
    cells.drop_strays([name for name, given in header.items() if not given.strip()])
    if not cells.columns:
        return cells
    empty, repeated = np.ones((2, len(cells.rows)), bool)
    for name, column in cells.columns.items():
        if empty.any():
            empty &= column.isna()
        if header[name] and repeated.any():
            repeated &= column == header[name]
    cells.drop(empty | repeated & any(map(is_word, header.values())))
    _drop_footer(cells)
    return cells


def _drop_footer(cells: Cells) -> None:
    columns, end = list(cells.columns.values()), len(cells.rows)
    while len(columns) > 1 and end > max(1, len(cells.rows) - _FOOTER_ROWS):
        filled = [(column, cell.strip()) for column in columns if isinstance(cell := column[end - 1], str)]
        (column, first), rest = filled[0], [cell for _, cell in filled[1:]]
        remark = is_word(first) and all(map(is_word, rest)) and not (rest and DIGIT.search(first))
        if not (remark or _TOTAL.fullmatch(first)) or (column[: end - 1] == first).any():
            break
        end -= 1
    if end < len(cells.rows):
        cells.notes.append(f"The rows from {cells.rows[end]} on were left out as a footer or total.")
        cells.drop(np.arange(len(cells.rows)) >= end)

"""Where the table is in a saved sheet: below any title, and above any footer."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.numbers import MISSING_WORDS

HEAD_ROWS = 120
_FOOTER_ROWS = 30
_VALUE = re.compile(r"(?!.*[^\W\d]{2})\W{0,3}\d.*")  # a number or a date in digits
_DIGIT = re.compile(r"\d")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\W*", re.IGNORECASE)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_WORDS and not _VALUE.fullmatch(cell)


def find_header(head: Sequence[Sequence[str]], header_row: int | None) -> tuple[list[str] | None, int]:
    """The names, if there are any, and how many rows lie above the data."""
    if header_row is not None:
        if header_row > len(head):
            raise TsgraftError(f"data.header_row must be within the first {len(head)} rows.")
        return list(head[header_row - 1]) if header_row else None, header_row
    rows = [{place: cell.strip() for place, cell in enumerate(row) if cell.strip()} for row in head]
    values = [{place for place, cell in row.items() if _VALUE.fullmatch(cell)} for row in rows]
    words = [{place for place, cell in row.items() if _is_word(cell)} for row in rows]
    with_values = [number for number, places in enumerate(values) if places]
    if not with_values:
        first = next((number for number, row in enumerate(rows) if row), None)
        return (None, 0) if first is None else (list(head[first]), first + 1)
    body = with_values[len(with_values) // 2 :]
    used = set().union(*(rows[number] for number in body))
    numeric = {
        place
        for place in used
        if sum(place in values[number] for number in body) > sum(place in words[number] for number in body)
    }
    # Dates such as Jan 2020 are words too, but a name above them has no digit.
    with_digits = {place for place in used if all(_DIGIT.search(rows[n].get(place, "0")) for n in body)}

    def is_data(number: int) -> bool:
        row = rows[number]
        names = {
            at for at in words[number] if at in numeric or (at in with_digits and not _DIGIT.search(row[at]))
        }
        return not names and len(row) >= min(2, len(used))

    start = next(filter(is_data, with_values), body[0])
    if _lists_times(list(rows[start].values())):
        raise TsgraftError(
            f"Row {start + 1} holds times, so time runs across the columns. Transpose the table, "
            "so that each "
            f"row is one time, or set data.header_row={start + 1} if these are just names."
        )
    named = used - {min(used)} or used  # the first column often has no name
    above = [number for number in range(start) if 2 * len(named & set(rows[number])) >= len(named)]
    if above:
        header = max(above, key=lambda n: (_name_count(rows[n][place] for place in words[n] & used), n))
    elif list(rows[start].values()) == [str(place) for place in range(len(rows[start]))]:
        header = start  # pandas names unnamed columns 0, 1, ...
    else:
        return None, start
    return list(head[header]), header + 1


def _lists_times(cells: list[str]) -> bool:
    dates = sum(bool(re.match(r"\d{4}[-/]\d\d?\b|\d\d?[./]\d\d?[./]\d{4}", cell)) for cell in cells)
    years = [int(cell) for cell in cells if re.fullmatch(r"(19|20)\d\d", cell)]
    return max(dates, len(years) * (np.diff(years) == 1).all()) >= max(4, 0.7 * len(cells))


def _name_count(words: Iterable[str]) -> tuple[int, int]:
    """A word with digits may be a date such as Jan 2020, so it counts for less."""
    names = set(words)
    return len(names), sum(not _DIGIT.search(name) for name in names)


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
    if not cells.columns:
        return cells
    empty, repeated = np.ones((2, len(cells.rows)), bool)
    for name, column in cells.columns.items():
        if empty.any():
            empty &= column.isna()
        if header[name] and repeated.any():
            repeated &= column == header[name]
    cells.drop(empty | repeated & any(map(_is_word, header.values())))
    _drop_footer(cells)
    return cells


def _drop_footer(cells: Cells) -> None:
    columns, end = list(cells.columns.values()), len(cells.rows)
    while len(columns) > 1 and end > max(1, len(cells.rows) - _FOOTER_ROWS):
        filled = [(column, cell.strip()) for column in columns if isinstance(cell := column[end - 1], str)]
        (column, first), rest = filled[0], [cell for _, cell in filled[1:]]
        remark = _is_word(first) and all(map(_is_word, rest)) and not (rest and _DIGIT.search(first))
        if not (remark or _TOTAL.fullmatch(first)) or (column[: end - 1] == first).any():
            break
        end -= 1
    if end < len(cells.rows):
        cells.notes.append(f"The rows from {cells.rows[end]} on were left out as a footer or total.")
        cells.drop(np.arange(len(cells.rows)) >= end)

"""Where the table is in a saved sheet: below any title, and above any footer."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.header_times import names_of_times
from tsgraft.data.reading.numbers import MISSING

HEAD_ROWS = 120
_FOOTER_ROWS = 30
_VALUE = re.compile(r"(?!.*[^\W\d]{2})\W{0,3}\d.*")  # a number or a date in digits
_DIGIT = re.compile(r"\d")
_TIME_WORD = re.compile(r"date|time|date_?time|timestamp", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\W*", re.IGNORECASE)


def _is_word(cell: str) -> bool:
    return (cell.lower() == "x" or not re.fullmatch(MISSING, cell.lower())) and not _VALUE.fullmatch(cell)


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
        # Years may stand above their quarters or months.
        years = row and all(re.fullmatch(r"(19|20)\d\d", row[at]) for at in row.keys() & numeric)
        if years and number + 1 < len(rows) and len(numeric) > 3 and numeric <= words[number + 1]:
            return False
        return not names and len(row) >= min(2, len(used))

    start = next(filter(is_data, with_values), body[0])
    named = used - {min(used)} or used  # the first column often has no name
    above = [number for number in range(start) if 2 * len(named & set(rows[number])) >= len(named)]
    header = max(above, key=lambda n: (_name_count(rows[n][at] for at in words[n] & used), n), default=None)
    well_named = header is not None and len({rows[header].get(at) for at in named} - {None}) > 0.7 * len(
        named
    )
    if (
        not well_named
        and _lists_times(rows[start])
        and not any(map(_lists_times, rows[start + 1 : start + 2]))
    ):
        return list(head[start]), start + 1
    if header is None:
        # pandas names unnamed columns 0, 1, ...; people number weeks from 1
        counted = [rows[start][place] for place in sorted(values[start])]
        numbered = list(rows[start].values()) == [str(place) for place in range(len(rows[start]))]
        numbered |= len(counted) > 7 and counted == [str(place + 1) for place in range(len(counted))]
        return (list(head[start]), start + 1) if numbered else (None, start)

    def continues_header(number: int) -> bool:
        """As a row of units or of tickers does, which has no value and no date."""
        first = rows[number].get(min(used), "")
        if min(used) in with_digits:
            return not _DIGIT.search(first) and (bool(first) or not values[number])
        return not values[number] and (not first or bool(words[number] & numeric))

    end = next((number for number in range(header + 1, start) if not continues_header(number)), start)
    top = next((number + 1 for number in reversed(range(header)) if not rows[number]), 0)
    levels = [rows[number] for number in range(top, end) if rows[number]]
    return _stacked_names(levels, list(head[header]), sorted(numeric & named)), end


def _stacked_names(levels: list[dict[int, str]], best: list[str], numeric: list[int]) -> list[str]:
    """The names in the best row or, if they repeat, those joined with the rows that tell them apart."""
    # pandas writes the name of the index in a row of its own, below the levels of the columns' names.
    index_row = len(levels) > 2 and not levels[-1].keys() & numeric and len(levels[-2]) == len(best)
    given = [best[at].strip() for at in numeric if at < len(best) and best[at].strip()]
    if not index_row and len(set(given)) == len(given):
        return [name if name.strip() else levels[-1].get(at, name) for at, name in enumerate(best)]
    # A merged cell names the columns to its right too.
    spread = [pd.Series(level, dtype="str").reindex(numeric).ffill().fillna("") for level in levels]
    telling = [level for level in spread if level.nunique() > 1]
    telling = telling or [pd.Series(level) for level in levels if len(level) == len(best)][: bool(index_row)]
    return [
        " ".join(level.get(at, "") for level in telling)
        if at in numeric and telling
        else levels[-1].get(at, name)
        if index_row or not name.strip()
        else name
        for at, name in enumerate(best)
    ]


def _lists_times(row: dict[int, str]) -> bool:
    """Whether most of a row's cells with digits are times; bare years must also follow each other."""
    cells = [cell for cell in row.values() if _DIGIT.search(cell)]
    times = list(names_of_times(cells))
    if all(re.fullmatch(r"\d{4}(\.\d+)?", time) for time in times):
        steps = np.diff([float(time) for time in times])
        if len(times) < 3 or abs(np.median(steps)) not in (1, 5, 10) or np.ptp(np.sign(steps)):
            return False
    return len(times) >= max(2, 0.7 * len(cells))


def _name_count(words: Iterable[str]) -> tuple[int, int, bool]:
    """A word with digits may be a date such as Jan 2020, so it counts for less."""
    names = {word for word in words if not re.fullmatch(r"[(\[].*|(?i:[ymd]{2,4}\W.*)|°.", word)}  # no units
    return len(names), sum(not _DIGIT.search(name) for name in names), any(map(_TIME_WORD.fullmatch, names))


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

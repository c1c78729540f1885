"""The header of a saved sheet: below any title, and perhaps of several rows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.numbers import MISSING
from tsgraft.data.reading.periods import times_among
from tsgraft.data.reading.time_names import names_a_date

HEAD_ROWS = 120
DIGIT = re.compile(r"\d")
_VALUE = re.compile(r"(?!.*[^\W\d]{2})\W{0,3}\d.*")  # a number or a date in digits
_UNIT = re.compile(r"[(\[].*|(?i:[ymd]{2,4}\W.*)|°.")

Row = dict[int, str]  # the filled cells, by column


def is_word(cell: str) -> bool:
    return (cell.lower() == "x" or not re.fullmatch(MISSING, cell.lower())) and not _VALUE.fullmatch(cell)


def find_header(head: Sequence[Sequence[str]], header_row: int | None) -> tuple[list[str] | None, int]:
    """The names, if there are any, and how many rows lie above the data."""
    if header_row is not None:
        if header_row > len(head):
            raise TsgraftError(f"data.header_row must be within the first {len(head)} rows.")
        return list(head[header_row - 1]) if header_row else None, header_row
    rows = [{place: cell.strip() for place, cell in enumerate(row) if cell.strip()} for row in head]
    if not any(_VALUE.fullmatch(cell) for row in rows for cell in row.values()):
        return next(((list(head[number]), number + 1) for number, row in enumerate(rows) if row), (None, 0))
    return _Head(head, rows).header()


class _Head:
    """The first rows of a sheet. The later half of those with a value show what each column holds."""

    def __init__(self, head: Sequence[Sequence[str]], rows: list[Row]) -> None:
        self.head, self.rows = head, rows
        self.values = [{at for at, cell in row.items() if _VALUE.fullmatch(cell)} for row in rows]
        self.words = [{at for at, cell in row.items() if is_word(cell)} for row in rows]
        self.with_values = [number for number, places in enumerate(self.values) if places]
        self.body = self.with_values[len(self.with_values) // 2 :]
        self.used = set().union(*(rows[number] for number in self.body))
        self.named = self.used - {min(self.used)} or self.used  # the first column often has no name
        self.numeric = {at for at in self.used if self._surplus_of_values(at) > 0}
        self.with_digits = set(filter(self._always_has_digits, self.used))

    def _surplus_of_values(self, at: int) -> int:
        return sum((at in self.values[number]) - (at in self.words[number]) for number in self.body)

    def _always_has_digits(self, at: int) -> bool:
        """As dates such as Jan 2020 have, and the name above them has not. An id such as Area 7 need not."""
        cells = [self.rows[number][at] for number in self.body if at in self.rows[number]]
        return all(map(DIGIT.search, cells)) and (at in self.numeric or bool(times_among(cells)))

    def header(self) -> tuple[list[str] | None, int]:
        rows, start = self.rows, next(filter(self._is_data, self.with_values), self.body[0])
        above = [n for n in range(start) if 2 * len(self.named & rows[n].keys()) >= len(self.named)]
        best = max(above, key=self._merit, default=None)
        names = set() if best is None else {*map(rows[best].get, self.named)} - {None}
        of_times = len(names) <= 0.7 * len(self.named) and _lists_times(rows[start])
        if of_times and not any(map(_lists_times, rows[start + 1 : start + 2])):
            return list(self.head[start]), self._end(start, self.with_values[-1])
        if best is None:
            return (list(self.head[start]), start + 1) if self._counts_columns(start) else (None, start)
        return self._with_neighbours(best, start)

    def _is_data(self, number: int) -> bool:
        row, words = self.rows[number], self.words[number]
        if words & self.numeric or not all(DIGIT.search(row[at]) for at in words & self.with_digits):
            return False
        # Years may stand above their quarters or months.
        years = all(re.fullmatch(r"(19|20)\d\d", row[at]) for at in row.keys() & self.numeric)
        if years and len(self.numeric) > 3 and any(map(self.numeric.issubset, self.words[number + 1 :][:1])):
            return False
        return len(row) >= min(2, len(self.used)) and not self._is_title(number)

    def _is_title(self, number: int) -> bool:
        """A few cells, such as "Updated" and a date, above an empty row or one that lists times."""
        below = self.rows[number + 1 : number + 8]
        return 4 * len(self.rows[number]) < len(self.used) and (
            {} in below[:1] or any(map(_lists_times, below))
        )

    def _merit(self, number: int) -> tuple[int, int, bool, int]:
        """Of a row as the header. A word with digits may be a date such as Jan 2020, so it counts for less."""
        words = {self.rows[number][at] for at in self.words[number] & self.used}
        names = {word for word in words if not _UNIT.fullmatch(word)}
        dated = any(names_a_date(name) or name.lower() == "time" for name in names)
        return len(names), sum(not DIGIT.search(name) for name in names), dated, number

    def _counts_columns(self, number: int) -> bool:
        """pandas names unnamed columns 0, 1, ...; people number weeks from 1."""
        row = self.rows[number]
        cells, counted = [*row.values()], [row[at] for at in sorted(self.values[number])]
        from_one = len(counted) > 7 and counted == [*map(str, range(1, len(counted) + 1))]
        return from_one or cells == [*map(str, range(len(cells)))]

    def _with_neighbours(self, best: int, start: int) -> tuple[list[str], int]:
        end = self._end(best, start)
        top = next((number + 1 for number in reversed(range(best)) if not self.rows[number]), 0)
        levels = [*filter(None, self.rows[top:end])]
        return _stacked_names(levels, list(self.head[best]), sorted(self.numeric & self.named)), end

    def _end(self, header: int, latest: int) -> int:
        return next((n for n in range(header + 1, latest) if not self._continues(n)), max(header + 1, latest))

    def _continues(self, number: int) -> bool:
        """The header, as a row of units or of tickers does, which has no value and no date."""
        first, has_values = self.rows[number].get(min(self.used), ""), bool(self.values[number])
        if min(self.used) in self.with_digits:
            return not DIGIT.search(first) if first else not has_values
        return not has_values and (not is_word(first) or bool(self.words[number] & self.numeric))


def _stacked_names(levels: list[Row], best: list[str], numeric: list[int]) -> list[str]:
    """The names in the best row or, if they repeat, those joined with the rows that tell them apart."""
    # pandas writes the name of the index in a row of its own, below the levels of the columns' names.
    index_row = len(levels) > 2 and not levels[-1].keys() & numeric and len(levels[-2]) == len(best)
    below = {at: cell for at, cell in levels[-1].items() if index_row or not re.fullmatch(r"\W+", cell)}
    names = [name if name.strip() and not index_row else below.get(at, name) for at, name in enumerate(best)]
    given = pd.Series(best).str.strip().replace("", None).reindex(numeric).dropna()
    if not index_row and given.is_unique:
        return names
    # A merged cell names the columns to its right too.
    spread = [pd.Series(level, dtype="str").reindex(numeric).ffill().fillna("") for level in levels]
    telling = [level for level in spread if level.nunique() > 1]
    telling = telling or [pd.Series(level) for level in levels if len(level) == len(best)][:index_row]
    joined = {at: " ".join(level.get(at, "") for level in telling) for at in numeric if telling}
    return [*map(joined.get, range(len(names)), names)]


def _lists_times(row: Row) -> bool:
    """Whether most of a row's cells with digits are times; bare numbers must also follow each other."""
    cells = [*filter(DIGIT.search, row.values())]
    times = list(times_among(cells))
    if all(re.fullmatch(r"\d{4}(\.\d+)?", time) for time in times):
        steps = np.diff(np.array(times, float)).round(6)
        if len(times) < 3 or abs(np.median(steps)) not in (0.01, 0.1, 1, 5, 10) or np.ptp(np.sign(steps)):
            return False
    return len(times) >= max(2, 0.7 * len(cells))

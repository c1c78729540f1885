"""Which columns hold the time, and which merely restate it."""

import re

import numpy as np
import pandas as pd

from tsgraft.core.clock import YEAR
from tsgraft.data.reading.cells import Cells, distinct_text, is_text, sample_of
from tsgraft.data.reading.dates import CLOCK, NUMERIC_DATE, SPREADSHEET_EPOCH, read_dates
from tsgraft.data.reading.numbers import loose_numbers, plain_numbers
from tsgraft.data.reading.periods import period_starts, starts_of
from tsgraft.data.reading.time_names import (
    HIGHEST,
    is_timely,
    names_a_date,
    names_a_stretch,
    names_a_time,
    unit_of,
)

# These are the time only where they never repeat: a month may as well be a covariate.
_COUNTER_NAME = re.compile(
    r"(?i)quarter|month|week|day|hour|minute|seconds?|index|idx|row|no\.?|nr\.?|#|id|unnamed: 0|column 1"
)
_END_NAME = re.compile(r"(?i)(?<![a-z])(end|to|until|bis)(?![a-z])")
_NUMBER = r"[-+(]?[\W\d]?[\d '’]*[.,]?\d*\W{0,2}|\d+([.,]\d{3})+([.,]\d+)?"
_DAYS_APART = 7, 14, 28, 29, 30, 31, 89, 90, 91, 92
_CALENDAR = "year", "quarter", "month", "day", "hour", "minute", "day_of_week", "day_of_year"
_FROM_ONE = "quarter", "month", "day"
_FINER = {
    "year": ("month", "week", "quarter", "doy", "period"),
    "month": ("day",),
    "day": ("hour", "time"),
    "hour": ("minute",),
}


def find_time_columns(cells: Cells, taken: set[str], ids: list[str], date_format: str | None) -> list[str]:
    """The time column, then any that complete it; none if the rows are simply in order."""
    free = {name: column for name, column in cells.columns.items() if name not in taken}
    dated = [name for name, column in free.items() if _holds_dates(name, column, date_format)]
    year = next((name for name, column in free.items() if _holds_years(name, column)), None)
    if not dated and year and (finer := _completions(free, "year", year)):
        return [year, *finer]
    return _with_clock(cells, free, dated or [*filter(names_a_date, free)]) or _undated(cells, free, ids)


def _with_clock(cells: Cells, free: dict[str, pd.Index], dated: list[str]) -> list[str]:
    """The best of the columns of dates, and those that add the time of day."""
    # A date that never changes, such as that of the export, is not the time.
    dated = [name for name in dated if len(cells.rows) == 1 or _varies(free[name])]
    if len(dated) > 1:
        dated.sort(key=lambda name: (bool(_END_NAME.search(name)), not names_a_date(name)))
        dated.sort(key=lambda name: (-free[name].nunique(), name not in cells.labels))
    if dated and (clock := _completions(free, "day", dated[0])):
        return dated[:1] + clock * (not sample_of(free[dated[0]]).str.contains(r"[1-9]\d?:\d\d").any())
    return dated[:1]


def _undated(cells: Cells, free: dict[str, pd.Index], ids: list[str]) -> list[str]:
    for name, column in free.items():
        year = (name.lower() == "year" or _holds_years(name, column)) and _varies(column)
        if len(cells.columns) > 1 and (year or (names_a_time(name) and _could_be_time(column))):
            return [name]
    # Times in an unknown spelling are taken too, and then refused, so that they are not lost unseen.
    unread = [name for place, name in enumerate(free) if _resembles_dates(name, free[name], place == 0)]
    return (unread or [name for name in free if is_counter(cells, name, ids)])[:1]


def restates_time(name: str, values: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column of numbers is a part of the rows' dates, or those dates as years or as day numbers."""
    stride = 1 + len(values) // 200
    values, times = values[::stride], times[::stride]
    if times.dtype.kind == "f":
        return bool((unit_of(name) == "year" or is_timely(name)) and (np.abs(values - times) < 1).all())
    years, days = 1970 + times.astype(np.int64) / YEAR, (times - SPREADSHEET_EPOCH) / np.timedelta64(1, "D")
    for exact, slack in (years, 0.1), (days, 31):
        if (np.abs(values - exact) < slack).all() and 0 < np.ptp(exact) / 2 < np.ptp(values) < 2 * np.ptp(
            exact
        ):
            return True
    if not (unit_of(name) or is_timely(name)):
        return False
    dates = pd.DatetimeIndex(times)
    parts = [getattr(dates, part) for part in _CALENDAR] + [dates.isocalendar().week.to_numpy(float)]
    parts += [years, *(100 * dates.year + part for part in (dates.month, parts[-1]))]
    return any(np.mean(np.abs(values - np.asarray(part)) <= 1) > 0.8 for part in parts)


def is_counter(cells: Cells, name: str, ids: list[str]) -> bool:
    """Whether a column numbers the rows, by its name and by its values."""
    if len(cells.columns) < 2 or not (name in cells.labels or _COUNTER_NAME.fullmatch(name)):
        return False
    values = plain_numbers(cells.columns[name])
    if values is None or not (values % 1 == 0).all():
        return False
    distinct = np.sort(pd.unique(values))
    repeats = pd.MultiIndex.from_arrays([values, *(cells.columns[part] for part in ids)]).has_duplicates
    return not repeats and len(distinct) > 1 and np.mean(np.diff(distinct) == 1) > 0.8


def _holds_dates(name: str, column: pd.Index, date_format: str | None) -> bool:
    if isinstance(column, pd.DatetimeIndex):
        return bool(column.notna().any())
    if column.dtype.kind not in "iuO" + "f" * (timely := is_timely(name)):
        return False
    if len(head := column[:50].dropna()) and (numbers := plain_numbers(head)) is not None:
        if not timely:
            return _are_unmistakable(name, column, numbers)
        if _are_day_numbers(numbers):
            return names_a_stretch(name)
    dated = sample = sample_of(column)
    if date_format is None:
        number = sample.str.fullmatch(_NUMBER)
        if timely and number.all() and period_starts(distinct_text(column)[1], name)[1]:
            return True
        dated = starts_of(sample[~number | (sample.str.fullmatch(NUMERIC_DATE) & timely)], name)[0]
    return (
        len(dated) > 0 and len(dated) - min(read_dates(dated, date_format).unread.values()) > len(sample) / 2
    )


def _are_unmistakable(name: str, column: pd.Index, head: np.ndarray) -> bool:
    """Under a name that says nothing, only 20240131, or 202352 and then 202401, is a date."""
    if 19e4 < head.min() <= head.max() < 21e4:
        text = distinct_text(column)[1]
        starts, part = period_starts(text, name)
        return bool(part and starts.str.contains("-").all() and 1 < text.str[:4].nunique() < len(text) / 3)
    return bool(
        19e6 < head.min() <= head.max() < 21e6 and sample_of(column).str.fullmatch(NUMERIC_DATE).all()
    )


def _are_day_numbers(head: np.ndarray) -> bool:
    """As a spreadsheet holds weeks, months or quarters of the years 1982 to 2064."""
    gaps = np.diff(np.unique(head))
    return bool(3e4 < head.min() <= head.max() < 6e4 and len(gaps) > 2 and np.isin(gaps, _DAYS_APART).all())


def _resembles_dates(name: str, column: pd.Index, first: bool) -> bool:
    if not is_text(column) or not (first or is_timely(name)) or plain_numbers(column[:50]) is not None:
        return False
    sample = sample_of(column)
    dated = sample.str.contains(r"\b(?:19|20)\d\d\b|\b\d\d?[-./]\d\d?[-./]\d\d\b")
    dated |= sample.str.contains(r"\d[^\d:]+\d") & (is_timely(name) and name.lower() != "time")
    number = sample.str.fullmatch(r"\W{0,2}[\d.,]+(?: ?\D+)?")
    return bool(sample.nunique() > 2 and (dated & ~number).mean() > 0.9)


def _holds_years(name: str, column: pd.Index) -> bool:
    return unit_of(name) == "year" and pd.Series(sample_of(column)).str.fullmatch(r"[12]\d{3}").mean() > 0.9


def _varies(column: pd.Index) -> bool:
    filled = column.dropna()
    return len(filled) > 0 and bool((filled != filled[0]).any())


def _could_be_time(column: pd.Index) -> bool:
    """False for a measurement that happens to be called T or time."""
    values = loose_numbers(column)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < len(values) / 2 or len(distinct) < 3:
        return False
    gaps = np.diff(distinct)
    even = np.mean(np.isclose(gaps, np.median(gaps), rtol=0.05)) > 0.7
    steps = np.sign(np.diff(values))
    ordered = max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.9
    balanced = np.mean(counts == np.median(counts)) > 0.8
    return bool(even and (ordered or balanced))


def _completes(unit: str, name: str, column: pd.Index) -> bool:
    """Whether the cells count the unit that their name suggests: mm may be rain, and HR a pulse."""
    sample = sample_of(column)
    if unit in ("time", "period"):
        return bool(sample.str.lower().str.contains(CLOCK if unit == "time" else r"^[mq]?\d\d?$").all())
    values = None if name.lower() == unit else plain_numbers(sample)
    return values is None or bool(np.isin(values, range(unit in _FROM_ONE, HIGHEST[unit] + 1)).all())


def _completions(free: dict[str, pd.Index], unit: str, first: str) -> list[str]:
    by_name = {unit_of(name): name for name in reversed(free) if name != first}
    found = []
    while finer := next((part for part in _FINER.get(unit, ()) if part in by_name), None):
        if not _completes(finer, by_name[finer], free[by_name[finer]]):
            break
        found.append(by_name[finer])
        unit = finer
    return found

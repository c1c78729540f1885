"""Which columns hold the time."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from tsgraft.core.clock import YEAR
from tsgraft.data.reading.cells import Cells, as_text, distinct_text, is_text, sample_of
from tsgraft.data.reading.dates import CLOCK, NUMERIC_DATE, read_dates
from tsgraft.data.reading.numbers import plain_numbers
from tsgraft.data.reading.periods import period_starts, plain_years, range_starts

_DATE_NAME = re.compile(
    r"(.*[ _.])?(date|date_?time|time_?stamp|datum|fecha)([ _]?\(.*\)|[ _]utc)?|date time|ds", re.IGNORECASE
)
_TIME_NAME = re.compile(
    r"(t|ts|dt|unix|epoch|time|zeit|year|jahr|année|año|period|(time[ _]?)?step|time[ _](idx|index|period)"
    r"|(dec(imal)?|frac(tional)?|fiscal)[ _.]?(year|yr|time)|(year|yr)[ _.]?(dec(imal)?|frac(tion)?))( ?[(\[].*)?",
    re.IGNORECASE,
)
# These are the time only where they never repeat: a month may as well be a covariate.
_COUNTER_NAME = re.compile(
    r"quarter|month|week|day|hour|minute|seconds?|index|idx|row|no\.?|nr\.?|#|id|unnamed: 0|column 1",
    re.IGNORECASE,
)
_UNIT_NAMES = {
    "year": "year|yr|yyyy|jahr|année|año|ano|anno|jaar",
    "quarter": "quarter|qtr|quartal|trimestre",
    "month": "month|mon?|mn|mm|monat|mois|mes|maand",
    "week": "week|wk|ww|kw|woche|semaine|semana|epiweek|week ?of ?year",
    "day": "day|dy|dd|tag|jour|d[ií]a|day ?of ?month",
    "hour": "hour|hr|hh|stunde|heure",
    "minute": "minute",
    "time": "time",
    "doy": "doy|day ?of ?year",
    "other": "weekday|dow|day ?of ?week|(year|yr|yyyy) ?(month|mon?|mm|week|wk|ww|quarter|qtr|q)",
}
_CALENDAR = "year", "quarter", "month", "day", "hour", "minute", "day_of_week", "day_of_year"
_TIMELY_UNITS = "quarter", "month", "week", "day", "other"
_FINER = {
    "year": ("month", "week", "quarter", "doy"),
    "month": ("day",),
    "day": ("hour", "time"),
    "hour": ("minute",),
}


def find_time_columns(cells: Cells, taken: set[str], ids: list[str], date_format: str | None) -> list[str]:
    """The time column, then any that complete it; none if the rows are simply in order."""
    free = {name: column for name, column in cells.columns.items() if name not in taken}
    dated = [name for name, column in free.items() if _holds_dates(name, column, date_format)]
    years = [name for name, column in free.items() if unit_of(name) == "year" and _holds_years(column)]
    if not dated and years and (finer := _completions(free, "year", years[0])):
        return [years[0], *finer]
    dated = dated or [name for name in free if names_a_date(name)]
    # A date that never changes, such as that of the export, is not the time.
    dated = [name for name in dated if len(cells.rows) == 1 or _varies(free[name])]
    if len(dated) > 1:
        dated.sort(key=lambda name: (-free[name].nunique(), name not in cells.labels, not names_a_date(name)))
    if dated:
        first = dated[0]
        clock = _completions(free, "day", first)
        has_own_clock = clock and sample_of(free[first]).str.contains(r"[1-9]\d?:\d\d").any()
        return [first, *([] if has_own_clock else clock)]
    for name, column in free.items():
        year = (name in years or name.lower() == "year") and _varies(column)
        if len(cells.columns) > 1 and (year or (_TIME_NAME.fullmatch(name) and _could_be_time(column))):
            return [name]
    # Times in an unknown spelling are taken too, and then refused, so that they are not lost unseen.
    unread = [name for place, name in enumerate(free) if _resembles_dates(name, free[name], place == 0)]
    return (unread or [name for name in free if is_counter(cells, name, ids)])[:1]


def restates_time(name: str, values: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column of numbers is a part of the rows' dates, or those dates as fractions of years."""
    stride = 1 + len(values) // 200
    values, times = values[::stride], times[::stride]
    if times.dtype.kind == "f":
        return bool((unit_of(name) == "year" or _is_timely(name)) and (np.abs(values - times) < 1).all())
    years = 1970 + times.astype(np.int64) / YEAR
    if (
        (np.abs(values - years) < 0.1).all()
        and np.ptp(values) > np.ptp(years) / 2 > 0
        and np.ptp(values) < 2 * np.ptp(years)
    ):
        return True
    if not (unit_of(name) or _is_timely(name)):
        return False
    dates = pd.DatetimeIndex(times)
    parts = [getattr(dates, part) for part in _CALENDAR] + [dates.isocalendar().week.to_numpy(float)]
    parts += [years, *(100 * dates.year + part for part in (dates.month, parts[-1]))]
    return any(np.mean(np.abs(values - np.asarray(part)) <= 1) > 0.8 for part in parts)


def names_a_date(name: str) -> bool:
    return bool(_DATE_NAME.fullmatch(name))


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


def joined_time(cells: Cells, names: list[str]) -> pd.Index:
    """Columns such as year, month and day, or date and time, as one column of text."""
    text = as_text(cells.columns[names[0]]).str.removesuffix(" 00:00:00")
    for name in names[1:]:
        # A workbook holds a time of day as a time on its day zero.
        part = as_text(cells.columns[name]).str.replace(r"^1899-12-3\d ", "", regex=True)
        unit = unit_of(name)
        forms = {"quarter": r"q\1", "week": r"w\1", "doy": r"doy\1", "hour": r"\1:00"} | (
            {} if names[2:] else {"month": r"m\1"}
        )
        form = forms.get(unit or "", r"\1")
        if unit == "minute":
            text = text.str.removesuffix("00") + part.str.zfill(2)
        else:
            text = text + " " + part.str.replace(r"^(\d+)$", form, regex=True)
    return text


def _holds_dates(name: str, column: pd.Index, date_format: str | None) -> bool:
    if isinstance(column, pd.DatetimeIndex):
        return bool(column.notna().any())
    head, timely = column[:50].dropna(), _is_timely(name)
    if column.dtype.kind not in "iuO" and not (timely and column.dtype.kind == "f"):
        return False
    if not timely and len(head) and (numbers := plain_numbers(head)) is not None:
        # Under a name that says nothing, only 20240131, or 202352 and then 202401, is unmistakable.
        if 19e4 < numbers.min() <= numbers.max() < 21e4:
            text = distinct_text(column)[1]
            starts, part = period_starts(text, name)
            years = text.str[:4].nunique()
            return bool(part and starts.str.contains("-").all() and 1 < years < len(text) / 3)
        whole_dates = 19e6 < numbers.min() <= numbers.max() < 21e6
        return bool(whole_dates and sample_of(column).str.fullmatch(NUMERIC_DATE).all())
    dated = sample = sample_of(column)
    if date_format is None:
        number = sample.str.fullmatch(r"[-+(]?[\W\d]?[\d '’]*[.,]?\d*\W{0,2}|\d+([.,]\d{3})+([.,]\d+)?")
        if timely and number.all() and period_starts(distinct_text(column)[1], name)[1]:
            return True
        dated = sample[~number | (sample.str.fullmatch(NUMERIC_DATE) & timely)]
        dated = period_starts(range_starts(plain_years(dated)), name)[0]
    if not len(dated):
        return False
    readings = read_dates(dated, date_format).by_order.values()
    return max((~np.isnat(times)).sum() for times in readings) > len(sample) / 2


def _resembles_dates(name: str, column: pd.Index, first: bool) -> bool:
    if not is_text(column) or not (first or _is_timely(name)) or plain_numbers(column[:50]) is not None:
        return False
    sample = sample_of(column)
    dated = sample.str.contains(r"\b(?:19|20)\d\d\b|\b\d\d?[-./]\d\d?[-./]\d\d\b")
    dated |= sample.str.contains(r"\d[^\d:]+\d") & (_is_timely(name) and name.lower() != "time")
    number = sample.str.fullmatch(r"\W{0,2}[\d.,]+(?: ?\D+)?")
    return bool(sample.nunique() > 2 and (dated & ~number).mean() > 0.9)


def _holds_years(column: pd.Index) -> bool:
    return bool(sample_of(column).str.fullmatch(r"[12]\d{3}").sum() > 0.9 * len(sample_of(column)))


@lru_cache(maxsize=1024)
def unit_of(name: str) -> str | None:
    """The part of a date that a column's name speaks of."""
    word = re.sub(r"^(iso|fiscal) ?| ?(no|nr|num|number)$", "", re.sub(r"[\W_]+", " ", name.lower()).strip())
    return next((unit for unit, names in _UNIT_NAMES.items() if re.fullmatch(names, word)), None)


def _varies(column: pd.Index) -> bool:
    filled = column.dropna()
    return len(filled) > 0 and bool((filled != filled[0]).any())


def _is_timely(name: str) -> bool:
    return names_a_date(name) or bool(_TIME_NAME.fullmatch(name)) or unit_of(name) in _TIMELY_UNITS


def _could_be_time(column: pd.Index) -> bool:
    """False for a measurement that happens to be called T or time."""
    values = plain_numbers(column)
    if values is None:
        values = pd.to_numeric(as_text(column).str.replace(",", "."), errors="coerce").to_numpy(float)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < len(values) / 2 or len(distinct) < 3:
        return False
    gaps = np.diff(distinct)
    even = np.mean(np.isclose(gaps, np.median(gaps), rtol=0.05)) > 0.7
    steps = np.sign(np.diff(values))
    ordered = max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.9
    balanced = np.mean(counts == np.median(counts)) > 0.8
    return bool(even and (ordered or balanced))


def _could_be(unit: str, column: pd.Index) -> bool:
    """Whether the cells count that unit, or are words such as the names of months."""
    most = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "doy": 366}.get(unit, 59)
    values = plain_numbers(sample_of(column))
    return values is None or bool(
        np.isin(values, np.arange(unit in ("quarter", "month", "day"), most + 1)).all()
    )


def _completions(free: dict[str, pd.Index], unit: str, first: str) -> list[str]:
    by_name = {unit_of(name): name for name in reversed(free) if name != first}
    found = []
    while finer := next((part for part in _FINER.get(unit, ()) if part in by_name), None):
        if finer == "time" and not sample_of(free[by_name[finer]]).str.lower().str.contains(CLOCK).all():
            break
        if by_name[finer].lower() != finer and not _could_be(finer, free[by_name[finer]]):
            break  # mm may be rain, and HR a pulse
        found.append(by_name[finer])
        unit = finer
    return found

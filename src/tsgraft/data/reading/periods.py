"""Times that name a stretch, such as 2024Q1, 201902 or "from - to", respelled as the stretch's start."""

import re

import numpy as np
import pandas as pd

from tsgraft.data.reading.dates import CLOCK

_DAY = r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d{8}|\d{4}-\d\d|(?:\d\d?\.?[ -])?[^\d\s]{3,}[ -](?:\d\d?,? )?\d{4}"
_TO = r"(?: ?[-–—/~]{1,2} ?| (?:to|bis|until|au|al?) | ?\.\. ?)"
_RANGES = (
    rf"^((?:{_DAY})(?:[t ,]+(?:{CLOCK})(?:z|[-+]\d\d:\d\d)?)?){_TO}(?:{_DAY}).*$",
    rf"^(.*[t ](?:{CLOCK}))(?: - | ?[–—~/] ?| to | bis )(?:{CLOCK})(?: ?\(.*\))?$",
    r"^(jan|apr|jul|oct)[a-z]* ?[-–] ?(?:mar|jun|sep|dec)[a-z]*( \d{4})$",
)
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_UNITS = {
    "half": r"h|s|hj|half|semester",
    "quarter": r"q|t|k|qtr|quarter|quartal|kwartaal|trim|trimestre",
    "month": r"m|mo|month|monat|mois|mes",
    "week": r"w|wk|kw|cw|week|woche|semaine|semana|epiweek",
    "day": r"doy",
}
_UNIT = rf"(?P<unit>{'|'.join(_UNITS.values())})"
_GAP = r"[-/ _.,:']*"
_SPELLINGS = (
    rf"^(?P<year>{_YEAR}|\d\d){_GAP}{_UNIT}{_GAP}(?P<number>\d{{1,3}})$",
    rf"^{_UNIT}{_GAP}(?P<number>\d\d?)[-/ _.,']+(?P<year>{_YEAR}|\d\d)$",
    rf"^(?P<number>\d)(?:st|nd|rd|th|er|e|º)?{_GAP}{_UNIT}{_GAP}(?P<year>{_YEAR}|\d\d)$",
    rf"^(?P<year>{_YEAR})(?P<unit>)[-/ _.:]?(?P<number>\d{{1,3}})$",
    rf"^(?P<number>\d\d?)(?P<unit>)[-/ _.](?P<year>{_YEAR})$",
)
_ROMAN = {"i": "q1", "ii": "q2", "iii": "q3", "iv": "q4"}
_MONTHS_IN = {"half": 6, "quarter": 3, "month": 1}
_MOST = {"half": 2, "quarter": 4, "month": 12, "week": 53, "epiweek": 53, "day": 366}


def range_starts(text: pd.Index) -> pd.Index:
    """Each range, such as "13.01.2024 00:00 - 01:00", as its start. Other cells stay as they are."""
    sample = [cell.lower() for cell in text[:: 1 + len(text) // 20].dropna()]
    for pattern in _RANGES:
        if any(re.match(pattern, cell) for cell in sample):
            return text.str.replace(
                f"(?i){pattern}", r"\1\2" if pattern is _RANGES[-1] else r"\1", regex=True
            )
    if sample and all(re.search(r"[t ]\d\d?:\d\d-\d\d?:\d\d$", cell) for cell in sample):
        # 00:00-01:00 may hold a UTC offset, but an offset does not move with the hour.
        clocks = text[:500].str.extract(r"(\d+:\d\d)-(\d+:\d\d)$").drop_duplicates()
        if len(clocks) > 1 and clocks[1].nunique() > len(clocks) / 2 < clocks[0].nunique():
            return text.str.replace(r"-\d+:\d\d$", "", regex=True)
    return text


def plain_years(text: pd.Index, expected: bool = False) -> pd.Index:
    """Years such as FY2020, 2020 [YR2020] and 2020/21, as 2020. Anything else stays as it is."""
    pattern = rf"(?i)^(?:fy|cy|yr?|year|x)?[ _]?({_YEAR})(?:[-/–]((?:\d\d)?\d\d))?(?: ?[*(\[].*)?$"
    if not all(re.match(pattern, cell) for cell in text.dropna()[:20]):
        return text
    parts = text.str.extract(pattern)
    first, second = parts.astype(float).to_numpy().T
    if ((second - first) % 100 != 1)[~np.isnan(second)].any() or (
        len(text) == 1 and second[0] <= 12 and not expected
    ):
        return text  # 2001-02 is then a month
    return pd.Index(parts[0]).where(parts[0].notna(), text)


def period_starts(text: pd.Index, name: str, unit: str | None = None) -> tuple[pd.Index, str | None]:
    """A year with the number of a part of it as that part's first day, and which part that is.

    The part is the one that the cells name, or else `unit`, or the one that the numbers and the `name` suggest.
    """
    if unit in (None, "fraction") and (months := _months_of_fractions(text, unit is not None)) is not None:
        return months, "fraction"
    unit = None if unit == "fraction" else unit
    sample = [_prepared(cell) for cell in text[:: 1 + len(text) // 20].dropna()]
    fitting = (
        form for form in _SPELLINGS if 2 * sum(bool(re.match(form, cell)) for cell in sample) > len(sample)
    )
    if (form := next(fitting, None)) is None:
        return text, None
    parts = text.map(_prepared, na_action="ignore").str.extract(form)
    read = parts.year.notna().to_numpy()
    digits, year = parts.number[read], parts.year[read].to_numpy(int)
    if digits.str.startswith("0").any() and text.str.contains(r"^\d{4}\.").any():
        digits = digits.str.ljust(2, "0")  # as a number, 2019.10 loses its zero
    year, number = year + 2000 * (year < 50) + 1900 * ((year >= 50) & (year < 100)), digits.to_numpy(int)
    written = _named_unit(parts.unit[read].iloc[0])
    if written == "half" and number.max() > 2:
        written = "week"  # S for semaine or semana
    if written and not (written == "week" and unit == "epiweek"):
        unit = written
    unit = unit or _likely_unit(year, number, name, all_digits=text.str.fullmatch(r"\d+([.,]\d+)?").all())
    if unit is None:
        return text, None
    starts = _starts(year, number, unit)
    if unit == "week" and np.isnat(starts).any() and not np.isnat(_starts(year, number, "epiweek")).any():
        unit, starts = "epiweek", _starts(year, number, "epiweek")
    cells = text.to_numpy(object, copy=True)
    cells[read] = starts.astype(str)
    return pd.Index(cells, dtype="str"), unit


def _months_of_fractions(text: pd.Index, expected: bool) -> pd.Index | None:
    """Years such as 2015.0417, where they are a month or a quarter apart."""
    if not len(text) or not text.str.fullmatch(rf"{_YEAR}([.,]\d+)?").all():
        return None
    months = 12 * (text.str.replace(",", ".").astype(float).to_numpy() - 1970)
    gaps = np.diff(np.unique(months))
    even = len(gaps) > 4 and any(np.mean(np.abs(gaps - step) < 0.15) > 0.9 for step in (1, 3))
    # A tenth of a month makes up for rounding.
    starts = np.floor(months + 0.1).astype(np.int64).astype("M8[M]").astype("M8[D]")
    return pd.Index(starts.astype(str), dtype="str") if even or expected else None


def _prepared(cell: str) -> str:
    cell = " ".join(cell.lower().split())
    cell = re.sub(r"^(\d{3})[,. ]?(\d{3})(?:\.0+)?$", r"\1\2", cell)  # 201902, formatted as a number
    return re.sub(r"\bq?(i{1,3}|iv)\b", lambda found: _ROMAN[found[1]], cell)


def _named_unit(word: str) -> str | None:
    return next((unit for unit, words in _UNITS.items() if re.fullmatch(words, word)), None)


def _likely_unit(year: np.ndarray, number: np.ndarray, name: str, all_digits: bool) -> str | None:
    """None where the cells are more likely plain numbers, such as 2015.25 or 20081."""
    words = re.findall(r"[a-z]{2,}", re.sub(r"(?i)year|iso|yyyy", " ", name).lower())
    # The number at which a typical year ends; the last year may be unfinished.
    ends = pd.Series(number).groupby(year).max().to_numpy()
    top = np.quantile(ends[:-1], 0.5, method="lower") if len(ends) > 2 else number.max()
    for unit in map(_named_unit, words):
        if unit and top <= _MOST[unit] and (number.min() > 0 or unit == "week"):
            return unit
    years_of = pd.Series(year).groupby(number).nunique()
    unit = next((unit for unit in ("month", "week", "day") if top <= _MOST[unit]), None)
    if unit == "week" and len(ends) > 1 and top < 26:
        return None  # such as thirteen periods of four weeks
    if top in (2, 4) and years_of.get(1, 0) > 1 and len(years_of) == top:
        unit = "half" if top == 2 else "quarter"
    counts_up = len(years_of) == 1 or np.median(np.diff(years_of.index)) == 1
    plain = all_digits and (number.min() == 0 or not (counts_up or unit == "month"))
    return None if plain else unit


def _starts(year: np.ndarray, number: np.ndarray, unit: str) -> np.ndarray:
    """NaT where the year has no such part."""
    january = (year - 1970).astype("M8[Y]")
    if unit in _MONTHS_IN:
        starts = (january.astype("M8[M]") + (number - 1) * _MONTHS_IN[unit]).astype("M8[D]")
        inside = starts
    elif unit == "day":
        starts = inside = january.astype("M8[D]") + (number - 1)
    else:
        # Week 1 holds 4 January, and a week belongs to the year of its fourth day.
        first_day = "Mon" if unit == "week" else "Sun"
        starts = np.busday_offset(january.astype("M8[D]") + 3, number - 1, "backward", first_day)
        inside = starts + 3
    return np.where(inside.astype("M8[Y]") == january, starts, np.datetime64("NaT", "D"))

"""Times that name a stretch, such as 2024Q1, 201902 or "from - to", respelled as the stretch's start."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from tsgraft.data.reading.dates import (
    CLOCK,
    FULL_YEAR,
    LAST_SHORT_YEAR,
    MONTH_NAME,
    SPREADSHEET_EPOCH,
    read_dates,
)
from tsgraft.data.reading.decimal_years import FRACTIONS, dates_of_fractions
from tsgraft.data.reading.time_names import HIGHEST, UNIT_WORDS

_DAY = (
    r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d{8}|\d{4}-\d\d|(?:\d\d?\.?[ -])?[^\d\s]{3,}[ -](?:\d\d?,? )?\d{4}"
    r"|\d\d?[ -][a-z]{3}[ -]\d\d"
)
_TO = r"(?: ?(?:[-–—/~_→]{1,2}|->|\.\.) ?|, | (?:to|through|bis|until|au|al?) )"
_RANGES = {
    rf"^(?:from |vo[nm] |\[)?((?:{_DAY})(?:[t ,]+(?:{CLOCK})(?:z|[-+]\d\d:\d\d)?)?){_TO}(?:{_DAY}).*$": r"\1",
    rf"^(.*[t ](?:{CLOCK}))(?: - | ?[–—~/] ?| to | bis )(?:{CLOCK})(?: ?\(.*\))?$": r"\1",
    r"^(jan|apr|jul|oct)[a-z]* ?[-–] ?(?:mar|jun|sep|dec)[a-z]*( \d{4})$": r"\1\2",
}
_UNITS = {
    "half": "h|s|hj|half|semester",
    "quarter": f"q|t|k|trim|{UNIT_WORDS['quarter']}",
    "month": f"m|{UNIT_WORDS['month']}",
    "week": f"w|cw|{UNIT_WORDS['week']}",
    "day": UNIT_WORDS["doy"],
}
_UNIT, _ANY_YEAR = rf"(?P<unit>{'|'.join(_UNITS.values())})", rf"(?P<year>{FULL_YEAR}|\d\d)"
_GAP, _ORDINAL = r"[-/ _.,:'年]*", r"(?P<number>\d)(?:st|nd|rd|th|er|e|º)?"
_SPELLINGS = (
    rf"^{_ANY_YEAR}{_GAP}{_UNIT}{_GAP}(?P<number>\d{{1,3}})$",
    rf"^{_UNIT}{_GAP}(?P<number>\d\d?)(?:[-/ _.,']+| of |(?=\d{{4}})){_ANY_YEAR}$",
    rf"^{_ORDINAL}{_GAP}{_UNIT}{_GAP}{_ANY_YEAR}$",
    rf"^(?P<year>{FULL_YEAR}){_GAP}{_ORDINAL}{_GAP}{_UNIT}$",
    rf"^(?P<year>{FULL_YEAR})(?P<unit>)[-/ _.:]?(?P<number>\d{{1,3}})$",
    rf"^(?P<number>\d\d?)(?P<unit>)(?:[-/ _.]|(?<=\d\d)(?=19|20))(?P<year>{FULL_YEAR})$",
)
_FOOTNOTE = r" ?(?:\*+|\([a-zA-Z]\))$"
_MAY_BE_TIME = re.compile(
    rf"(?i){FULL_YEAR}|\d[-./]\d\d?[-./]\d|({MONTH_NAME}|q[1-4]|\dq|w\d\d?)\W*\d\d|\d\W*({MONTH_NAME}|q\d)"
)
_ROMAN = {"i": "q1", "ii": "q2", "iii": "q3", "iv": "q4"}
_HIGHEST = HIGHEST | {"day": HIGHEST["doy"]}


def starts_of(text: pd.Index, name: str = "", unit: str | None = None) -> tuple[pd.Index, str | None]:
    """Each stretch of time as its start, and the part of a year that the cells count, if any."""
    return period_starts(_range_starts(plain_years(_years_first(text, unit))), name, unit)


def times_among(names: Sequence[str]) -> dict[str, str]:
    """Those of a header's names that are dates or years, each with its spelling for a time column."""
    days = [name for name in names if re.fullmatch(r"[345]\d{4}", name)]
    if len(days) > 3 and np.isin(np.diff(np.array(days, int)), (1, 3, 7, 28, 29, 30, 31)).all():
        return {name: str(SPREADSHEET_EPOCH + int(name)) for name in days}
    if not len(given := pd.Index([*filter(_MAY_BE_TIME.search, names)], dtype="str")):
        return {}
    text = given.str.replace(rf"{_FOOTNOTE}|\.0$", "", regex=True)
    # Each is judged among its like, as a label such as "Change 2020-21" may stand beside them.
    shapes = text.str.replace(r"\d+\W*", "0", regex=True).str.replace(r"[^\W\d]+\W*", "a", regex=True)
    given, text = (cells[shapes == shapes.value_counts().index[0]] for cells in (given, text))
    for bare in _without_shared_words(text):
        if (read := ~np.isnat([*read_dates(starts_of(bare)[0]).by_order.values()]).all(0)).any():
            return dict(zip(given[read], bare[read], strict=True))
    return {}


def _without_shared_words(text: pd.Index) -> list[pd.Index]:
    """As they are, then without the words that all share, as in "Sales Q1 2020", then without such letters."""
    start, end = _shared_start(text), _shared_start(text.str[::-1])[::-1]
    words = re.sub(r"[^\W_]*$", "", start), re.sub(r"^[^\W_]*", "", end)
    cuts = dict.fromkeys([("", ""), words, (start, end)])
    return [text.str.removeprefix(before).str.removesuffix(after) for before, after in cuts]


def _shared_start(text: pd.Index) -> str:
    alike = takewhile(lambda own: len({*own}) == 1 and not own[0].isdigit(), zip(*text, strict=False))
    return "".join(own[0] for own in alike)


def _sample(text: pd.Index) -> list[str]:
    return [cell.lower() for cell in text[:: 1 + len(text) // 20].dropna()]


def _years_first(text: pd.Index, unit: str | None) -> pd.Index:
    """15-Jan as Jan 15, where it is the month that moves from cell to cell. Otherwise 15 is a day."""
    pattern = rf"(?i)^(\d\d?)[- /]({MONTH_NAME})\.?$"
    if not any(re.match(pattern, cell) for cell in _sample(text)):
        return text
    parts = text.str.extract(pattern)
    number_moves, month_moves = (parts != parts.shift())[1:].sum()
    if month_moves <= 2 * number_moves and (unit != "month" or len(text) > 3):
        return text
    return pd.Index(parts[1] + " " + parts[0].str.zfill(2)).where(parts[0].notna(), text)


def _range_starts(text: pd.Index) -> pd.Index:
    """Each range, such as "13.01.2024 00:00 - 01:00", as its start. Other cells stay as they are."""
    sample = _sample(text)
    for pattern, start in _RANGES.items():
        if any(re.match(pattern, cell) for cell in sample):
            return text.str.replace(f"(?i){pattern}", start, regex=True)
    if sample and all(re.search(r"[t ]\d\d?:\d\d-\d\d?:\d\d$", cell) for cell in sample):
        # 00:00-01:00 may hold a UTC offset, but an offset does not move with the hour.
        clocks = text[:500].str.extract(r"(\d+:\d\d)-(\d+:\d\d)$").drop_duplicates()
        if len(clocks) > 1 and clocks[1].nunique() > len(clocks) / 2 < clocks[0].nunique():
            return text.str.replace(r"-\d+:\d\d$", "", regex=True)
    return text


def plain_years(text: pd.Index, expected: bool = False) -> pd.Index:
    """Years such as FY2020, 2020 [YR2020] and 2020/21, as 2020. Anything else stays as it is."""
    pattern = rf"(?i)^(?:fy|cy|yr?|year|x)?[ _]?({FULL_YEAR})(?:[-/–]((?:\d\d)?\d\d))?(?: ?[*(\[].*)?$"
    if not all(re.match(pattern, cell) for cell in text.dropna()[:20]):
        return text
    parts = text.str.extract(pattern)
    first, second = parts.astype(float).to_numpy().T
    lone = len(text) == 1 and second[0] <= 12 and not expected
    if lone or ((second - first) % 100 != 1)[~np.isnan(second)].any():
        return text  # 2001-02 is then a month
    return pd.Index(parts[0]).where(parts[0].notna(), text)


def period_starts(text: pd.Index, name: str, unit: str | None = None) -> tuple[pd.Index, str | None]:
    """A year with the number of a part of it as that part's first day, and which part that is.

    The part is the one that the cells name, or else `unit`, or the one that the numbers and the `name` suggest.
    """
    if unit in (None, *FRACTIONS) and (dated := dates_of_fractions(text, unit)):
        return dated
    if (parts := _parts(text)) is None:
        return text, None
    year, number = parts.year.to_numpy(), parts.number.to_numpy()
    written = _named_unit(parts.unit.iloc[0])
    if written == "half" and number.max() > 2:
        written = "week"  # S for semaine or semana
    if unit in FRACTIONS or (written and (written, unit) != ("week", "epiweek")):
        unit = written
    unit = unit or _likely_unit(year, number, name, all_digits=text.str.fullmatch(r"\d+([.,]\d+)?").all())
    if unit is None:
        return text, None
    starts = _starts(year, number, unit)
    if unit == "week" and np.isnat(starts).any() and not np.isnat(_starts(year, number, "epiweek")).any():
        unit, starts = "epiweek", _starts(year, number, "epiweek")
    cells = text.to_numpy(object, copy=True)
    cells[parts.index] = starts.astype(str)
    return pd.Index(cells, dtype="str"), unit


def _parts(text: pd.Index) -> pd.DataFrame | None:
    """The year, unit and number of the cells in the spelling that most have, by their position."""
    sample = [*map(_prepared, _sample(text))]
    for form in _SPELLINGS:
        if 2 * sum(bool(re.match(form, cell)) for cell in sample) > len(sample):
            parts = text.map(_prepared, na_action="ignore").str.extract(form).dropna(subset="year")
            year, digits = parts.year.astype(int), parts.number
            if digits.str.startswith("0").any() and text.str.contains(r"^\d{4}\.").any():
                digits = digits.str.ljust(2, "0")  # as a number, 2019.10 loses its zero
            long = LAST_SHORT_YEAR - (LAST_SHORT_YEAR - year) % 100
            return parts.assign(year=year.where(year > 99, long), number=digits.astype(int))
    return None


def _prepared(cell: str) -> str:
    cell = re.sub(_FOOTNOTE, "", " ".join(cell.lower().split()))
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
        if unit and top <= _HIGHEST[unit] and (number.min() > 0 or unit == "week"):
            return unit
    return _unit_by_numbers(pd.Series(year).groupby(number).nunique(), top, len(ends), all_digits)


def _unit_by_numbers(years_of: pd.Series, top: int, years: int, all_digits: bool) -> str | None:
    """`years_of` counts the years that have each number, and a typical year ends at `top`."""
    unit = next((unit for unit in ("month", "week", "day") if top <= _HIGHEST[unit]), None)
    if unit == "week" and years > 1 and top < 26:
        return None  # such as thirteen periods of four weeks
    if top in (2, 4) and years_of.get(1, 0) > 1 and len(years_of) == top:
        unit = "half" if top == 2 else "quarter"
    counts_up = len(years_of) == 1 or np.median(np.diff(years_of.index)) == 1
    return None if all_digits and (0 in years_of or not (counts_up or unit == "month")) else unit


def _starts(year: np.ndarray, number: np.ndarray, unit: str) -> np.ndarray:
    """NaT where the year has no such part."""
    january = (year - 1970).astype("M8[Y]")
    if unit in ("half", "quarter", "month"):
        starts = inside = (january.astype("M8[M]") + (number - 1) * 12 // HIGHEST[unit]).astype("M8[D]")
    elif unit == "day":
        starts = inside = january.astype("M8[D]") + (number - 1)
    else:
        # Week 1 holds 4 January, and a week belongs to the year of its fourth day.
        first_day = "Mon" if unit == "week" else "Sun"
        starts = np.busday_offset(january.astype("M8[D]") + 3, number - 1, "backward", first_day)
        inside = starts + 3
    return np.where(inside.astype("M8[Y]") == january, starts, np.datetime64("NaT", "D"))

"""The time column's cells as moments: dates, with or without a zone, or plain numbers."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, as_text, cast_all, is_text
from tsgraft.data.reading.dates import NUMERIC_DATE, SPREADSHEET_EPOCH, Readings, evenness, read_dates
from tsgraft.data.reading.decimal_years import FRACTIONS
from tsgraft.data.reading.numbers import loose_numbers, plain_numbers
from tsgraft.data.reading.options import ReadOptions
from tsgraft.data.reading.periods import plain_years, starts_of
from tsgraft.data.reading.time_names import names_a_date, names_a_stretch, unit_of

_EPOCH_SECONDS = (3e8, 4e9)  # 1979 to 2096
_SPREADSHEET_DAYS = (15_000, 70_000)  # 1941 to 2091


@dataclass(frozen=True)
class Moments:
    wall: np.ndarray  # datetime64[us] as the clock showed it, or floats
    utc: np.ndarray | None = None
    zone: str | None = None  # a name, or the latest offset
    date_order: str | None = None
    year_part: str | None = None  # what the number beside a year counted

    def times(self, elapsed: bool) -> np.ndarray:
        return self.utc if elapsed and self.utc is not None else self.wall

    def in_zone(self, zone: str, series: np.ndarray, cells: Cells, name: str) -> "Moments":
        if self.utc is not None:
            return _of_index(pd.DatetimeIndex(self.utc, tz="UTC").tz_convert(zone), self.date_order)
        # Of the hour that comes twice, the earlier row is summer time.
        newest_first = np.mean(np.diff(self.wall) < np.timedelta64(0)) > 0.5 if len(series) > 1 else False
        repeat = pd.MultiIndex.from_arrays([series, self.wall]).duplicated(
            "last" if newest_first else "first"
        )
        times = pd.DatetimeIndex(self.wall).tz_localize(zone, ambiguous=~repeat, nonexistent="NaT")
        if times.hasnans:
            raise TsgraftError(
                f"{cells.quote(name, times.isna().argmax())}, a time that the clocks of {zone} skipped. "
                "Set data.timezone to the zone that the times are written in."
            )
        return _of_index(times, self.date_order)


def read_moments(cells: Cells, names: list[str], options: ReadOptions, saved: Schema | None) -> Moments:
    name = names[0]
    column = cells.columns[name] if len(names) == 1 else _joined(cells, names)
    if isinstance(column, pd.DatetimeIndex):
        moments = _of_index(column)
    else:
        moments = _read_cells(cells, name, column, options, saved)
    if (unread := pd.isna(moments.wall)).any():
        position = unread.argmax()
        raise TsgraftError(
            f"{cells.quote(name, position)}, which cannot be read as a time. Correct it, or leave it out with "
            f"data.skip_rows=[{cells.rows[position]}]. For an unusual spelling set data.date_format, such as "
            "'%d.%m.%Y', or data.year_part; if this is not the time, set data.time_column to another "
            "column or to false."
        )
    return moments


def _joined(cells: Cells, names: list[str]) -> pd.Index:
    """Columns such as year, month and day, or date and time, as one column of text."""
    text = as_text(cells.columns[names[0]]).str.removesuffix(" 00:00:00")
    if text.isna().mean() > 0.4:  # a year or a date that is written once, above the rows that share it
        text = pd.Index(pd.Series(text).ffill())
    forms = {"quarter": r"q\1", "week": r"w\1", "doy": r"doy\1", "hour": r"\1:00"}
    forms |= {"month": r"m\1"} if len(names) == 2 else {}
    for name in names[1:]:
        # A workbook holds a time of day as a time on its day zero.
        part = as_text(cells.columns[name]).str.replace(r"^1899-12-3\d ", "", regex=True)
        if (unit := unit_of(name)) == "minute":
            text = text.str.removesuffix("00") + part.str.zfill(2)
        else:
            text = text + " " + part.str.replace(r"^(\d+)$", forms.get(str(unit), r"\1"), regex=True)
    return text


def _of_index(times: pd.DatetimeIndex, date_order: str | None = None) -> Moments:
    if times.tz is None:
        return Moments(times.to_numpy().astype("M8[us]"), date_order=date_order)
    wall, utc = (
        naive.to_numpy().astype("M8[us]") for naive in (times.tz_localize(None), times.tz_convert(None))
    )
    return Moments(wall, utc, pa.array(times[:1]).type.tz, date_order)


def _read_cells(
    cells: Cells, name: str, column: pd.Index, options: ReadOptions, saved: Schema | None
) -> Moments:
    may_be_iso = is_text(column) and options.date_format is None
    if may_be_iso and (iso := cast_all(pa.array(column), pa.timestamp("us"))) is not None:
        return Moments(iso)
    at, distinct = pd.factorize(column, use_na_sentinel=False)
    text, part = as_text(distinct), None
    if options.date_format is None:
        text, part = _starts(cells, name, text, options, saved)
        if (numbers := _as_numbers(name, text, saved)) is not None:
            return Moments(numbers[at])
    readings = read_dates(text, options.date_format)
    if saved and saved.date_format and min(readings.unread.values()) == len(text):
        readings = read_dates(text)
    order, wall = _choose_order(readings, cells, name, at, options.date_order, saved)
    moments = Moments(wall[at], date_order=order, year_part=part)
    return moments if readings.offsets is None else _with_offsets(moments, readings.offsets[at], cells, name)


def _with_offsets(moments: Moments, offsets: np.ndarray, cells: Cells, name: str) -> Moments:
    if (bare := np.isnat(offsets) & ~np.isnat(moments.wall)).any():
        raise TsgraftError(
            f"{cells.quote(name, bare.argmax())}, without the UTC offset that other rows have. Add it."
        )
    utc = moments.wall - offsets
    latest = offsets[utc.astype(np.int64).argmax()].item() or timedelta()
    return replace(moments, utc=utc, zone=re.sub("UTC(?=.)", "", str(timezone(latest))))


def _starts(
    cells: Cells, name: str, text: pd.Index, options: ReadOptions, saved: Schema | None
) -> tuple[pd.Index, str | None]:
    """Cells that name a stretch of time as its start, and the part of a year that they count, if any."""
    if saved is not None and saved.freq is None:
        return plain_years(text, expected=True), None
    part = options.year_part or (saved.year_part if saved else None)
    if saved is not None and saved.freq and part is None:
        part = {"W": "week", "M": "month"}.get(saved.freq[0])
    starts, found = starts_of(text, name, part)
    if found not in (None, "month", *FRACTIONS, part) and not re.search("[A-Za-z]", text.dropna()[0]):
        cells.notes.append(
            f"Times such as {text.dropna()[0]!r} were read as a year and its {found}. "
            "If that is wrong, set data.year_part."
        )
    return starts, found


def _as_numbers(name: str, text: pd.Index, saved: Schema | None) -> np.ndarray | None:
    """None unless the cells are numbers, and not dates such as 20240131 or 202401."""
    if plain_numbers(text) is None and text.str.fullmatch(r"-?\d+(,\d+)?").mean() <= 0.5:
        return None
    if saved is not None and saved.freq is None:
        return loose_numbers(text)
    return (
        None if text.str.fullmatch(NUMERIC_DATE).mean() > 0.9 else _counted_dates(name, loose_numbers(text))
    )


def _counted_dates(name: str, numbers: np.ndarray) -> np.ndarray:
    """Unix times and spreadsheet day numbers as dates; any other numbers as they are."""
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    if np.isnan(numbers).all():
        return numbers
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS[0] * per_second <= low and high <= _EPOCH_SECONDS[1] * per_second:
            return np.round(numbers * (1e6 / per_second)).astype("M8[us]")
    dated = names_a_date(name) or (names_a_stretch(name) and unit_of(name) != "day")  # days may be a count
    if dated and _SPREADSHEET_DAYS[0] <= low and high <= _SPREADSHEET_DAYS[1]:
        return SPREADSHEET_EPOCH.astype("M8[us]") + np.round(numbers * 86_400).astype("m8[s]")
    return numbers


def _choose_order(
    readings: Readings, cells: Cells, name: str, at: np.ndarray, given: str | None, saved: Schema | None
) -> tuple[str | None, np.ndarray]:
    """The order that reads most cells; among several, the saved one or the only evenly spaced one."""
    by_order, unread = readings.by_order, readings.unread
    if None in by_order or given is not None:
        return given, by_order[None if None in by_order else given]
    orders = [order for order in by_order if unread[order] == min(unread.values())]
    first = by_order[orders[0]]
    if saved and saved.date_order in orders:
        return saved.date_order, by_order[saved.date_order]
    if len(orders) == 1 or min(unread.values()) > 0:
        return orders[0], first
    differs = np.any([by_order[order] != first for order in orders], axis=0)
    if not differs.any():
        return None, first
    evenly = {order: evenness(by_order[order]) for order in orders}
    best, second = sorted(orders, key=lambda order: -evenly[order])[:2]
    example = cells.quote(name, differs[at].argmax())
    if evenly[best] > 0.6 and evenly[second] < 0.3:
        cells.notes.append(
            f"The dates were read in the order {best}, the only one that spaces them evenly. "
            "If that is wrong, set data.date_order."
        )
        return best, by_order[best]
    words = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    choices = " or ".join(f"data.date_order={order} ({words[str(order)]})" for order in orders)
    raise TsgraftError(f"{example}, and no date there tells the day from the month. Set {choices}.")

"""Dates in text, in any usual spelling."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tsgraft.data.reading.cells import cast_all

_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONE_HOURS |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?|\d{1,2} ?[ap]m"
FULL_YEAR = r"(?:1[6-9]|2[01])\d\d"
_YEAR, _MONTH = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])"
NUMERIC_DATE = rf"{_YEAR}{_MONTH}(?:[0-3]\d(?:[0-2]\d(?:\d\d){{0,2}})?)?|{_MONTH}\.{_YEAR}|{_YEAR}\.{_MONTH}"
_ZONE = rf"(?:utc|gmt)? ?[-+]\d\d?(?::?\d\d)?|{'|'.join(_ZONE_HOURS)}"
_PARTS = rf"^(?P<day>.*?)(?:(?:t|[ ,_]+(?:at )?)(?P<clock>{CLOCK}) ?(?P<zone>{_ZONE})?)?$"
_RESPELLINGS = (
    (r"\s+|[\x{a0}\x{202f}]", " "),
    (r"^(week (of|ending|ended|beginning|starting|commencing)|w/[ce]):? ", ""),
    (r"^(\d{8})[t _]?(\d\d)$", r"\1 \2:00"),
    (r"^(\d{8})[t _]?(\d\d)(\d\d)(z?)$", r"\1 \2:\3\4"),
    (r"^(\d{8})[t _]?(\d\d)(\d\d)(\d\d)(z|[-+]\d+)?$", r"\1 \2:\3:\4\5"),
)
# English, German, French, Spanish, Italian and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio januari",
    "february februar fevrier febrero febbraio februari",
    "march marz mrz mars marzo maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio mei",
    "june juni juin junio giugno",
    "july juli juillet julio luglio",
    "august aout agosto augustus",
    "september septembre septiembre settembre",
    "october oktober octobre octubre ottobre",
    "november novembre noviembre",
    "december dezember decembre diciembre dicembre",
)


def _any_short_form(names: str) -> str:
    forms = {name[:length] for name in names.split() for length in (3, 4, 5, None)} - {"jui"}
    return rf"\b({'|'.join(sorted(forms))})\b"


MONTH_NAME = "|".join(f"{name[:3]}(?:{name[3:]}|{name[3:4]})?" for name in " ".join(_MONTH_NAMES).split())
# Together these turn a day into numbers and three-letter months between single spaces.
_DAY_RESPELLINGS = (
    (r"^(\d{4})(\d\d)(\d\d)?$", r"\1 \2 \3"),
    (r"\p{Mn}", ""),
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    (r"(\d)([a-z])", r"\1 \2"),
    (r"([a-z])(\d)", r"\1 \2"),
    (r"\b((mon|tue|wed|thu|fri|sat|sun)(day|s|sday|nesday|r|rs|rsday|urday)?|of|de|m)\b", " "),
    *((_any_short_form(names), names[:3]) for names in _MONTH_NAMES),
    (r"[^a-z0-9]+", " "),
    (r"^ | $", ""),
)
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %b", "%Y %m", "%m %Y", "%Y")
_RARER_FORMATS = ("%d %b %y", "%b %d %y", "%b %y", "%G w %V %u")
_ORDERED_FORMATS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
LAST_SHORT_YEAR = 2049  # so 50 is 1950


@dataclass(frozen=True)
class Readings:
    """Wall-clock times, NaT where unreadable: under the key None if no order of day and month is involved."""

    by_order: dict[str | None, np.ndarray]
    offsets: np.ndarray | None = None  # from UTC, NaT where none is written

    @property
    def unread(self) -> dict[str | None, int]:
        return {order: int(np.isnat(times).sum()) for order, times in self.by_order.items()}


def read_dates(text: pd.Index, date_format: str | None = None) -> Readings:
    if date_format is not None:
        times = pd.to_datetime(text, format=date_format, errors="coerce", utc=True).tz_localize(None)
        offsets = np.zeros(len(text), "m8[us]") if "%z" in date_format else None
        return Readings({None: times.as_unit("us").to_numpy()}, offsets)
    cells = pa.array(text)
    if (iso := cast_all(cells, pa.timestamp("us"))) is not None:
        return Readings({None: iso})
    parts = pc.extract_regex(_respelled(pc.utf8_lower(cells.fill_null("")), _RESPELLINGS), _PARTS)
    # Each part has few distinct values, however many rows there are.
    (day_at, days), (clock_at, clocks), (zone_at, zones) = (
        pd.factorize(pd.array(pc.struct_field(parts, part).fill_null(""), dtype="str"))
        for part in ("day", "clock", "zone")
    )
    days = pd.Index(_respelled(pa.array(pd.Index(days).str.normalize("NFD")), _DAY_RESPELLINGS), dtype="str")
    time_of_day = np.array([_time_of_day(clock) for clock in clocks], "m8[us]")[clock_at]
    offsets = np.array([_offset(zone) for zone in zones], "m8[us]")[zone_at] if any(zones) else None
    plain = _first_fit(days, _PLAIN_FORMATS + _RARER_FORMATS, np.full(len(days), "NaT", "M8[us]"))
    ordered = {order: _first_fit(days, formats, plain) for order, formats in _ORDERED_FORMATS.items()}
    if all(np.array_equal(reading, plain, equal_nan=True) for reading in ordered.values()):
        return Readings({None: plain[day_at] + time_of_day}, offsets)
    return Readings({order: reading[day_at] + time_of_day for order, reading in ordered.items()}, offsets)


def is_month(name: str) -> bool:
    return bool(re.fullmatch(rf"({MONTH_NAME})\.?", name.lower().translate(str.maketrans("äéû", "aeu"))))


def evenness(times: np.ndarray) -> float:
    """The share of the periods between the first time and the last that are there."""
    gaps = np.diff(np.sort(pd.unique(times[~np.isnat(times)]))).astype(float)
    return float(np.quantile(gaps, 0.5, method="lower") / gaps.mean()) if len(gaps) else 1.0


def _respelled(text: pa.Array, changes: tuple[tuple[str, str], ...]) -> pa.Array:
    for pattern, replacement in changes:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _first_fit(days: pd.Index, formats: tuple[str, ...], times: np.ndarray) -> np.ndarray:
    times = times.copy()
    for form in formats:
        if not (unread := np.isnat(times)).any():
            break
        read = pd.to_datetime(days[unread], format=form, errors="coerce")
        if "%y" in form:
            read = read.where(read.year <= LAST_SHORT_YEAR, read - pd.DateOffset(years=100))
        times[unread] = read.as_unit("us").to_numpy()
    return times


def _time_of_day(clock: str) -> int | None:
    """In microseconds. 24:00 is the end of the day, as meters write it."""
    digits = clock.rstrip("apm. ").replace(",", ".") or "0"
    hours, minutes, seconds = [*map(float, digits.split(":")), 0, 0][:3]
    if "m" in clock:
        hours = hours % 12 + 12 * ("p" in clock)
    valid = hours <= 24 and minutes < 60 and seconds < 61
    return round((hours * 3600 + minutes * 60 + seconds) * 1e6) if valid else None


def _offset(zone: str) -> int | None:
    if not zone:
        return None
    if zone in _ZONE_HOURS:
        return _ZONE_HOURS[zone] * 3600 * 10**6
    digits = "".join(filter(str.isdigit, zone))
    minutes = int(digits) * 60 if len(digits) < 3 else int(digits[:-2]) * 60 + int(digits[-2:])
    return minutes * 60 * 10**6 * (-1 if "-" in zone else 1)

"""The grid of a table's times: from labels to whole-numbered ticks and back."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from tsgraft.core.errors import TsgraftError

DAY = 86_400_000_000  # times are counted in microseconds
YEAR = 365.25 * DAY
WEEKDAYS = "1111100"
_DURATIONS = {"microseconds": 1, "open days": DAY, "half months": YEAR / 24, "months": YEAR / 12}
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}
# Aliases that pandas has retired, and that people still type.
_RENAMED = {"H": "h", "T": "min", "S": "s", "d": "D", "w": "W", "M": "MS", "Q": "QS", "Y": "YS", "A": "YS"}


@dataclass(frozen=True)
class Step:
    """What a frequency means."""

    unit: str  # "microseconds", "open days", "half months" or "months"
    count: int
    month_end: bool = False
    on_weekday: bool = False  # a month is labelled by its first or last weekday
    mid_month: int = 15  # the day of half months that the alias names, as in SMS-15

    @property
    def duration(self) -> float:
        return self.count * _DURATIONS[self.unit]


@cache
def step_of(freq: str) -> Step:
    name = freq.lstrip("0123456789")
    try:
        offset = to_offset(freq.removesuffix(name) + _RENAMED.get(name, name))
    except ValueError:
        offset = None
    if offset is not None and offset.n > 0:
        if isinstance(offset, offsets.Tick):
            return Step("microseconds", max(1, offset.nanos // 1000))
        if isinstance(offset, offsets.Day | offsets.Week):
            return Step("microseconds", offset.n * DAY * (7 if isinstance(offset, offsets.Week) else 1))
        code = offset.rule_code.partition("-")[0]
        if code in ("B", "C") and offset.n == 1:
            return Step("open days", 1)
        if isinstance(offset, offsets.SemiMonthBegin | offsets.SemiMonthEnd) and offset.n == 1:
            return Step("half months", 1, code == "SME", mid_month=offset.day_of_month)
        period, edge = code.removeprefix("B")[:1], code.removeprefix("B")[1:]
        if period in _MONTHS_IN and edge in ("S", "E"):
            return Step("months", offset.n * _MONTHS_IN[period], edge == "E", code.startswith("B"))
    raise TsgraftError(
        f"data.freq={freq} is not a known frequency. Use s, min, h, D, B (business days), W, "
        "SMS (twice a month), MS or ME (month start or end), QS, QE, YS or YE, or a multiple such as 15min."
    )


def seasons_of(freq: str, rows: int, open_days: str | None = None) -> tuple[float, ...]:
    """The calendar's cycles, in steps. Daily data gets the year only once it has seen two."""
    step = step_of(freq)
    if step.unit in ("months", "half months"):
        cycles = [YEAR / step.duration]
    elif step.count < DAY and step.unit == "microseconds":
        cycles = [span / step.count for span in (DAY / 24, DAY, 7 * DAY)]
        cycles = cycles[:2] if step.count < 60_000_000 else cycles[1:]
    else:
        week = (open_days or WEEKDAYS).count("1") if step.unit == "open days" else 7 * DAY / step.count
        year = week * YEAR / (7 * DAY)
        cycles = [week, year] if week < 2 or rows >= 2 * year else [week]
    return tuple(round(float(cycle), 4) for cycle in cycles if cycle >= 2)


@dataclass(frozen=True)
class Clock:
    """An origin with a UTC offset counts elapsed time; one without follows the wall clock."""

    freq: str
    origin: pd.Timestamp
    timezone: str | None = None
    open_days: str | None = None  # Monday to Sunday, "1" where there is a row

    def positions(self, times: np.ndarray) -> np.ndarray:
        """Steps from the origin to each datetime64[us]; fractional for a time that is off the grid."""
        step, origin = step_of(self.freq), self._origin
        if step.unit == "microseconds":
            return (times - origin).astype(np.int64) / step.count
        if step.unit == "months":
            return (times.astype("M8[M]") - origin.astype("M8[M]")).astype(np.int64) / step.count
        if step.unit == "half months":
            months = (times.astype("M8[M]") - origin.astype("M8[M]")).astype(np.int64)
            ticks = np.arange(2 * months.min() - 1, 2 * months.max() + 3)
            return np.interp(times.astype(np.int64), self._naive_times(ticks).astype(np.int64), ticks)
        days, mask = times.astype("M8[D]"), self.open_days or WEEKDAYS
        # Counted from before every day, because NumPy counts a backward range differently.
        start = min(days.min(), origin.astype("M8[D]"))
        count = np.busday_count(start, days, mask) - np.busday_count(start, origin.astype("M8[D]"), mask)
        return count - 0.5 * ~np.is_busday(days, mask)

    def times(self, ticks: np.ndarray) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex(self._naive_times(ticks))
        if self.origin.tz is not None:
            return times.tz_localize("UTC").tz_convert(self.timezone or self.origin.tz)
        if self.timezone is None:
            return times
        return times.tz_localize(self.timezone, np.ones(len(times), bool), nonexistent="shift_forward")

    @property
    def _origin(self) -> np.datetime64:
        return self.origin.to_datetime64().astype("M8[us]")

    def _naive_times(self, ticks: np.ndarray) -> np.ndarray:
        step, origin = step_of(self.freq), self._origin
        if step.unit == "microseconds":
            return origin + (ticks * step.count).astype("m8[us]")
        day = origin.astype("M8[D]")
        if step.unit == "open days":
            return np.busday_offset(day, ticks, "forward", self.open_days or WEEKDAYS) + (origin - day)
        if step.unit == "half months":  # the origin is the first of a month's two times
            months = origin.astype("M8[M]") + ticks // 2
            first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
            second = last if step.month_end else first + (step.mid_month - 1)
            return np.where(ticks % 2, second, first + (self.origin.day - 1)) + (origin - day)
        months = origin.astype("M8[M]") + (ticks * step.count).astype("m8[M]")
        first, days = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
        if not step.month_end:
            days = first if step.on_weekday else np.minimum(first + (self.origin.day - 1), days)
        if step.on_weekday:
            days = np.busday_offset(days, 0, "backward" if step.month_end else "forward")
        return days + (origin - day)

"""The grids that a set of dates may lie on, likeliest first."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tsgraft.core.clock import DAY, WEEKDAYS, YEAR, Clock, step_of

_UNITS = {"D": DAY, "h": DAY // 24, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
_ROUND_STEPS = np.outer([10**6, 60 * 10**6], [1, 2, 3, 5, 10, 15, 20, 30]).ravel().tolist()
_ROUND_STEPS += [DAY // share for share in (24, 12, 8, 6, 4, 3, 2, 1)] + [7 * DAY]
_MONTH = YEAR / 12


def likely_clocks(times: np.ndarray, gaps: np.ndarray) -> Iterator[Clock]:
    """`gaps` are the microseconds, all above zero, between neighbouring times of a series."""
    sizes, counts = np.unique(gaps, return_counts=True)
    usual, middle = int(sizes[counts.argmax()]), float(np.median(gaps))
    months = round(usual / _MONTH)
    same_day_of_month = months and len(np.unique(pd.DatetimeIndex(times).day)) == 1
    if months and abs(usual - months * _MONTH) < 4 * DAY and (same_day_of_month or (sizes % usual).any()):
        yield monthly_clock(times, months)
        return
    if abs(middle - _MONTH / 2) < 3 * DAY and (sizes % usual).any() and (clock := half_monthly_clock(times)):
        yield clock
    for step in _likely_steps(sizes, counts, middle):
        clock = fixed_clock(times, step)
        yield _without_closed_days(clock, times) if step == DAY else clock


def _likely_steps(sizes: np.ndarray, counts: np.ndarray, middle: float) -> list[int]:
    """From the distinct gaps, how often each comes, and their median."""
    usual, gaps = int(sizes[counts.argmax()]), counts.sum()
    rounded = min(_ROUND_STEPS, key=lambda step: abs(step / middle - 1))
    steps = [usual] if counts.max() >= 0.3 * gaps else []
    steps += [rounded] if abs(rounded / middle - 1) < 0.15 else []
    steps += [int(sizes[0])] if counts[0] >= 0.05 * gaps else []
    steps += [DAY] if usual < 7 * DAY and not (sizes % DAY).any() else []
    if abs(rounded / usual - 1) < 0.02 and (sizes % usual).any():  # 3,599 s is a jittered hour
        steps.sort(key=lambda step: step != rounded)
    return [*dict.fromkeys(steps or [max(1, round(middle))])]


def given_clock(times: np.ndarray, freq: str) -> Clock:
    """The grid of the user's frequency that passes through these times, if any does."""
    step = step_of(freq)
    if step.unit == "months":
        return monthly_clock(times, step.count)
    if step.unit == "half months":
        return half_monthly_clock(times) or binning_clock(times, freq)
    if step.unit == "open days":
        return replace(fixed_clock(times, DAY), freq="B")
    return fixed_clock(times, step.count)


def binning_clock(times: np.ndarray, freq: str) -> Clock:
    """The calendar's own periods of a frequency, each labelled by its start."""
    step, first = step_of(freq), pd.Timestamp(times.min())
    if step.unit == "months":
        month = (first.month - 1) // step.count * step.count + 1
        return Clock(_month_alias(step.count, "S"), pd.Timestamp(first.year, month, 1))
    if step.unit == "half months":
        return Clock(freq, pd.Timestamp(first.year, first.month, step.mid_month if step.month_end else 1))
    if step.unit == "open days":
        return Clock("B", pd.offsets.BDay().rollback(first.normalize()))
    origin = first.normalize() - pd.Timedelta(days=first.day_of_week * (step.count % (7 * DAY) == 0))
    length = pd.Timedelta(step.count, "us")
    origin += (first - origin) // length * length
    return Clock(_fixed_alias(step.count, origin), origin)


def fixed_clock(times: np.ndarray, step: int) -> Clock:
    first = times.min()
    strays = ((times - first).astype(np.int64) + step // 2) % step - step // 2
    middle = int(np.quantile(strays, 0.5, method="lower"))
    origin = pd.Timestamp(first + np.timedelta64(middle, "us"))
    if np.mean(strays == middle) < 0.5:
        origin = origin.round(pd.Timedelta(min(step, DAY // 24), "us"))
    return Clock(_fixed_alias(step, origin), origin)


def monthly_clock(times: np.ndarray, months: int) -> Clock:
    dates = pd.DatetimeIndex(np.unique(times))
    for weekday, edge in ("", "E"), ("", "S"), ("B", "E"), ("B", "S"):
        clock = Clock(weekday + _month_alias(1, edge), dates[0])
        labels = clock.times(clock.positions(dates.to_numpy()).astype(np.int64))
        if np.mean(labels.normalize() == dates.normalize()) > (0.8 if weekday else 0.99):
            return replace(clock, freq=_month_alias(months, edge, weekday))
    day = int(np.bincount(dates.day).argmax())
    if day >= 28:
        return Clock(_month_alias(months, "E"), dates[0])
    return Clock(_month_alias(months, "S"), dates[0].replace(day=day))


def half_monthly_clock(times: np.ndarray) -> Clock | None:
    """The grid of the two days of the month that most times lie on, such as the 1st and the 15th."""
    dates = pd.DatetimeIndex(np.unique(times))
    days = np.where(dates.is_month_end, 31, dates.day)
    first, second = sorted(np.bincount(days, minlength=32).argsort()[-2:].tolist())
    if np.isin(days, (first, second)).mean() < 0.55 or not 12 <= second - first <= 18 or first == 0:
        return None
    freq = f"SME-{first}" if second > 27 else f"SMS-{second}"
    return Clock(freq, dates[0].replace(day=first))


def _without_closed_days(clock: Clock, times: np.ndarray) -> Clock:
    """Business days, where some days of the week have no row in three weeks or more."""
    days = np.round(clock.positions(times)).astype(np.int64)
    seen = np.bincount((days + clock.origin.day_of_week) % 7, minlength=7) > 0
    mask = "".join("1" if day else "0" for day in seen)
    if seen.all() or days.max() < (12 if mask == WEEKDAYS else 21):
        return clock
    return replace(clock, freq="B") if mask == WEEKDAYS else replace(clock, freq="C", open_days=mask)


def _month_alias(months: int, edge: str, weekday: str = "") -> str:
    count, period = next(
        (months // size, name) for name, size in (("Y", 12), ("Q", 3), ("M", 1)) if not months % size
    )
    return f"{count if count > 1 else ''}{weekday}{period}{edge}"


def _fixed_alias(step: int, origin: pd.Timestamp) -> str:
    units = {f"W-{origin.day_name()[:3].upper()}": 7 * DAY} | _UNITS
    count, unit = next((step // size, unit) for unit, size in units.items() if not step % size)
    return f"{count if count > 1 else ''}{unit}"

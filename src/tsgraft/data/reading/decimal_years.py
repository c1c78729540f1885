"""Years with a fraction, such as 2015.0417, as the months or days that they stand for."""

import numpy as np
import pandas as pd

from tsgraft.data.reading.dates import FULL_YEAR

FRACTIONS = ("fraction", "day_fraction", "julian_fraction")
_FEWEST = 6


def dates_of_fractions(text: pd.Index, unit: str | None) -> tuple[pd.Index, str] | None:
    """The dates and their kind of fraction: `unit`, or else the one that spaces them evenly, if any does."""
    if not len(text) or not text.str.fullmatch(rf"{FULL_YEAR}([.,]\d+)?").all():
        return None
    years = text.str.replace(",", ".").astype(float).to_numpy()
    if not (unit := unit or _likely_fraction(np.unique(years))):
        return None
    # The margin makes up for rounding. A fraction may mark a month's or a day's start, or its middle.
    margin, step = (0.1, "M8[M]") if unit == "fraction" else (0.25, "M8[D]")
    starts = np.floor(_counted(years, unit) + margin).astype(np.int64).astype(step).astype("M8[D]")
    return pd.Index(starts.astype(str), dtype="str"), unit


def _counted(years: np.ndarray, unit: str) -> np.ndarray:
    """Months or days since 1970."""
    if unit == "fraction":
        return 12 * (years - 1970)
    if unit == "julian_fraction":  # of years of 365.25 days, from noon on 1 January 2000
        return 365.25 * (years - 2000) + 10_957.5
    first, end = (
        (years.astype(int) - since).astype("M8[Y]").astype("M8[D]").astype(int) for since in (1970, 1969)
    )
    return first + years % 1 * (end - first)


def _likely_fraction(years: np.ndarray) -> str | None:
    if len(years) < _FEWEST:
        return None
    months = np.diff(_counted(years, "fraction"))
    if any(np.mean(np.abs(months - step) < 0.15) > 0.9 for step in (1, 3)):
        return "fraction"
    if not any(abs(np.quantile(np.diff(years), 0.5) * 365.25 - days) < 0.15 for days in (1, 7)):
        return None
    # On the right scale, all fall at the same time of day.
    alike = {unit: abs(np.exp(2j * np.pi * _counted(years, unit)).mean()) for unit in FRACTIONS[1:]}
    best = max(alike, key=lambda unit: alike[unit] + 0.02 * (unit == "day_fraction"))
    return best if alike[best] > 0.7 else None

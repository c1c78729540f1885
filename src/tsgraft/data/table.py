"""A clean table: what every reader and simulator returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.data.clock import Clock
from tsgraft.errors import TsgraftError


@dataclass(frozen=True)
class Schema:
    """What the columns mean. It is saved with a model as JSON, and later files are read by it."""

    targets: tuple[str, ...]
    past: tuple[str, ...] = ()  # covariates seen up to the cutoff only
    known: tuple[str, ...] = ()  # covariates known for the future too
    time_column: str | None = None
    id_column: str | None = None
    freq: str | None = None  # a pandas alias; None without dates
    origin: str | None = None  # the time of tick 0
    seasons: tuple[float, ...] = ()  # cycle lengths in steps, shortest first
    step: float = 1  # between two labels, where the time column holds numbers
    timezone: str | None = None
    open_days: str | None = None  # Monday to Sunday, "1" where business-day data has a row
    # How the training file was read, so that a short later file is read the same way.
    time_parts: tuple[str, ...] = ()  # further columns that complete the time, such as month and day
    id_parts: tuple[str, ...] = ()  # further columns that complete the id
    binned: bool = False  # rows are put in the period that holds them
    date_order: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    duplicates: str | None = None
    missing: tuple[str, ...] = ()
    max_gap: int | None = None

    @property
    def channels(self) -> tuple[str, ...]:
        return self.targets + self.past + self.known

    @property
    def calendar_names(self) -> tuple[str, ...]:
        return tuple(f"{wave}(cycle of {season:g})" for season in self.seasons for wave in ("sin", "cos"))

    @property
    def clock(self) -> Clock:
        assert self.freq is not None and self.origin is not None
        return Clock(self.freq, pd.Timestamp(self.origin), self.timezone, self.open_days)

    def times(self, ticks: np.ndarray) -> pd.Index:
        if self.freq is not None:
            return self.clock.times(ticks)
        origin = float(self.origin or 0)
        if origin % 1 or self.step % 1:
            return pd.Index(np.round(origin + ticks * self.step, 9))
        return pd.Index(int(origin) + ticks * int(self.step))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Schema":
        lists: dict[str, Any] = {
            key: tuple(value) for key, value in fields.items() if isinstance(value, list)
        }
        return cls(**fields | lists)


@dataclass(frozen=True)
class Table:
    """Regular series stacked end to end, on one shared clock of whole-numbered ticks.

    A series ends at its last observed target. Values of known covariates after that are in `ahead`.
    """

    schema: Schema
    values: np.ndarray  # [row, channel], float64, NaN where missing
    ticks: np.ndarray  # [row], int64, consecutive within a series
    bounds: np.ndarray  # [series + 1]: series i is rows bounds[i] to bounds[i + 1]
    ids: tuple[Any, ...] | None = None
    ahead: np.ndarray | None = None  # [series, step, known], NaN where not given
    notes: tuple[str, ...] = ()  # what a user should be told, such as columns left out
    stamps: pd.DatetimeIndex | None = None  # the labels of ticks 0, 1, ..., where they stray from the grid

    @classmethod
    def single(cls, schema: Schema, values: np.ndarray, **fields: Any) -> "Table":
        """One series whose first row is tick 0."""
        values = np.ascontiguousarray(values, dtype=np.float64)
        return cls(schema, values, np.arange(len(values)), np.array([0, len(values)]), **fields)

    def matching(self, schema: Schema | None) -> "Table":
        """This table, once it is seen to hold what a saved model was trained on."""
        if schema is not None and (schema.channels, schema.freq) != (self.schema.channels, self.schema.freq):
            raise TsgraftError(
                "The model was trained on other columns or another frequency than this data set has. "
                "Choose the data that it was trained on, or give a file with data.path=."
            )
        return self

    def times(self, ticks: np.ndarray) -> pd.Index:
        """The user's time labels for any ticks, also past the end of the data."""
        ticks = np.asarray(ticks, dtype=np.int64)
        if self.stamps is None:
            return self.schema.times(ticks)
        nearest = ticks.clip(0, len(self.stamps) - 1)
        return self.stamps[nearest] + (self.schema.times(ticks) - self.schema.times(nearest))

    def require_ahead(self, horizon: int) -> np.ndarray:
        """The series to forecast. Every known covariate must be given for their whole horizon.

        A series that lacks them and ended more than a horizon before the others is over, and is left out.
        """
        known = self.schema.known
        lacking = np.ones((len(self.bounds) - 1, horizon, len(known)), bool)
        if self.ahead is not None:
            lacking[:, : self.ahead.shape[1]] = np.isnan(self.ahead[:, :horizon])
        ends = self.ticks[self.bounds[1:] - 1]
        over = lacking.any(axis=(1, 2)) & (ends < ends.max() - horizon)
        lacking[over] = False
        if not lacking.any():
            return np.flatnonzero(~over)
        series, step, channel = np.argwhere(lacking)[0]
        first, gap, last = self.times(self.ticks[self.bounds[series + 1] - 1] + [1, step + 1, horizon])
        whose = "" if self.ids is None else f" of {self.schema.id_column} {self.ids[series]!r}"
        raise TsgraftError(
            f"The known covariate {known[channel]!r}{whose} has no value for {gap}. Add the {horizon} rows "
            f"from {first} to {last}, with {', '.join(known)} filled in and the targets left empty."
        )

    def calendar(self, ticks: np.ndarray) -> np.ndarray:
        """[tick, feature] float32 phases, in the order of `Schema.calendar_names`."""
        angle = 2 * np.pi * ticks[:, None] / np.array(self.schema.seasons, dtype=float)
        return (
            np.stack([np.sin(angle), np.cos(angle)], -1)
            .reshape(len(ticks), 2 * angle.shape[1])
            .astype(np.float32)
        )

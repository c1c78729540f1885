"""A clean table: what every reader and simulator returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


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

    @property
    def channels(self) -> tuple[str, ...]:
        return self.targets + self.past + self.known

    @property
    def calendar_names(self) -> tuple[str, ...]:
        return tuple(f"{wave}(cycle of {season:g})" for season in self.seasons for wave in ("sin", "cos"))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Schema":
        return cls(
            **{key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
        )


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

    def times(self, ticks: np.ndarray) -> pd.Index:
        """The user's time labels for any ticks, also past the end of the data."""
        if self.schema.freq is None:
            return pd.Index(ticks)
        return pd.date_range(self.schema.origin, periods=int(ticks.max()) + 1, freq=self.schema.freq)[ticks]

    def calendar(self, ticks: np.ndarray) -> np.ndarray:
        """[tick, feature] float32 phases, in the order of `Schema.calendar_names`."""
        angle = 2 * np.pi * ticks[:, None] / np.array(self.schema.seasons, dtype=float)
        return np.stack([np.sin(angle), np.cos(angle)], -1).reshape(len(ticks), -1).astype(np.float32)

"""What a table's columns mean, and what is asked of a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.clock import Clock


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
    static: tuple[str, ...] = ()  # columns with one value for each series
    # The values that the fit saw in each past or known covariate of text. A table holds their positions.
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    # How the training file was read, so that a short later file is read the same way.
    time_parts: tuple[str, ...] = ()  # further columns that complete the time, such as month and day
    id_parts: tuple[str, ...] = ()  # further columns that complete the id
    text_labels: tuple[str, ...] = ()  # id and static columns that are text, whatever a later file holds
    binned: bool = False  # rows are put in the period that holds them
    date_order: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    duplicates: str | None = None
    missing: tuple[str, ...] = ()
    missing_codes: bool | None = None
    found_codes: tuple[tuple[str, float], ...] = ()  # a column, and a number that meant "no value" in it
    max_gap: int | None = None
    year_part: str | None = None
    times_across: bool | None = None
    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    skipped: tuple[tuple[int, int], ...] = ()  # a row that was left out, and a checksum of its cells

    @property
    def channels(self) -> tuple[str, ...]:
        return self.targets + self.past + self.known

    @property
    def naive_lag(self) -> int:
        """The shortest cycle if that is whole, and else one step: a year is no number of weeks."""
        return int(self.seasons[0]) if self.seasons and not self.seasons[0] % 1 else 1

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


@dataclass(frozen=True)
class Task:
    """All that a model needs to know of the data in order to be built."""

    schema: Schema
    context: int
    horizon: int
    counts: bool = False  # the targets' training rows are whole numbers, none below zero
    history: int = 0  # the rows that a model without a fixed context may read, at least `context`
    length: int = 0  # the rows of a typical series

    def __post_init__(self) -> None:
        object.__setattr__(self, "history", max(self.history, self.context))

    @property
    def season(self) -> int:
        """The shortest cycle, in whole steps."""
        return round(self.schema.seasons[0]) if self.schema.seasons else 1

    @property
    def n_targets(self) -> int:
        return len(self.schema.targets)

    @property
    def n_channels(self) -> int:
        return len(self.schema.channels)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Task":
        options: Any = fields | {"schema": Schema(**_with_tuples(fields["schema"]))}
        return cls(**options)


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value

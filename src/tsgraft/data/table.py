"""A clean table: what every reader and simulator returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema


@dataclass(frozen=True)
class Table:
    """Regular series stacked end to end, on one shared clock of whole-numbered ticks.

    A series ends at its last observed target. Values of known covariates after that are in `ahead`.
    """

    schema: Schema
    values: (
        np.ndarray
    )  # [row, channel], float64, NaN where missing; text as in `Schema.categories`, -1 if unseen
    ticks: np.ndarray  # [row], int64, consecutive within a series
    bounds: np.ndarray  # [series + 1]: series i is rows bounds[i] to bounds[i + 1]
    ids: tuple[Any, ...] | None = None  # whole numbers or tidied text; `str` of one is the same in every file
    ahead: np.ndarray | None = None  # [series, step, known], NaN where not given
    notes: tuple[str, ...] = ()  # what a user should be told, such as columns left out
    stamps: pd.DatetimeIndex | None = None  # the labels of ticks 0, 1, ..., where they stray from the grid
    test_end: int | None = None  # the first tick that a benchmark's protocol no longer scores
    labels: pd.DataFrame | None = (
        None  # a row for each series: its id and static columns, as the user gave them
    )

    empty_rows: np.ndarray | None = None  # [series]: how many rows without a target follow its last

    def __post_init__(self) -> None:
        if self.labels is None and self.ids is not None:
            object.__setattr__(self, "labels", pd.DataFrame({self.schema.id_column or "id": self.ids}))

    @cached_property
    def series(self) -> np.ndarray:
        """Each row's series."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    @property
    def id_labels(self) -> pd.Index:
        """What a forecast calls each series: its id in the user's type, or the text that joins its parts."""
        assert self.labels is not None
        return pd.Index(self.ids) if self.schema.id_parts else pd.Index(self.labels.iloc[:, 0].array)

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

    @cached_property
    def seasonal_errors(self) -> np.ndarray:
        """[row, target]: the seasonal naive forecast's mean absolute error over the series' rows up to each."""
        targets = pd.DataFrame(self.values[:, : len(self.schema.targets)])
        changes = targets.groupby(self.series).diff(self.schema.naive_lag).abs()
        sums, counts = (part.groupby(self.series).cumsum() for part in (changes.fillna(0), changes.notna()))
        return (sums / counts).to_numpy()

    def ticks_at(self, cutoffs: Any) -> np.ndarray:
        """The last tick at or before each of the user's times, in order."""
        ticks = np.arange(self.ticks.min(), self.ticks.max() + 1)
        times, given = self.times(ticks), [*cutoffs] if pd.api.types.is_list_like(cutoffs) else [cutoffs]
        try:
            if isinstance(times, pd.DatetimeIndex):
                # One at a time, as their UTC offsets may differ.
                parsed = (pd.Timestamp(str(time)) for time in given)
                zoned = [
                    time.tz_convert(times.tz) if time.tz else time.tz_localize(times.tz) for time in parsed
                ]
                wanted = pd.DatetimeIndex(zoned).as_unit(times.unit)
            else:
                wanted = pd.Index(given, float)
        except (ValueError, TypeError):
            wanted = times[:0]
        if not len(wanted) or not ((wanted >= times[0]) & (wanted <= times[-1])).all():
            raise TsgraftError(f"Cutoffs must be times from {times[0]} to {times[-1]}, not {cutoffs!r}.")
        return np.unique(ticks[times.searchsorted(wanted, "right") - 1])

    def until(self, tick: int) -> "Table":
        """As it stood at that time, without the series that began later."""
        kept, series = self.ticks <= tick, np.flatnonzero(self.ticks[self.bounds[:-1]] <= tick)
        bounds = np.append(0, np.bincount(self.series[kept])[series].cumsum())
        ids = self.ids and tuple(self.ids[number] for number in series)
        labels = None if self.labels is None else self.labels.iloc[series].reset_index(drop=True)
        return Table(
            self.schema, self.values[kept], self.ticks[kept], bounds, ids, stamps=self.stamps, labels=labels
        )

    def lacking_ahead(self, horizon: int) -> np.ndarray:
        """[series, step, known]: where a known covariate's future is not given."""
        lacking = np.ones((len(self.bounds) - 1, horizon, len(self.schema.known)), bool)
        if self.ahead is not None:
            lacking[:, : self.ahead.shape[1]] = np.isnan(self.ahead[:, :horizon])
        return lacking

    def require_ahead(self, horizon: int) -> np.ndarray:
        """The series to forecast. At least one must have every known covariate for its whole horizon.

        A series that lacks them and ended more than a horizon before the others is over, and is left out.
        """
        known, lacking = self.schema.known, self.lacking_ahead(horizon)
        ends = self.ticks[self.bounds[1:] - 1]
        over = lacking.any(axis=(1, 2)) & (ends < ends.max() - horizon)
        lacking[over] = False
        if not lacking[~over].any(axis=(1, 2)).all():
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

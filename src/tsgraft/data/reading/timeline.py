"""Each row's tick on one regular grid, which is found in the data or was saved with a model."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.clock import DAY, YEAR, Clock, seasons_of, step_of
from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.frequency import binning_clock, given_clock, likely_clocks
from tsgraft.data.reading.moments import Moments
from tsgraft.data.reading.options import ReadOptions

_JITTER = 0.3  # of a step: a time this near to a free tick is moved onto it
_STRANDED = 20  # a gap this many times longer than the rows beyond it is taken for a typing error


@dataclass(frozen=True)
class Timeline:
    cells: Cells
    name: str
    moments: Moments
    series: np.ndarray
    options: ReadOptions

    def find(self) -> tuple[np.ndarray, dict[str, Any]]:
        """The ticks, and the fields of a `Schema` that describe their grid."""
        moments = self.moments
        if moments.wall.dtype.kind == "f":
            return self._find_in_numbers()
        if self.options.timezone is not None:
            moments = moments.in_zone(self.options.timezone, self.series, self.cells, self.name)
        clock, binned, positions = self._best_clock(moments)
        cure = (
            f"Most times are {clock.freq} apart. Correct it, or put each row in its period with, for example, "
            f"data.freq={clock.freq} data.duplicates=mean."
        )
        ticks = self._ticks(positions, binned, cure, clock.freq)
        fields = asdict(clock) | {"origin": clock.origin.isoformat(), "binned": binned}
        fields |= {"date_order": moments.date_order, "year_part": self.moments.year_part}
        return ticks, fields | {"seasons": seasons_of(clock.freq, int(np.ptp(ticks)) + 1, clock.open_days)}

    def place(self, schema: Schema) -> np.ndarray:
        """The ticks on a saved model's grid."""
        every, asked = schema.freq or f"{schema.step:g}", self.options.freq
        if (self.moments.wall.dtype.kind == "f") != (schema.freq is None):
            kind = "numbers" if schema.freq is None else "dates"
            raise TsgraftError(
                f"{self.cells.quote(self.name, 0)}, but the model was trained on {kind} there."
            )
        cure = f"The model was trained on the frequency {every}: bring data of that frequency, or train anew."
        ticks = self._ticks(self._positions_on(schema), schema.binned, cure, schema.freq)
        if len(gaps := self._gaps(ticks)) and gaps.min() > 1:
            raise TsgraftError(f"The times in {self.name!r} are {gaps.min()} or more steps apart. {cure}")
        if asked and schema.freq and step_of(asked).duration != step_of(schema.freq).duration:
            raise TsgraftError(f"The model was trained on the frequency {every}, not data.freq={asked}.")
        return ticks

    def _positions_on(self, schema: Schema) -> np.ndarray:
        moments, zone = self.moments, self.options.timezone or schema.timezone
        if schema.freq is None:
            return (moments.wall - float(schema.origin or 0)) / schema.step
        elapsed = schema.clock.origin.tz is not None
        if zone is not None and (elapsed if moments.utc is None else not elapsed and zone[0] not in "+-"):
            moments = moments.in_zone(zone, self.series, self.cells, self.name)
        return schema.clock.positions(moments.times(elapsed))

    def _find_in_numbers(self) -> tuple[np.ndarray, dict[str, Any]]:
        numbers = self.moments.wall
        gaps = self._required_gaps(numbers)
        sizes, counts = np.unique(np.round(gaps, 9), return_counts=True)
        step, origin = float(sizes[(counts >= 0.2 * counts.max()).argmax()]), float(numbers.min())
        if step % 1 or not step:
            # Rounded labels, such as thirds, make every single gap a little wrong.
            step = float(f"{gaps[np.isclose(gaps, step, rtol=0.1)].mean():.12g}")
        cure = f"Most times are {step:g} apart. Correct it, or ignore them with data.time_column=false."
        ticks = self._ticks((numbers - origin) / step, False, cure, None)
        return ticks, {"origin": repr(origin).removesuffix(".0"), "step": step}

    def _best_clock(self, moments: Moments) -> tuple[Clock, bool, np.ndarray]:
        """The first grid that holds every row, whether it bins them, and their positions on it."""
        trials = []
        for clock, positions in self._trials(moments):
            trials.append((clock, False, positions))
            if not (positions % 1).any() and not self._off_grid(positions).any():
                return trials[-1]
        fitting = (trial for trial in trials if not self._off_grid(trial[2]).any())
        return next(fitting, None) or self._binned(moments) or trials[0]

    def _trials(self, moments: Moments) -> Iterator[tuple[Clock, np.ndarray]]:
        for elapsed in [True] * (moments.utc is not None) + [False]:
            times, freq = moments.times(elapsed), self.options.freq
            gaps = self._required_gaps(times.astype(np.int64))
            for clock in [given_clock(times, freq)] if freq else likely_clocks(times, gaps):
                # Days and longer follow the wall clock, on which a day is always a day.
                if not elapsed or step_of(clock.freq).duration < DAY:
                    yield _zoned(clock, moments, elapsed), clock.positions(times)

    def _binned(self, moments: Moments) -> tuple[Clock, bool, np.ndarray] | None:
        """In the user's periods, or else in days if each has one row."""
        clock = binning_clock(moments.wall, self.options.freq or "D")
        elapsed = moments.utc is not None and step_of(clock.freq).duration <= DAY / 24
        clock = replace(clock, origin=clock.origin - (moments.wall.min() - moments.times(elapsed).min()))
        positions = clock.positions(moments.times(elapsed))
        days = np.floor(positions)
        one_a_day = not self._off_grid(days).any() and np.median(self._gaps(days)) == 1
        if not self.options.freq and not one_a_day:
            return None
        self.cells.notes.append(
            f"Each row was put in its period of {clock.freq}. The first and the last period may be incomplete."
        )
        return _zoned(clock, moments, elapsed), True, positions

    def _ticks(self, positions: np.ndarray, binned: bool, cure: str, freq: str | None) -> np.ndarray:
        ticks = np.floor(positions) if binned else np.round(positions)
        self._require_no_stranded_rows(ticks, step_of(freq).duration if freq else None)
        if not binned:
            if (off := self._off_grid(positions)).any():
                raise TsgraftError(
                    f"{self.cells.quote(self.name, off.argmax())}, which is out of step. {cure}"
                )
            if moved := int((np.abs(positions - ticks) > 1e-4).sum()):
                self.cells.notes.append(f"Times that were slightly out of step and moved into it: {moved:,}.")
        return ticks.astype(np.int64)

    def _off_grid(self, positions: np.ndarray) -> np.ndarray:
        """Rows that are far from any tick, or share one with another time of their series."""
        ticks = np.round(positions)
        distance = np.abs(positions - ticks)
        off = distance > _JITTER
        before, after = self._neighbours
        shared = ticks[before] == ticks[after]
        before, after = before[shared], after[shared]
        off[np.where(distance[before] > distance[after], before, after)] = True
        return off

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of rows that follow each other in a series, at different times."""
        times = self.moments.times(elapsed=True)
        order = sorted_by(self.series, times)
        paired = (np.diff(times[order]).astype(bool)) & (np.diff(self.series[order]) == 0)
        return order[:-1][paired], order[1:][paired]

    def _gaps(self, times: np.ndarray) -> np.ndarray:
        before, after = self._neighbours
        gaps = times[after] - times[before]
        return gaps[gaps > 0]

    def _required_gaps(self, times: np.ndarray) -> np.ndarray:
        if not len(gaps := self._gaps(times)):
            raise TsgraftError(
                f"Too few rows: no series has two different times in the column {self.name!r}. "
                "Bring more rows, or check data.time_column and data.id_column."
            )
        return gaps

    def _require_no_stranded_rows(self, ticks: np.ndarray, duration: float | None) -> None:
        distinct = np.sort(pd.unique(ticks))
        empty, before = np.diff(distinct) - 1, np.arange(1, len(distinct))
        beyond = np.minimum(before, len(distinct) - before)
        long = empty > len(distinct) if duration is None else empty * duration > 0.8 * YEAR
        most = self.options.max_gap
        suspect = long & (empty > _STRANDED * beyond) if most is None else empty > most
        if suspect.any():
            gap = int(np.where(suspect, empty, 0).argmax())
            row = int((ticks == distinct[gap + (2 * before[gap] >= len(distinct))]).argmax())
            raise TsgraftError(
                f"{self.cells.quote(self.name, row)}, which is {empty[gap]:,.0f} empty periods away from the rest. "
                f"Is the year mistyped? Correct it, leave it out with data.skip_rows=[{self.cells.rows[row]}], "
                f"or accept the gap with data.max_gap={empty[gap]:.0f}."
            )


def sorted_by(series: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The stable order by series, then time. Most files are in one of the two orders, and sort quickly."""
    order = series.astype(np.min_scalar_type(series.max())).argsort(kind="stable")  # small types sort faster
    if ((times[order[1:]] >= times[order[:-1]]) | (np.diff(series[order]) > 0)).all():
        return order
    return np.lexsort((times, series))


def _zoned(clock: Clock, moments: Moments, elapsed: bool) -> Clock:
    if elapsed:
        return replace(clock, origin=clock.origin.tz_localize("UTC"), timezone=moments.zone)
    if moments.utc is None or moments.zone is None:
        return clock
    # Offsets that change say nothing of the zone's future, so the labels are then plain local times.
    changing = moments.zone[0] in "+-" or moments.zone == "UTC"
    changing = changing and pd.Index(moments.wall - moments.utc).nunique() > 1
    return clock if changing else replace(clock, timezone=moments.zone)

"""Where the training, validation and test parts end, and which windows belong to each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.data.scaling import WARM_UP_ROWS
from tsgraft.data.table import Table

LONGEST_CONTEXT = 512
SHORTEST_CONTEXT = 4
_SPARE_WINDOWS = 4  # a part holds the horizon and this many more rows, where the data allows


@dataclass(frozen=True)
class Split:
    """The first ticks of validation and test. All series share them, so none sees another's future."""

    val: int
    test: int
    end: int | None = None  # the first tick that is no longer a test target

    @classmethod
    def by_share(cls, table: Table, horizon: int, val: float, test: float, end: int | None = None) -> "Split":
        """Shares of the rows before the tick `end`, widened where a part is too short for the horizon."""
        if not all(isinstance(share, float) and share > 0 for share in (val, test)) or val + test >= 1:
            raise TsgraftError(
                "data.val_share and data.test_share must be above 0 and sum to less than 1, "
                f"not {val} and {test}."
            )
        ticks = np.sort(table.ticks if end is None else table.ticks[table.ticks < end])
        rows = len(ticks)
        length = min(rows, int(np.diff(table.bounds).max()))
        least = 3 * horizon + 2 * SHORTEST_CONTEXT
        if length < least:  # too short to validate; one window is tested where some rows are left before it
            test_start = int(ticks[-1]) + 1 - horizon * (length >= 2 * horizon + SHORTEST_CONTEXT)
            return cls(test_start, test_start, end)
        part = horizon + min(_SPARE_WINDOWS, (length - least) // 4)
        test_start = min(int(ticks[rows - max(1, int(test * rows))]), int(ticks[-1]) + 1 - part)
        val_start = int(ticks[int(round(1 - val - test, 12) * rows)])
        return cls(min(val_start, test_start - part), test_start, end)

    def training_rows(self, table: Table) -> np.ndarray:
        """How many of each series' rows lie in the training part."""
        return np.clip(self.val - table.ticks[table.bounds[:-1]], 0, np.diff(table.bounds))

    def scaling_rows(self, table: Table) -> np.ndarray:
        """The training rows; for a series that starts too late to have enough, its first rows.

        Beside series that move, one that is flat all through training starts with its first move.
        """
        rows, lengths = self.training_rows(table), np.diff(table.bounds)
        warm_up = min(WARM_UP_ROWS, max(2, int(rows.max())))
        wanted = np.maximum(rows, warm_up)
        if table.ids is not None and ((flat := _flat_rows(table)) < rows).any():
            wanted = np.where(flat < wanted, wanted, flat + warm_up)
        return np.minimum(wanted, lengths)

    def fitting_context(self, table: Table, horizon: int) -> int:
        """The longest context that the training part can fill and still hold a horizon."""
        rows = int(self.training_rows(table).max())
        return int(np.clip(rows - horizon - rows // 8, SHORTEST_CONTEXT, LONGEST_CONTEXT))


def too_few_rows(table: Table, horizon: int) -> str | None:
    """What is said where a model needs all three parts."""
    length, least = int(np.diff(table.bounds).max()), 3 * horizon + 2 * SHORTEST_CONTEXT
    longest = (length - 2 * SHORTEST_CONTEXT) // 3
    cure = f"Set data.horizon={longest} or less, bring more rows," if longest > 0 else "Bring more rows,"
    problem = f"training, validating and testing at data.horizon={horizon} needs {least}"
    message = (
        f"Too few rows: {problem}, and the longest series has {length}. {cure} or use the default model."
    )
    return message if length < least else None


def _flat_rows(table: Table) -> np.ndarray:
    """How many rows each series has before any of its targets differs from the value before it."""
    starts, lengths = table.bounds[:-1], np.diff(table.bounds)
    series = table.series
    targets = pd.DataFrame(table.values[:, : len(table.schema.targets)]).groupby(series).ffill()
    moved = (targets.groupby(series).diff().abs() > 0).any(axis=1).to_numpy()
    return np.minimum(
        np.minimum.reduceat(np.where(moved, np.arange(len(series)), len(series)), starts) - starts, lengths
    )


def cutoffs_between(
    table: Table, horizon: int, first: int | None, end: int | None, history: np.ndarray | int
) -> np.ndarray:
    """Rows after which a whole horizon lies in the ticks [first, end), in order of time.

    A window needs `history` rows of its series up to the cutoff, and at least one observed target.
    """
    lengths = np.diff(table.bounds)
    row = np.arange(len(table.ticks))
    usable = row + 1 - np.repeat(table.bounds[:-1] + history, lengths) >= 0
    usable &= row + horizon < np.repeat(table.bounds[1:], lengths)
    if first is not None:
        usable &= table.ticks + 1 >= first
    if end is not None:
        usable &= table.ticks + horizon < end
    cutoffs = row[usable]
    observed = np.cumsum(~np.isnan(table.values[:, : len(table.schema.targets)]).all(axis=1))
    cutoffs = cutoffs[observed[cutoffs + horizon] > observed[cutoffs]]
    return cutoffs[np.argsort(table.ticks[cutoffs], kind="stable")]

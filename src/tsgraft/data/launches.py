"""Series that were zero only because they did not exist yet."""

import numpy as np

from tsgraft.data.table import Table

_FEWEST_ROWS = 3
_CHANCE = 1e-6


def find_launches(table: Table, targets: int) -> np.ndarray:
    """[series, target, 2]: the first row that is not zero, and the row from which the zeros before it count as
    missing. That is where the rows since have had too few zeros for so long a run to be chance."""
    starts, ends = table.bounds[:-1], table.bounds[1:]
    found = np.zeros((len(starts), targets, 2), int)
    for series, target in np.argwhere(table.values[starts, :targets] == 0):
        values = table.values[starts[series] : ends[series], target]
        run = int((np.nan_to_num(values) != 0).argmax())
        seen, zeros = (~np.isnan(values[run:])).cumsum(), (values[run:] == 0).cumsum()
        sure = (((zeros + 1) / (seen + 2)) ** run < _CHANCE) & (seen - zeros >= _FEWEST_ROWS)
        if sure.any():
            found[series, target] = starts[series] + run + np.array([0, sure.argmax()])
    return found

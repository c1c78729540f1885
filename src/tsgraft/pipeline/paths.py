"""How many sample paths fit in memory and in a user's patience."""

import numpy as np

from tsgraft.core.errors import require
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows

_MOST_PATHS = 20_000
_MOST_HELD = 20_000_000  # values of the result, and of one series' paths
_MOST_DRAWN = 100_000_000  # values of all series' paths
_TOTALS_FEWEST, _TOTALS_MOST = 100, 500


def require_room(paths: int, windows: Windows, totals: int | None) -> None:
    """`totals` is how many the paths are summed to, if they are."""
    cells = _cells(windows.panel.task)
    held = cells * len(windows) if totals is None else max(cells, totals)
    most = min(_MOST_PATHS, _MOST_HELD // held, _MOST_DRAWN // (cells * len(windows)))
    require(
        paths <= most,
        f"paths={paths} is too many. This data allows {most:,}. Ask for fewer, or bring fewer series at a time.",
    )


def allows_totals(task: Task) -> bool:
    return _cells(task) * _TOTALS_FEWEST <= _MOST_HELD


def paths_of_totals(task: Task, series: int = 1) -> int:
    """Behind a total's quantiles: as many as could be held for so many series."""
    require(
        allows_totals(task),
        f"Totals allow {_MOST_HELD // _TOTALS_FEWEST:,} steps times channels, and this model has {_cells(task):,}. "
        "Fit it with a shorter horizon or fewer targets.",
    )
    return int(np.clip(_MOST_HELD // (_cells(task) * series), _TOTALS_FEWEST, _TOTALS_MOST))


def _cells(task: Task) -> int:
    return task.horizon * task.n_targets

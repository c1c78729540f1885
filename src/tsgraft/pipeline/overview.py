"""The totals that a report shows of a forecast of several ids."""

from dataclasses import dataclass

import pandas as pd

from tsgraft.core.forecast import TABLE_LEVELS, Forecast
from tsgraft.data.windows import Windows
from tsgraft.pipeline.paths import paths_of_totals
from tsgraft.pipeline.totals import TAKEN, Sums, Totals, addends

_MOST_GROUPS = 24


@dataclass(frozen=True)
class Overview:
    """Tables as `predict` gives them."""

    paths: int
    by_step: pd.DataFrame  # of all series
    whole: pd.DataFrame  # of all series, over the horizon
    groups: dict[str, pd.DataFrame]  # over the horizon, by the static column of fewest values, if any has few


class OverviewSums:
    def __init__(self, windows: Windows) -> None:
        table, task = windows.panel.table, windows.panel.task
        assert table.labels is not None
        self.paths = paths_of_totals(task, len(windows))
        counts = {name: table.labels[name].nunique() for name in table.schema.static if name not in TAKEN}
        few = [name for name, count in counts.items() if 1 < count <= min(_MOST_GROUPS, len(windows) - 1)]
        self.static = sorted(few, key=counts.__getitem__)[:1]
        asked = [Totals(table, [], None), Totals(table, [], "horizon")]
        asked += [Totals(table, [name], "horizon") for name in self.static]
        self.sums = [Sums(totals, windows, TABLE_LEVELS) for totals in asked]

    def add(self, batch: Windows, made: Forecast) -> None:
        values = addends(batch, made)
        for sums in self.sums:
            sums.add(batch, values)

    def overview(self) -> Overview:
        by_step, whole, *groups = (sums.table() for sums in self.sums)
        return Overview(self.paths, by_step, whole, dict(zip(self.static, groups, strict=True)))

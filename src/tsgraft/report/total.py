"""The total of all ids, drawn as a series of its own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tsgraft.data.table import Table
from tsgraft.report.fans import MOST_FANS, Fan

_MOST_MISSING = 0.1  # of the series at one time; beyond it their sum would mislead


def total_fans(table: Table, forecast: pd.DataFrame) -> list[Fan]:
    """`forecast` is the table of `predict(by=[])`."""
    targets = table.schema.targets[:MOST_FANS]
    groups = pd.DataFrame(table.values[:, : len(targets)]).groupby(table.ticks)
    sums = groups.sum().where(groups.count().ge((1 - _MOST_MISSING) * groups.size(), axis=0))
    ticks = np.arange(sums.index[0], sums.index[-1] + 1)
    schema = replace(table.schema, targets=targets)
    total = Table(
        schema, sums.reindex(ticks).to_numpy(), ticks, np.array([0, len(ticks)]), stamps=table.stamps
    )
    return [
        Fan(total, len(ticks) - 1, channel, forecast[forecast["channel"] == name], "total")
        for channel, name in enumerate(targets)
    ]

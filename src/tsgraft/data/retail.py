"""Generated daily sales, with promotions, launches and regions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import require_counts
from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.reading import ReadOptions, read_table
from tsgraft.data.table import Table

_REGIONS = ("north", "south", "west")
_WEEK = np.array([0.85, 0.85, 0.9, 0.95, 1.15, 1.4, 0.9])
_LIFTS = {"": 1.0, "leaflet": 1.25, "display": 1.5}
_ELASTICITY = -1.5


def retail_frame(items: int = 18, days: int = 730, ahead: int = 28, seed: int = 0) -> pd.DataFrame:
    """date, sku, region, price, promotion and units. The last `ahead` days hold the plan, without sales.

    Every sixth item is launched late, and a region's items share good and bad spells.
    """
    random, rows = np.random.default_rng(seed), days + ahead
    dates, weeks = pd.date_range("2023-01-02", periods=rows), np.arange(rows) // 7
    usual = _WEEK[dates.day_of_week] * (1 + 0.15 * np.cos(2 * np.pi * dates.day_of_year.to_numpy() / 365))
    spells = pd.DataFrame(random.standard_normal((rows, len(_REGIONS)))).ewm(alpha=0.1).mean().to_numpy()
    parts = []
    for item in range(items):
        promotion = pd.Series(random.choice([*_LIFTS], weeks[-1] + 1, p=[0.8, 0.12, 0.08])[weeks])
        discount = random.choice([1, 1, 1, 0.9, 0.8], weeks[-1] + 1)[weeks]
        demand = random.uniform(8, 60) * usual * np.exp(0.3 * spells[:, item % len(_REGIONS)])
        units = random.poisson(demand * discount**_ELASTICITY * promotion.map(_LIFTS)).astype(float)
        units[days:] = np.nan
        columns = {"date": dates, "sku": f"item {item + 1:03}", "region": _REGIONS[item % len(_REGIONS)]}
        columns |= {
            "price": (random.uniform(2, 12) * discount).round(2),
            "promotion": promotion,
            "units": units,
        }
        parts.append(pd.DataFrame(columns)[int(days * random.uniform(0.5, 0.9)) * (item % 6 == 5) :])
    return pd.concat(parts, ignore_index=True)


class RetailDataModule(WindowDataModule):
    def __init__(self, items: int = 18, days: int = 730, seed: int = 0, **base: Any) -> None:
        super().__init__(**base)
        require_counts("data.", items=items, days=days)
        self.items, self.days, self.seed = items, days, seed

    def load_table(self, schema: Schema | None = None) -> Table:
        roles = ReadOptions(["units"], None, ["price", "promotion"], ["region"], id_column="sku")
        table = read_table(retail_frame(self.items, self.days, self.horizon, self.seed), roles, schema)
        return replace(table, notes=("Generated retail data, not measurements.",))

"""Generated hourly data with planted structure, in any size."""

from typing import Any

import numpy as np

from tsgraft.core.errors import require_counts
from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.table import Table

_ROLES = ("orders", "shipments", "noise", "temperature", "cooling", "static")
_PERSISTENCE = 0.9  # of the random swings that a leading channel passes on


class DemoDataModule(WindowDataModule):
    """Channels come in threes: a seasonal leader, a follower that repeats its swings later, and noise."""

    def __init__(
        self,
        rows: int = 3000,
        channels: int = 6,
        ids: int | None = None,
        lead: int | None = None,
        seed: int = 0,
        **base: Any,
    ) -> None:
        super().__init__(**base)
        require_counts("data.", rows=rows, channels=channels, ids=ids, lead=lead)
        self.rows, self.channels, self.ids, self.seed = rows, channels, ids, seed
        self.lead = lead or self.horizon

    def load_table(self, schema: Schema | None = None) -> Table:
        count = self.ids or 1
        places = (divmod(index, len(_ROLES)) for index in range(self.channels))
        names = tuple(_ROLES[role] + (f"_{lap + 1}" if lap else "") for lap, role in places)
        own = Schema(
            names,
            time_column="time",
            id_column="id" if self.ids else None,
            freq="h",
            origin="2024-01-01T00:00:00",
            seasons=(24.0, 168.0),
        )
        note = f"Generated demo data, not measurements: some channels lead others by {self.lead} steps."
        return Table(
            own,
            self._generate(count).reshape(-1, self.channels),
            np.tile(np.arange(self.rows), count),
            np.arange(count + 1) * self.rows,
            tuple(f"series_{index:0{len(str(count))}}" for index in range(count)) if self.ids else None,
            notes=(note,),
        ).matching(schema)

    def _generate(self, count: int) -> np.ndarray:
        random = np.random.default_rng(self.seed)
        values = np.empty((count, self.rows, self.channels))
        turns = 2 * np.pi * np.arange(self.rows)
        for channel in range(self.channels):
            signal = random.standard_normal((count, self.rows))
            if channel % 3 == 0:
                swings = 0.7 * _autoregressive(random.standard_normal((count, self.rows + self.lead)))
            if channel % 3 < 2:
                daily, weekly = random.uniform(0, 2 * np.pi, (2, count, 1))
                signal = 0.15 * signal + np.sin(turns / 24 + daily) + 0.5 * np.sin(turns / 168 + weekly)
                signal += swings[:, : self.rows] if channel % 3 else swings[:, self.lead :]
            level = random.uniform(20, 100, (count, 1))
            values[..., channel] = level * (1 + 0.12 * signal)
        return values


def _autoregressive(shocks: np.ndarray) -> np.ndarray:
    """An AR(1) process of unit variance along the last axis, summed by doubling the reach."""
    reach = 1
    while _PERSISTENCE**reach > 1e-6:
        shocks[..., reach:] += _PERSISTENCE**reach * shocks[..., :-reach]
        reach *= 2
    return shocks * (1 - _PERSISTENCE**2) ** 0.5

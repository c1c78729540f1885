"""The chaotic systems of Tan, Liu and Liu (2024), under the protocol of their Table III."""

from typing import Any

from tsgraft.core.errors import TsgraftError, require_counts
from tsgraft.core.task import Schema
from tsgraft.data import simulators
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.table import Table


class ChaosDataModule(WindowDataModule):
    scores_every_window = True

    def __init__(self, rows: int = 25_000, scored_step: int | None = None, **base: Any) -> None:
        super().__init__(**base)
        require_counts("data.", rows=rows)
        if scored_step is not None and scored_step not in range(1, self.horizon + 1):
            raise TsgraftError(
                f"data.scored_step must be between 1 and data.horizon={self.horizon}, not {scored_step!r}."
            )
        self.rows, self.scored_step = rows, scored_step


class LorenzDataModule(ChaosDataModule):
    def load_table(self, schema: Schema | None = None) -> Table:
        notes = ("Simulated data: the Lorenz system.",)
        values = simulators.lorenz(self.rows)
        return Table.single(Schema(("x", "y", "z")), values, notes=notes).matching(schema)


class DoublePendulumDataModule(ChaosDataModule):
    links = 2

    def load_table(self, schema: Schema | None = None) -> Table:
        names = tuple(f"{axis}{bob + 1}" for bob in range(self.links) for axis in "xy")
        notes = (f"Simulated data: a pendulum of {self.links} links.",)
        values = simulators.bob_positions(simulators.pendulum(self.links, self.rows))
        return Table.single(Schema(names), values, notes=notes).matching(schema)


class TriplePendulumDataModule(DoublePendulumDataModule):
    links = 3

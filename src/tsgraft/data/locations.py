"""The three spatial data sets of Tan, Liu and Liu (2024), under the protocol of their Table II."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.downloads import PublicFile
from tsgraft.data.splits import Split
from tsgraft.data.table import Table

_RELEASE = (
    "https://raw.githubusercontent.com/tanqi-github/Mutually-Adaptable-Learning/"
    "d568d3e2a2c80cf5d1716d5b7103d051a464480c/data/"
)
_TARGET_EVERY = 5


class LocationsDataModule(WindowDataModule):
    """Every fifth location is a target. The others, and any second quantity, are past covariates."""

    seasons: tuple[float, ...]
    scores_every_window = True
    test_rows: int

    def __init__(self, all_locations: bool = False, test_share: float | None = None, **base: Any) -> None:
        super().__init__(**base)
        self.all_locations, self.chosen_test_share = all_locations, test_share

    def quantities(self) -> dict[str, np.ndarray]:
        """Arrays of [step, location] by name, the forecast one first."""
        raise NotImplementedError

    def load_table(self, schema: Schema | None = None) -> Table:
        quantities = self.quantities()
        columns = {
            f"{name}_{place}": column
            for name, values in quantities.items()
            for place, column in enumerate(values.T)
        }
        places = next(iter(quantities.values())).shape[1]
        targets = tuple(columns)[: places : 1 if self.all_locations else _TARGET_EVERY]
        past = tuple(name for name in columns if name not in targets)
        own = Schema(targets, past, time_column="step", origin="0", seasons=self.seasons)
        return Table.single(own, np.stack([columns[name] for name in own.channels], 1)).matching(schema)

    def choose_split(self, table: Table) -> Split:
        rows = len(table.ticks) - 1  # the protocol never forecasts the last step
        protocol = (self.test_rows + 0.5) / rows  # the half survives rounding down
        share = protocol if self.chosen_test_share is None else self.chosen_test_share
        return Split.by_share(table, self.horizon, self.val_share, share, rows)


def _read_csv(name: str, sha256: str) -> np.ndarray:
    return np.loadtxt(PublicFile(_RELEASE, name, sha256).fetch(), delimiter=",")


class ShanghaiTrafficDataModule(LocationsDataModule):
    seasons, test_rows = (144.0, 1008.0), 1273

    def quantities(self) -> dict[str, np.ndarray]:
        index = _read_csv(
            "traffic/Traffic_Index_F.csv", "26fbb38e98f14efa3a7a15e0ad8b282ff3afd3e3c61e8b2cefe27d854c476d05"
        ).T
        # The trailing mean of 6 steps, from step 30 on.
        return {"traffic": sliding_window_view(index[25:], 6, axis=0).mean(-1)}


class GoogleFluDataModule(LocationsDataModule):
    seasons, test_rows = (52.1786,), 133

    def quantities(self) -> dict[str, np.ndarray]:
        return {
            "flu": _read_csv(
                "google/flu_2006-2015.csv", "34c8ba0032c6b6e6c2fd90025be1e222884bccabda609d0db8a39c31e28a6fc4"
            ),
            "temperature": _read_csv(
                "google/temp_flu.csv", "72323b13b210c9c5bb4d4ee7923bb2642a458513e890317703e1f653f76ece72"
            ),
        }


class USClimateDataModule(LocationsDataModule):
    seasons, test_rows = (52.0,), 591  # the file has exactly 52 rows a year

    def quantities(self) -> dict[str, np.ndarray]:
        sha256 = "a04572fb8885688c8fec3b42dc5075bc81a155b102ab112e18f75dacf17da00b"
        values = np.load(PublicFile(_RELEASE, "climate/narr_data.npy", sha256).fetch())
        return {"temperature": values[..., 0], "precipitation": values[..., 1]}

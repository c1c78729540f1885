"""The long-horizon benchmarks, as packaged by Zhou et al. (Informer) and Wu et al. (Autoformer), 2021."""

import pandas as pd

from tsgraft.core.clock import seasons_of
from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.downloads import PublicFile
from tsgraft.data.splits import Split
from tsgraft.data.table import Table

_ETT = "https://raw.githubusercontent.com/zhouhaoyi/ETDataset/1d16c8f4f943005d613b5bc962e9eeb06058cf07/"
_LIBRARY = (
    "https://huggingface.co/datasets/thuml/Time-Series-Library/resolve/"
    "2b66e59ee19dac8f6f19fb5d4997f289fdfea357/"
)


class StandardDataModule(WindowDataModule):
    """Rows are taken as they stand, as the papers take them, even where a stamp repeats or jumps."""

    file: PublicFile
    scores_every_window = True
    freq: str
    scored_rows: int | None = None  # the protocol ignores the rows after these

    def load_table(self, schema: Schema | None = None) -> Table:
        frame = pd.read_csv(self.file.fetch(), engine="pyarrow")
        stamps = pd.DatetimeIndex(frame.pop("date")).as_unit("us")
        own = Schema(
            targets=tuple(frame.columns),
            time_column="date",
            freq=self.freq,
            origin=stamps[0].isoformat(),
            seasons=seasons_of(self.freq, len(frame)),
        )
        return Table.single(own, frame.to_numpy(float), stamps=stamps).matching(schema)

    def choose_split(self, table: Table) -> Split:
        return Split.by_share(table, self.horizon, self.val_share, self.test_share, self.scored_rows)


class ETTh1DataModule(StandardDataModule):
    file = PublicFile(
        _ETT, "ETT-small/ETTh1.csv", "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066"
    )
    freq, scored_rows = "h", 14_400


class ETTh2DataModule(StandardDataModule):
    file = PublicFile(
        _ETT, "ETT-small/ETTh2.csv", "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b"
    )
    freq, scored_rows = "h", 14_400


class ETTm1DataModule(StandardDataModule):
    file = PublicFile(
        _ETT, "ETT-small/ETTm1.csv", "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e"
    )
    freq, scored_rows = "15min", 57_600


class ETTm2DataModule(StandardDataModule):
    file = PublicFile(
        _ETT, "ETT-small/ETTm2.csv", "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd"
    )
    freq, scored_rows = "15min", 57_600


class IllnessDataModule(StandardDataModule):
    file = PublicFile(
        _LIBRARY,
        "illness/national_illness.csv",
        "93601f64d2566dc796ca4305adad8b8560c2db1a1ff04543c3bd813a7263570a",
    )
    freq = "W-TUE"


class WeatherDataModule(StandardDataModule):
    file = PublicFile(
        _LIBRARY, "weather/weather.csv", "34ee981d07313e51da2a50bb600072c8ae4a69cb4b0651f4cb93a069d7a2ba63"
    )
    freq = "10min"


class ExchangeDataModule(StandardDataModule):
    file = PublicFile(
        _LIBRARY,
        "exchange_rate/exchange_rate.csv",
        "48b4d9d3d508f5104162e85b9a6042e3557fde11aa9f2944eba8c0d0efc89842",
    )
    freq = "D"


class ElectricityDataModule(StandardDataModule):
    file = PublicFile(
        _LIBRARY,
        "electricity/electricity.csv",
        "7e45845d54c5219bad0ae6bc1b5316cf8ff9cead5d33fa998a5a51c2e4a497ad",
    )
    freq = "h"


class TrafficDataModule(StandardDataModule):
    file = PublicFile(
        _LIBRARY, "traffic/traffic.csv", "cb06463d56fa17d87f47027cd9389ceae82a69eddee51cdb61480e120dab0b16"
    )
    freq = "h"

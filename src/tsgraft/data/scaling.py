"""Standardisation of each series and channel by its training rows."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tsgraft.core.task import Schema
from tsgraft.data.table import Table
from tsgraft.data.text import encoded, text_effects

WARM_UP_ROWS = 32  # that a series needs to be scaled by
_BLOCK_VALUES = 2**22  # work on this many values at once, to bound temporary memory


@dataclass(frozen=True)
class Scaler:
    keys: tuple[str, ...]  # each series' id as text
    loc: np.ndarray  # [series, channel]
    scale: np.ndarray
    naive_error: np.ndarray  # mean absolute one-step change, standardised: the unit of MASE
    lowest: np.ndarray
    effects: (
        np.ndarray
    )  # [text covariate, category]: the number that stands for it; the last is for any unseen

    @classmethod
    def fit(cls, table: Table, rows: np.ndarray, effects: np.ndarray | None = None) -> "Scaler":
        """Statistics of the first `rows[i]` rows of each series i."""
        lengths = np.diff(table.bounds)
        series = table.series
        seen = np.arange(len(series)) - table.bounds[series] < rows[series]
        effects = text_effects(table, seen) if effects is None else effects
        values = encoded(table.values, table.schema, effects)
        width = max(1, _BLOCK_VALUES // max(1, seen.sum()))
        blocks = [
            _statistics(values[seen, start : start + width], series[seen], len(lengths))
            for start in range(0, table.values.shape[1], width)
        ]
        loc, deviation, change, lowest = np.concatenate(blocks, axis=-1)
        loc, deviation = _or_typical(loc), _or_typical(deviation)
        # A channel that never moved has no deviation to divide by, so its level is its unit.
        scale = np.where(deviation > 0, deviation, np.where(loc != 0, np.abs(loc), 1.0))
        keys = ("",) if table.ids is None else tuple(map(str, table.ids))
        return cls(keys, loc, scale, change / scale, np.nan_to_num(lowest), effects)

    def updated_by(self, trained: "Scaler", rows: np.ndarray) -> "Scaler":
        """These series, with the trained statistics for every id that has them.

        A new id of few `rows` is taken to vary, against its level, at least about as the trained ones do.
        """
        variation = np.median(trained.scale / np.maximum(np.abs(trained.loc), trained.scale), axis=0)
        lacking = np.clip(1 - rows / WARM_UP_ROWS, 0, 1)[:, None]
        scale = np.maximum(self.scale, lacking * variation * np.abs(self.loc))
        own = self.loc, scale, self.naive_error * self.scale / scale, self.lowest
        source = pd.Index(trained.keys).get_indexer(pd.Index(self.keys))
        pairs = zip(own, trained.arrays().values(), strict=False)
        loc, scale, error, lowest = (np.where(source[:, None] >= 0, old[source], new) for new, old in pairs)
        return Scaler(self.keys, loc, scale, error, lowest, trained.effects)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("loc", "scale", "naive_error", "lowest", "effects")}

    def encoded(self, values: np.ndarray, schema: Schema) -> np.ndarray:
        return encoded(values, schema, self.effects)

    def standardise(self, table: Table, out: np.ndarray) -> None:
        """The subtraction is in float64, so small changes near 1e9 survive in a float32 `out`."""
        block, series = max(1, _BLOCK_VALUES // table.values.shape[1]), table.series
        for start in range(0, len(series), block):
            rows = slice(start, start + block)
            own = series[rows] if len(self.keys) > 1 else 0
            out[rows] = (self.encoded(table.values[rows], table.schema) - self.loc[own]) / self.scale[own]

    @cached_property
    def key_offsets(self) -> np.ndarray:
        """A number in [0, 1) for each id, the same in every process and file."""
        return np.array([zlib.crc32(key.encode()) / 2**32 for key in self.keys])


def _or_typical(statistic: np.ndarray) -> np.ndarray:
    """A channel that one series lacks in its training rows borrows the median of the other series."""
    if not np.isnan(statistic).any():
        return statistic
    return np.where(np.isnan(statistic), pd.DataFrame(statistic).median().fillna(0).to_numpy(), statistic)


def _statistics(values: np.ndarray, series: np.ndarray, count: int) -> np.ndarray:
    groups = pd.DataFrame(values).groupby(series)
    parts = groups.mean(), groups.std(ddof=0), groups.diff().abs().groupby(series).mean(), groups.min()
    return np.stack([part.reindex(range(count)).to_numpy() for part in parts])

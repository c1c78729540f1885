"""Small generated frames with known structure."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def frame_of(freq="h", **columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"time": pd.date_range("2022-01-03", periods=rows, freq=freq), **columns})


def autoregressive(rows, persistence=0.9, seed=0):
    """AR(1) of unit variance."""
    shocks = np.random.default_rng(seed).standard_normal(rows) * (1 - persistence**2) ** 0.5
    return lfilter([1], [1, -persistence], shocks)


def seasonal(rows=400, channels=3, seed=0):
    random, steps = np.random.default_rng(seed), np.arange(rows)
    return frame_of(
        **{
            f"c{i}": 10 * (i + 1) + np.sin(2 * np.pi * steps / 24 + i) + 0.3 * random.standard_normal(rows)
            for i in range(channels)
        }
    )


def quantile_columns(table):
    return table[[name for name in table if name.startswith("0.")]].to_numpy()

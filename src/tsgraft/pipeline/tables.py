"""Forecasts as tables in the user's units, times and names."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tsgraft.core.forecast import Forecast
from tsgraft.data.windows import Windows


def forecast_table(
    batch: Windows, forecast: Forecast, levels: tuple[float, ...], backtest: bool = False
) -> pd.DataFrame:
    """One row for each window, step and channel."""
    quantiles = in_raw_units(batch, forecast.quantiles).T.copy()
    columns = keys_of(batch, backtest) | {"mean": in_raw_units(batch, forecast.mean[..., None])[:, 0]}
    columns |= {f"{level:g}": quantiles[forecast.levels.index(level)] for level in levels}
    if backtest:
        columns["actual"] = batch.raw_target.ravel()
    return pd.DataFrame(columns, copy=False)


def samples_table(windows: Windows, parts: Iterable[tuple[Windows, Forecast]]) -> pd.DataFrame:
    """One row for each window, step, channel and sample path. `parts` are the windows' batches, in order."""
    paths = np.concatenate([in_raw_units(batch, made.samples) for batch, made in parts])
    return with_paths(keys_of(windows, backtest=False), paths)


def with_paths(keys: dict[str, Any], paths: np.ndarray) -> pd.DataFrame:
    """Each row of the keys, once for each of its paths [row, path]."""
    rows, count = paths.shape
    columns = {name: column.repeat(count) for name, column in keys.items()}
    columns |= {"sample": np.tile(np.arange(count), rows), "value": paths.ravel()}
    return pd.DataFrame(columns, copy=False)


def in_raw_units(batch: Windows, values: Tensor | None) -> np.ndarray:
    assert values is not None
    task = batch.panel.task
    loc, scale = (part[..., : task.n_targets, None] for part in (batch.loc, batch.scale))
    raw = values.cpu().to(torch.float64, copy=True).mul_(scale).add_(loc)
    raw.masked_fill_(raw.abs() < 2e-7 * loc.abs(), 0)  # zero does not survive standardising in float32
    return raw.flatten(0, 2).numpy()


def keys_of(batch: Windows, backtest: bool) -> dict[str, Any]:
    task, table = batch.panel.task, batch.panel.table
    cells = task.horizon * task.n_targets
    keys: dict[str, Any] = {"cutoff": table.times(batch.ticks).repeat(cells)} if backtest else {}
    keys["time"] = table.times((batch.ticks[:, None] + 1 + np.arange(task.horizon)).ravel()).repeat(
        task.n_targets
    )
    if table.ids is not None:
        keys["id"] = table.id_labels.take(batch.series).repeat(cells)
    keys["channel"] = pd.Index(task.schema.targets).take(np.arange(len(batch) * cells) % task.n_targets)
    return keys

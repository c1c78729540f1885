"""Scores of a forecast table that was issued earlier, against the actuals that came since."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch

from tsgraft.core.errors import require, unknown
from tsgraft.core.files import read_written_table, user_path
from tsgraft.core.forecast import Forecast
from tsgraft.data.reading import ReadOptions, read_table
from tsgraft.data.reading.options import listed
from tsgraft.data.reading.reader import id_columns
from tsgraft.data.table import Table
from tsgraft.metrics.quoted import ratios, terms


def score(forecasts: Any, actuals: Any = None, by: Any = None, **options: Any) -> pd.DataFrame:
    """WAPE, MAPE, bias, MAE, seasonal MASE, pinball loss and coverage, with a row for each group of `by`.

    `forecasts` is a table from `predict` or `backtest`, or its file. `actuals` is data as `fit` takes it, and
    `options` say how to read it; a backtest has its own. MASE needs actuals from before the forecast too.
    """
    is_file = isinstance(forecasts, str | PathLike)
    made = read_written_table(user_path(forecasts)) if is_file else forecasts
    made = (made.to_pandas() if hasattr(made, "to_pandas") else made).reset_index(drop=True)
    columns = sorted((name for name in made if str(name).startswith("0.")), key=float)
    require(
        {"time", "channel", "mean"} <= {*made} and columns and len(made),
        "The forecasts need rows, and the columns time, channel, mean and quantiles, as `predict` gives them.",
    )
    series = [name for name in made.columns[: made.columns.get_loc("mean")] if name not in ("time", "until")]
    made["step"], unit = made.groupby(series, dropna=False).cumcount() + 1, np.full(len(made), np.nan)
    if actuals is not None:
        require(
            {*series} <= {"cutoff", "id", "channel"} and "until" not in made,
            "Totals are scored from a backtest of them, which has their actuals. Leave the actuals out.",
        )
        made, unit = _with_actuals(made, _read(actuals, made, options))
    require("actual" in made, "Give the actuals too: these forecasts are not a backtest.")
    require(made["actual"].notna().any(), "The actuals hold none of the forecasts' times and series.")
    known = [str(name) for name in made if name not in ("mean", "actual", *columns)]
    for name in listed(by):
        require(name in known, unknown(f"by={name} is not a column to group by", str(name), known))
    mean, quantiles, actual = (
        torch.tensor(made[name].to_numpy(float)) for name in ("mean", columns, "actual")
    )
    found = terms(Forecast(mean, quantiles, tuple(map(float, columns))), actual, torch.tensor(unit))
    keys = [*dict.fromkeys([*listed(by), *["channel"] * (made["channel"].nunique() > 1)])]
    groups = [made[name] for name in keys] or np.zeros(len(made))
    sums = pd.DataFrame(found.numpy()).groupby(groups, dropna=False).sum()
    return pd.DataFrame(ratios(sums.to_numpy()), sums.index).reset_index(drop=not keys)


def _read(actuals: Any, made: pd.DataFrame, options: dict[str, Any]) -> Table:
    ReadOptions.require_known(options)
    options = {"targets": [*made["channel"].unique()]} | options
    if "id" in made and options.get("id_column") is None:
        options["id_column"] = id_columns(actuals, ReadOptions(**options), {*made["id"].astype(str)})
    return read_table(actuals, ReadOptions(**options))


def _with_actuals(made: pd.DataFrame, table: Table) -> tuple[pd.DataFrame, np.ndarray]:
    """Adds the actuals and static columns. Also gives each row's seasonal naive error before its forecast."""
    times, wanted = table.times(table.ticks), pd.Index(made["time"])
    if isinstance(times, pd.DatetimeIndex):
        wanted = pd.DatetimeIndex(pd.to_datetime(wanted, utc=times.tz is not None, errors="coerce"))
        wanted = wanted.tz_convert(times.tz) if times.tz else wanted
    own = (
        pd.Index(map(str, table.ids)).get_indexer(made["id"].astype(str))
        if table.ids and "id" in made
        else np.zeros(len(made), int)
    )
    rows = pd.MultiIndex.from_arrays([table.series, times]).get_indexer(
        pd.MultiIndex.from_arrays([own, wanted])
    )
    channels = pd.Index(table.schema.targets).get_indexer(made["channel"])
    found = (rows >= 0) & (channels >= 0)
    cutoffs = rows - made["step"].to_numpy()
    unit = np.where(
        found & (cutoffs >= table.bounds[own]), table.seasonal_errors[cutoffs.clip(0), channels], np.nan
    )
    for name in table.schema.static:
        assert table.labels is not None
        made[name] = table.labels[name].reindex(own).to_numpy()
    return made.assign(actual=np.where(found, table.values[rows, channels], np.nan)), unit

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
from tsgraft.data.table import Table
from tsgraft.metrics.quoted import TERMS, ratios, terms
from tsgraft.pipeline.totals import Totals

_BLOCK_ROWS = 2**15  # whose terms fit the processor's cache


def score(forecasts: Any, actuals: Any = None, by: Any = None, **options: Any) -> pd.DataFrame:
    """WAPE, MAPE, bias, MAE, seasonal MASE, pinball loss and coverage, with a row for each group of `by`.

    `forecasts` is a table from `predict` or `backtest`, or its file. `actuals` is data as `fit` takes it, and
    `options` say how to read it; a backtest has its own. MASE needs actuals from before the forecast too.
    """
    is_file = isinstance(forecasts, str | PathLike)
    made = _with_steps(read_written_table(user_path(forecasts)) if is_file else forecasts)
    unit = np.full(len(made), np.nan)
    if actuals is not None:
        require(
            {*_series_columns(made)} <= {"cutoff", "id", "channel"} and "until" not in made,
            "Totals are scored from a backtest of them, which has their actuals. Leave the actuals out.",
        )
        ReadOptions.require_known(options)
        at, ids = pd.factorize(made["id"]) if "id" in made else (np.zeros(len(made), int), pd.Index([]))
        options = {"targets": [*made["channel"].unique()]} | options
        table = read_table(actuals, ReadOptions(**options), ids={*ids.astype(str)})
        require(
            len(ids) or len(table.bounds) == 2,
            "The actuals hold several series, and the forecasts have no ids. To score a total, give its actuals.",
        )
        series = (
            pd.Index(map(str, table.ids)).get_indexer(ids.astype(str))[at]
            if table.ids and len(ids)
            else 0 * at
        )
        made["actual"], unit = _looked_up(made, table, series)
        for name in table.schema.static:
            assert table.labels is not None
            made[name] = table.labels[name].reindex(series).array
    return _scores(made, unit, by)


def score_backtest(backtest: pd.DataFrame, table: Table, totals: Totals | None, by: Any) -> pd.DataFrame:
    """With the MASE that `table`, on which the backtest was made, allows. A sum over a period has none."""
    made, totals = _with_steps(backtest), totals or Totals(table, None, None)
    if totals.period:
        return _scores(made, np.full(len(made), np.nan), by).drop(columns="mase")
    labels, series = totals.groups[1], np.zeros(len(made), int)
    if not labels.empty:
        series = pd.MultiIndex.from_frame(labels).get_indexer(pd.MultiIndex.from_frame(made[[*labels]]))
    return _scores(made, _looked_up(made, totals.history(), series)[1], by)


def _quantile_columns(made: pd.DataFrame) -> list[str]:
    return sorted((name for name in made if str(name).startswith("0.")), key=float)


def _series_columns(made: pd.DataFrame) -> list[str]:
    return [name for name in made.columns[: made.columns.get_loc("mean")] if name not in ("time", "until")]


def _with_steps(forecasts: Any) -> pd.DataFrame:
    made = (forecasts.to_pandas() if hasattr(forecasts, "to_pandas") else forecasts).reset_index(drop=True)
    require(
        {"time", "channel", "mean"} <= {*made} and _quantile_columns(made) and len(made),
        "The forecasts need rows, and the columns time, channel, mean and quantiles, as `predict` gives them.",
    )
    return made.assign(step=made.groupby(_series_columns(made), dropna=False).cumcount() + 1)


def _looked_up(made: pd.DataFrame, table: Table, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's actual, and the seasonal naive error before its forecast. An unknown series is -1."""
    ticks = np.arange(table.ticks.min(), table.ticks.max() + 1)
    ticks = ticks[~table.times(ticks).duplicated(keep="last")]  # a benchmark may repeat a stamp
    times, (at, wanted) = table.times(ticks), pd.factorize(made["time"], use_na_sentinel=False)
    if isinstance(times, pd.DatetimeIndex):
        wanted = pd.DatetimeIndex(pd.to_datetime(wanted, utc=times.tz is not None, errors="coerce"))
        wanted = wanted.tz_convert(times.tz) if times.tz else wanted
    places, channels = (
        times.get_indexer(wanted)[at],
        pd.Index(table.schema.targets).get_indexer(made["channel"]),
    )
    starts = table.bounds[:-1][series]
    rows = starts + ticks[places] - table.ticks[starts]
    found = (
        (np.minimum(series, np.minimum(places, channels)) >= 0)
        & (rows >= starts)
        & (rows < table.bounds[1:][series])
    )
    cutoffs = (rows - made["step"].to_numpy()) * found
    unit = np.where(found & (cutoffs >= starts), table.seasonal_errors[cutoffs.clip(0), channels], np.nan)
    return np.where(found, table.values[rows * found, channels], np.nan), unit


def _scores(made: pd.DataFrame, unit: np.ndarray, by: Any) -> pd.DataFrame:
    require("actual" in made, "Give the actuals too: these forecasts are not a backtest.")
    require(made["actual"].notna().any(), "The actuals hold none of the forecasts' times and series.")
    columns = _quantile_columns(made)
    require(len(columns) > 1 or columns == ["0.5"], "Scores need the median, or at least two quantiles.")
    known = [str(name) for name in made if name not in ("mean", "actual", *columns)]
    for name in listed(by):
        require(name in known, unknown(f"by={name} is not a column to group by", str(name), known))
    keys = [*dict.fromkeys([*listed(by), *["channel"] * (made["channel"].nunique() > 1)])]
    groups = made.groupby(keys or np.zeros(len(made)), dropna=False)
    labels, levels = groups.size().index, tuple(map(float, columns))
    if lone := len(columns) == 1:  # an interval of no width, which is not judged
        columns, levels = columns * 2, (0.1, 0.9)
    sums = torch.zeros(len(labels), len(TERMS), dtype=torch.float64)
    arrays = [made[name].to_numpy(float) for name in ("mean", columns, "actual")] + [
        unit,
        groups.ngroup().to_numpy(),
    ]
    for mean, quantiles, actual, own, group in zip(
        *(torch.tensor(x).split(_BLOCK_ROWS) for x in arrays), strict=True
    ):
        sums.index_add_(0, group, terms(Forecast(mean, quantiles, levels), actual, own))
    scores = pd.DataFrame(ratios(sums.numpy()), labels).reset_index(drop=not keys)
    return scores.assign(pinball=np.nan, coverage_80=np.nan) if lone else scores

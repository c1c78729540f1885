"""Data as businesses really have it."""

import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.series import frame_of, quantile_columns

ROWS = 400
WEEKLY = 100.5 + 10 * np.sin(2 * np.pi * np.arange(ROWS + 7) / 7)


def sales(seed=0):
    return WEEKLY[:ROWS] + 1.5 * np.random.default_rng(seed).standard_normal(ROWS)


def fit(frame, **options):
    return tsgraft.fit(frame, **{"model": "ridge", "horizon": 7} | options)


def shops(**series):
    return pd.concat([frame_of("D", sold=values).assign(shop=name) for name, values in series.items()])


@pytest.mark.parametrize("row", [100, 300, 360, 399])
def test_one_wild_value_does_not_reach_the_forecast_but_is_scored(row):
    values = sales()
    values[row] = 1e6
    model = fit(frame_of("D", sold=values))
    assert model.predict()["mean"].to_numpy() == pytest.approx(WEEKLY[ROWS:], abs=15 if row == 399 else 4)
    assert (model.score()["test/mae_raw"] > 1000) == (row >= 320)


def test_a_price_that_first_moves_in_the_test_part_keeps_sane_intervals():
    price = np.select([np.arange(ROWS) < 335, np.arange(ROWS) < 360], [4.99, 5.49], 5.99)
    quantiles = quantile_columns(
        fit(frame_of("D", sold=sales(), price=price)).backtest().query("channel == 'price'")
    )
    assert np.abs(quantiles - 5.5).max() < 15


def test_a_product_launched_after_training_does_not_spoil_the_others():
    launch = np.where(np.arange(ROWS) < 290, 0, 10 * sales(3))
    table = fit(shops(a=sales(0), b=sales(1), c=sales(2), launch=launch), id_column="shop").backtest()
    healthy = table[table["id"] == "a"]
    assert (healthy["mean"] - healthy["actual"]).abs().mean() < 2


def test_a_series_that_is_over_needs_no_future_covariates():
    ahead = np.append(sales(), [np.nan] * 7)
    frame = shops(live=ahead, over=sales()[:60]).assign(price=2.5)
    table = fit(frame, id_column="shop", known_covariates=["price"]).predict()
    assert {*table["id"]} == {"live"}


@pytest.mark.parametrize("rows", [1, 3, 14])
def test_a_few_latest_rows_get_wide_intervals(rows):
    frame = frame_of("D", sold=sales())
    model = fit(frame)
    tables = pd.concat([model.predict(frame[end - rows : end]) for end in range(380, 387)]).merge(frame)
    assert tables["sold"].between(tables["0.1"], tables["0.9"]).mean() > 0.6


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_falling_count_stops_at_zero(calibrated):
    falling = np.maximum(0, 390 - np.arange(ROWS))
    model = fit(frame_of("D", stock=falling), **{"calibration.enabled": calibrated})
    assert model.backtest()[["mean", "0.1"]].min(axis=None) == 0

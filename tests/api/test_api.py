import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra

import tsgraft
from tests.series import frame_of, quantile_columns, seasonal
from tsgraft import TsgraftError

LEVELS = ["0.05", "0.1", "0.2", "0.3", "0.4", "0.5", "0.6", "0.7", "0.8", "0.9", "0.95"]
FRAME = seasonal(300)


@pytest.fixture(scope="module")
def model():
    return tsgraft.fit(FRAME, model="ridge", horizon=6)


def test_fit_is_quiet_and_leaves_nothing_behind(tiny_backbone, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    random_state = torch.get_rng_state()
    tsgraft.fit(FRAME, "experiment=fast", *tiny_backbone, trainer="debug", horizon=6)
    assert capfd.readouterr() == ("", "")
    assert not GlobalHydra.instance().is_initialized()
    assert not [*tmp_path.iterdir()]
    assert torch.equal(torch.get_rng_state(), random_state)


def test_tables_have_the_documented_columns_and_the_users_values(model):
    assert [*model.predict(FRAME)] == ["time", "channel", "mean", *LEVELS]
    table = model.backtest(FRAME, stride=7)
    assert [*table] == ["cutoff", "time", "channel", "mean", *LEVELS, "actual"]
    assert [*table["cutoff"].unique()] == [*FRAME["time"][239:294:7]]
    truth = FRAME.melt("time", var_name="channel").set_index(["time", "channel"])["value"]
    assert [*table["actual"]] == [*truth[pd.MultiIndex.from_frame(table[["time", "channel"]])]]


def test_scores_can_be_recomputed_from_the_backtest(model):
    table, scores = model.backtest(), model.score()
    deviation = table["channel"].map(FRAME[:210].drop(columns="time").std(ddof=0))
    error = table["mean"] - table["actual"]
    assert scores["test/mse"] == pytest.approx(((error / deviation) ** 2).mean(), rel=1e-5)
    assert scores["test/rmse_raw"] == pytest.approx(
        ((error**2).groupby(table["channel"]).mean() ** 0.5).mean(), rel=1e-5
    )
    assert scores["test/coverage_80"] == pytest.approx(
        table["actual"].between(table["0.1"], table["0.9"]).mean()
    )


def test_frames_files_and_column_orders_give_one_forecast(model, tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    expected = model.predict()
    for data in (
        pl.from_pandas(FRAME),
        FRAME.set_index("time"),
        FRAME.iloc[::-1, ::-1],
        tmp_path / "data.csv",
    ):
        pd.testing.assert_frame_equal(model.predict(data), expected, check_dtype=False)


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1e-2), (0, 1e-9)])
def test_the_forecast_follows_a_change_of_units(model, offset, unit):
    moved = FRAME.assign(**{name: offset + unit * FRAME[name] for name in ("c0", "c1", "c2")})
    table = tsgraft.fit(moved, model="ridge", horizon=6).predict()
    assert (quantile_columns(table) - offset) / unit == pytest.approx(
        quantile_columns(model.predict()), abs=1e-3
    )


def test_a_hundred_monthly_rows_need_no_option(tiny_backbone):
    sales = 100 + np.arange(100) + 20 * np.sin(np.arange(100) * np.pi / 6)
    table = tsgraft.fit(
        frame_of("MS", sales=sales), "experiment=fast", *tiny_backbone, trainer="debug", horizon=12
    ).predict()
    assert table["mean"].to_numpy() == pytest.approx(
        200 + np.arange(12) + 20 * np.sin(np.arange(100, 112) * np.pi / 6), rel=0.08
    )


def test_series_of_unequal_length_and_a_new_id_are_each_forecast_in_their_own_units():
    parts = {"early": FRAME[:200], "late": FRAME[230:], "whole": FRAME}
    long = pd.concat(
        [part.assign(shop=name, c0=part["c0"] * 10**i) for i, (name, part) in enumerate(parts.items())]
    )
    model = tsgraft.fit(long, model="ridge", horizon=6, id_column="shop", targets=["c0"], context=48)
    table = model.predict(pd.concat([long, FRAME[-60:].assign(shop="new", c0=FRAME["c0"] * 1e4)]))
    by_id = table.groupby("id").agg({"mean": "mean", "time": "min"})
    assert by_id["mean"].to_dict() == pytest.approx(
        {"early": 10, "late": 100, "whole": 1000, "new": 1e5}, rel=0.15
    )
    assert by_id["time"]["early"] == FRAME["time"][200]


def test_a_constant_channel_is_covered(tiny_backbone):
    model = tsgraft.fit(FRAME.assign(flat=7.5), "model=pca", *tiny_backbone, horizon=6, context=32)
    assert model.evaluate(model.test_windows()).details()["by_channel"]["coverage_80"][3] > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "ridg"}, "Did you mean ridge"),
        ({"horizn": 3}, "no option"),
        ({"seed": "x"}, "seed must be a whole number"),
        ({"seed": None}, "seed must be a whole number"),
        ({"quantiles": [10, 90]}, "between 0 and 1"),
        ({"trainer.max_time": "1h"}, "DD:HH:MM:SS"),
        ({"calibration": False}, "group of options"),
        ({"horizon": 200, "model": "ridge"}, "Set data.horizon="),
        ({"data": "etth1"}, "not both"),
        ({"model.companions": ["bolt"]}, "not a backbone"),
        ({"model.adapt": ["tmm"]}, "Did you mean ttm"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(TsgraftError, match=message):
        tsgraft.fit(FRAME, **options)


def test_options_of_a_forecast_are_kept_or_refused(model):
    assert [*tsgraft.fit(FRAME, model="naive", quantiles=[0.025]).predict()][-2:] == ["mean", "0.025"]
    with pytest.raises(TsgraftError, match="horizon is not an option"):
        model.predict(FRAME, horizon=28)


def test_only_the_forecast_past_the_end_learns_from_the_test_part():
    # An AR(1) whose sign flips where the test part begins.
    random, values = np.random.default_rng(0), np.zeros(1000)
    for step in range(1, 1000):
        values[step] = (-0.9 if step < 500 else 0.9) * values[step - 1] + random.standard_normal()
    values[-2:] = 5
    frame, options = frame_of(y=values), {"model": "ridge", "horizon": 1, "context": 8, "test_share": 0.5}
    model = tsgraft.fit(frame, "model.refit=true", **options)
    held_out = model.backtest()["mean"].iloc[-1]
    assert held_out == pytest.approx(-4.5, abs=1)
    assert model.predict(frame[:-1])["mean"][0] == pytest.approx(held_out)
    assert model.predict(frame)["mean"][0] == pytest.approx(4.5, abs=1)


def test_rows_used_in_the_fit_are_never_backtested(model):
    with pytest.raises(TsgraftError, match="nothing to backtest"):
        model.backtest(FRAME[:240])

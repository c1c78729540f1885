import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import tsgraft
from tests.series import frame_of, quantile_columns, seasonal


def random_walk(rows, seed=0, channels=2):
    steps = np.random.default_rng(seed).standard_normal((channels, rows))
    return frame_of(**{f"c{i}": walk for i, walk in enumerate(steps.cumsum(1))})


@pytest.fixture(scope="module")
def walk():
    frame = random_walk(6000)
    return frame, tsgraft.fit(frame, model="naive", horizon=8, context=64, val_share=0.3, val_windows=400)


def test_intervals_of_a_random_walk_match_the_closed_form(walk):
    _, model = walk
    table = model.backtest()
    step = (table["time"] - table["cutoff"]) / pd.Timedelta(hours=1)
    widths = (table["0.9"] - table["0.1"]).groupby(step).mean()
    assert widths.to_numpy() == pytest.approx(2 * norm.ppf(0.9) * np.sqrt(widths.index), rel=0.15)
    scores = model.score()
    assert scores["test/coverage_80"] == pytest.approx(0.8, abs=0.035)
    assert scores["test/ece"] < 0.025


@pytest.mark.parametrize("ids", [False, True])
def test_later_rows_change_no_earlier_interval(ids):
    frame = seasonal(500)
    if ids:
        frame = pd.concat([frame.assign(shop="a"), seasonal(470, seed=1).assign(shop="b")], ignore_index=True)
    model = tsgraft.fit(frame, model="ridge", horizon=12, context=48, id_column="shop" if ids else None)
    cut = frame["time"].max() - pd.Timedelta(hours=45)
    altered = frame.copy()
    altered.loc[altered["time"] > cut, ["c0", "c1", "c2"]] *= 50
    before, after = (model.backtest(data).drop(columns="actual") for data in (frame, altered))
    early = before["cutoff"] <= cut
    pd.testing.assert_frame_equal(before[early], after[early], check_exact=True)
    assert not np.allclose(quantile_columns(before[~early]), quantile_columns(after[~early]))


def test_stride_batch_size_and_single_forecasts_give_the_same_intervals(walk, tmp_path):
    frame, model = walk
    every = model.backtest()
    cutoffs = every["cutoff"].unique()
    model.save(tmp_path)
    fresh = tsgraft.load(tmp_path)
    fresh.fitted.data_options["batch_size"] = 5
    seventh = every[every["cutoff"].isin(cutoffs[::7])].reset_index(drop=True)
    pd.testing.assert_frame_equal(fresh.backtest(frame, stride=7), seventh)
    for cutoff in cutoffs[[0, 500, -1]]:
        alone = tsgraft.load(tmp_path).predict(frame[frame["time"] <= cutoff])
        assert quantile_columns(alone) == pytest.approx(quantile_columns(every[every["cutoff"] == cutoff]))


def test_a_forecast_does_not_depend_on_what_was_forecast_before(tmp_path):
    frame = seasonal(320)
    tsgraft.fit(frame[:300], model="ridge", horizon=12, context=48).save(tmp_path)
    revised = frame.copy()
    revised.loc[270:298, "c0"] += 5  # earlier rows only, which a record of errors could mistake for the same
    live = tsgraft.load(tmp_path)
    for earlier in (revised, frame[:304], revised[:310]):
        live.predict(earlier)
        live.backtest(earlier)
    pd.testing.assert_frame_equal(
        live.predict(frame), tsgraft.load(tmp_path).predict(frame), check_exact=True
    )


def test_a_short_latest_file_gets_the_same_intervals_as_the_whole(walk):
    frame, model = walk
    pd.testing.assert_frame_equal(model.predict(frame.tail(64)), model.predict(frame))


def test_rolling_intervals_survive_a_drift_that_fixed_ones_do_not():
    noise = np.random.default_rng(0).standard_normal((3, 3000))
    trend = np.maximum(0, np.arange(3000) - 2100) * 0.4
    frame = frame_of(**{f"c{i}": trend + row.cumsum() * 0.5 for i, row in enumerate(noise)})
    options = {"model": "naive", "horizon": 6, "context": 32, "val_share": 0.05, "test_share": 0.3}
    rolling, fixed = (
        tsgraft.fit(frame, f"calibration.rolling={on}", **options).score() for on in (True, False)
    )
    assert rolling["test/ece"] < 0.1 < 0.2 < fixed["test/ece"]


@given(st.lists(st.integers(1, 9999).map(lambda n: n / 10_000), min_size=2, max_size=8))
def test_any_levels_can_be_asked_for_and_never_cross(walk, levels):
    table = walk[1].predict(quantiles=levels).drop(columns=["time", "channel", "mean"])
    assert [float(name) for name in table] == sorted(set(levels))
    assert (np.diff(table.to_numpy()) >= 0).all()


def test_paths_give_the_right_interval_for_a_total_over_steps_and_channels():
    shared = np.random.default_rng(0).standard_normal(4000).cumsum()
    model = tsgraft.fit(frame_of(a=shared, b=2 * shared), model="naive", horizon=7, context=64, val_share=0.3)
    paths = model.sample(paths=4000)
    first_step = paths[(paths["time"] == paths["time"].min()) & (paths["channel"] == "a")]["value"]
    table = model.predict()
    assert first_step.quantile(0.9) - first_step.quantile(0.1) == pytest.approx(
        (table["0.9"] - table["0.1"])[0], rel=0.08
    )
    # A step's shock enters the total once for each step left, and three times over the two channels.
    expected = 3 * np.sqrt((np.arange(1, 8) ** 2).sum())
    assert paths.groupby("sample")["value"].sum().std() / first_step.std() == pytest.approx(
        expected, rel=0.12
    )


def test_counts_get_no_negative_quantile():
    frame = frame_of(sold=np.random.default_rng(0).poisson(0.7, 400))
    assert quantile_columns(tsgraft.fit(frame, model="naive", horizon=4).backtest()).min() == 0

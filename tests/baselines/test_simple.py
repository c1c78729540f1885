import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import tsgraft
from tests.series import autoregressive, frame_of, seasonal
from tsgraft.core.ridge import RidgePath, squared_error


def test_naive_repeats_the_last_value_that_was_seen():
    frame = seasonal(120, 2)
    frame.loc[117:, "c1"] = np.nan
    means = tsgraft.fit(frame, model="naive", horizon=3, context=16).predict()["mean"]
    np.testing.assert_allclose(means, [frame["c0"][119], frame["c1"][116]] * 3, rtol=1e-6)


@pytest.mark.parametrize(("season", "period"), [(5, 5), ("auto", 24)])
def test_seasonal_naive_repeats_the_last_cycle(season, period):
    frame = seasonal(400, 1)
    model = tsgraft.fit(frame, f"model.season={season}", model="naive", horizon=30, context=48)
    np.testing.assert_allclose(model.predict()["mean"], np.resize(frame["c0"].tail(period), 30), rtol=1e-6)


def test_naive_refuses_a_season_longer_than_the_context():
    with pytest.raises(tsgraft.TsgraftError, match=r"model\.season"):
        tsgraft.fit(seasonal(120), "model.season=17", model="naive", horizon=3, context=16)


@given(st.integers(0, 99), st.integers(3, 30), st.floats(1e-3, 1e3))
def test_solver_agrees_with_scikit_learn(seed, rows, penalty):
    random = np.random.default_rng(seed)
    x, y = random.standard_normal((rows, 6)), random.standard_normal((rows, 2))
    gram, cross = torch.from_numpy(x.T @ x), torch.from_numpy(x.T @ y)
    weights, reference = (
        RidgePath(gram, cross).weights(penalty),
        Ridge(penalty, fit_intercept=False).fit(x, y),
    )
    np.testing.assert_allclose(weights.T, reference.coef_, atol=1e-8)
    error = np.square(reference.predict(x) - y).sum() - np.square(y).sum()
    assert squared_error(weights, gram, cross).item() == pytest.approx(error, abs=1e-8)


def test_ridge_finds_each_targets_own_autoregression():
    persistences = {"slow": 0.9, "swinging": -0.7}
    frame = frame_of(
        **{name: autoregressive(5000, p, seed) for seed, (name, p) in enumerate(persistences.items())}
    )
    table = tsgraft.fit(frame, model="ridge", horizon=3, context=16).backtest()
    steps = (table["time"] - table["cutoff"]).dt.total_seconds() / 3600
    last = frame.set_index("time").stack().loc[[*zip(table["cutoff"], table["channel"], strict=True)]]
    best = table["channel"].map(persistences) ** steps * last.to_numpy()
    assert (table["mean"] - best).pow(2).groupby(table["channel"]).mean().max() < 0.02


def test_ridge_continues_a_trend_and_a_wave():
    steps = np.arange(512)
    values = 0.05 * steps + np.sin(steps / 3)
    model = tsgraft.fit(frame_of(y=values[:500]), model="ridge", horizon=12, context=32)
    np.testing.assert_allclose(model.predict()["mean"], values[500:], atol=0.02)

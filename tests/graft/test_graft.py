import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tsgraft
from tests.series import autoregressive, frame_of, seasonal
from tsgraft.backbones.base import Backbone
from tsgraft.core.forecast import normal_scores
from tsgraft.graft.blend import JUDGED, blend_weights
from tsgraft.graft.leads import strongest_leads


def _windows(values, horizon):
    model = tsgraft.fit(frame_of(**dict(zip("ab", values, strict=False))), model="naive", horizon=horizon)
    return model.test_windows()


def _members(windows, offsets):
    """Normal quantiles about zero, shifted by `offsets` [target, member]."""
    scaler = windows.panel.scaler
    raw = normal_scores(JUDGED)[:, None] + torch.tensor(offsets)[:, None]
    loc, scale = (torch.tensor(part[0])[:, None, None] for part in (scaler.loc, scaler.scale))
    return ((raw - loc) / scale).float().expand(*windows.target.shape[:2], -1, -1, -1)


@pytest.mark.parametrize("offsets", [(-1.0, 1.0), (-1.0, 3.0), (2.0, -0.5)])
def test_the_blend_finds_the_weights_that_cancel_two_biases(offsets):
    windows = _windows(np.random.default_rng(0).standard_normal((1, 20_000)), 2)
    weights = blend_weights(_members(windows, [offsets]), windows, torch.full((2, 1, 2), 0.5))
    assert weights[..., 0].mean() == pytest.approx(offsets[1] / (offsets[1] - offsets[0]), abs=0.03)


def test_the_blend_gives_each_channel_its_better_member_only_on_enough_data():
    windows = _windows(np.random.default_rng(0).standard_normal((2, 3000)), 4)
    ample, scarce = (
        blend_weights(_members(part, [[0.0, 2.0], [2.0, 0.0]]), part, torch.full((4, 2, 2), 0.5)).mean(0)
        for part in (windows, windows[:3])
    )
    assert ample.diagonal().min() > 0.85
    assert scarce[0] == pytest.approx(scarce[1])


@given(lag=st.integers(0, 10), source=st.integers(1, 4), sign=st.sampled_from([-1, 1]))
def test_a_planted_lead_is_found(lag, source, sign):
    paths = torch.randn(30, 10 + 6, 5, generator=torch.Generator().manual_seed(lag))
    residual = sign * paths[:, 10 - lag : 16 - lag, source, None] + paths[:, 10:, :1]
    channels, lags = strongest_leads(paths, residual, 1)
    assert (channels.item(), lags.item()) == (source, lag)


@pytest.mark.hub
def test_on_random_walks_it_is_within_five_percent_of_persistence():
    walks = np.random.default_rng(0).standard_normal((4, 3000)).cumsum(1)
    frame = frame_of(**{f"c{i}": walk for i, walk in enumerate(walks)})
    scores = tsgraft.fit(frame, experiment="fast", trainer="fast", horizon=12, context=128).score(stride=2)
    assert scores["test/mse"] < 1.05 * scores["test/persistence/mse"]


@pytest.mark.hub
def test_it_halves_the_error_on_a_follower_and_names_the_leader():
    leader = autoregressive(2524)
    noise = {f"noise{i}": autoregressive(2500, seed=i) for i in (1, 2)}
    frame = frame_of(
        **noise, leader=leader[24:], follower=leader[:-24] + 0.2 * autoregressive(2500, 0, seed=3)
    )
    model = tsgraft.fit(frame, "model.adapt=[]", experiment="fast", horizon=24, context=128)
    by_channel = model.evaluate(model.test_windows(stride=3)).details()["by_channel"]
    assert by_channel["mse"][3] < 0.5 * by_channel["backbone/mse"][3]
    strongest = model.model.findings["helpers"]["follower"][0]
    assert (strongest["channel"], strongest["lag"]) == ("leader", 24)


def test_a_known_covariate_moves_the_forecast_on_its_own_days(tiny_backbone):
    random = np.random.default_rng(0)
    promotion = (random.random(907) < 0.2).astype(float)
    sales = 20.5 + 10 * promotion + random.standard_normal(907)
    sales[900:] = np.nan
    frame = frame_of("D", sales=sales, promotion=promotion)
    frame.loc[900:, "promotion"] = planned = np.array([0, 0, 1, 0, 0, 1, 0.0])
    model = tsgraft.fit(
        frame,
        "experiment=fast",
        "model.adapt=[]",
        *tiny_backbone,
        horizon=7,
        context=32,
        known_covariates=["promotion"],
    )
    assert model.predict(frame)["mean"].to_numpy() == pytest.approx(20.5 + 10 * planned, abs=1.5)
    assert model.model.findings["helpers"]["sales"][0]["channel"] == "promotion"


def test_a_backbone_that_earns_no_weight_is_not_run_again(tiny_backbone, monkeypatch):
    frame = seasonal(900)
    model = tsgraft.fit(frame, "experiment=fast", *tiny_backbone, horizon=12, context=64)
    assert model.model.findings["weights"]["ttm"] == 0
    assert not {stage["stage"]: stage["kept"] for stage in model.model.findings["gains"]}["ttm"]
    monkeypatch.setattr(Backbone, "forward", lambda *_: pytest.fail("the backbone ran"))
    assert model.score(frame)["test/mse"] < 0.25

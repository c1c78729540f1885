import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import tsgraft
from tests.series import autoregressive, frame_of, seasonal
from tsgraft.backbones.base import Backbone
from tsgraft.graft.blend import Blend, simplex_weights
from tsgraft.graft.leads import strongest_leads


@given(members=st.integers(2, 6), penalty=st.sampled_from([0.01, 1.0]), seed=st.integers(0, 1000))
def test_simplex_weights_match_scipy(members, penalty, seed):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(200, members)) * random.uniform(0.3, 2, members) + random.normal(
        size=(200, 1)
    )
    products, equal = errors.T @ errors / 200, np.full(members, 1 / members)
    expected = minimize(
        lambda w: w @ products @ w + penalty * ((w - equal) ** 2).sum(),
        equal,
        bounds=[(0, 1)] * members,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert simplex_weights(torch.tensor(products), torch.tensor(equal), penalty).numpy() == pytest.approx(
        expected.x, abs=1e-3
    )


def test_blend_gives_each_channel_its_better_member_only_on_enough_data():
    torch.manual_seed(0)
    errors = torch.randn(300, 4, 2, 2) * torch.tensor([[1.0, 3.0], [3.0, 1.0]])
    ample, scarce = (Blend(errors, independent, 3).weights([0, 1]).mean(0) for independent in (300, 0.3))
    assert ample.diagonal() == pytest.approx([0.9, 0.9], abs=0.04)  # weights by precision: 9 to 1
    assert scarce.flatten() == pytest.approx([0.5] * 4, abs=0.1)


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
    model = tsgraft.fit(frame, "experiment=fast", "trainer=debug", *tiny_backbone, horizon=12, context=64)
    assert model.model.findings["weights"]["ttm"] == 0
    assert {"stage": "ttm", "kept": False}.items() <= model.model.findings["gains"][1].items()
    monkeypatch.setattr(Backbone, "forward", lambda *_: pytest.fail("the backbone ran"))
    assert model.score(frame)["test/mse"] < 0.25

import numpy as np
import pytest
import torch

import tsgraft
from tests.mal.planted import Arrays
from tests.series import frame_of
from tsgraft.baselines.comparators import ComparatorModule, Sizes
from tsgraft.baselines.mlcnn import MLCNN
from tsgraft.baselines.sgnn import SGNN
from tsgraft.baselines.tabl import TABL

QUICK = ["model.descent.steps=100", "model.descent.lr=0.02", "model.network.hidden=8"]


def share_left(name):
    """Of persistence's squared error, on a walk whose next step another channel gives away."""
    lead = np.random.default_rng(0).normal(size=801)
    frame = frame_of(walk=lead[:-1].cumsum(), lead=lead[1:])
    roles = {"targets": ["walk"], "past_covariates": ["lead"]}
    scores = tsgraft.fit(frame, f"model={name}", *QUICK, **roles, horizon=1, context=4).score()
    return scores["test/mse"] / scores["test/persistence/mse"]


@pytest.mark.parametrize("name", ["lstm_multi", "sgnn", "darnn", "tabl", "mlcnn"])
def test_it_learns_from_another_channel(name):
    assert share_left(name) < 0.3


def test_the_univariate_lstm_cannot_and_says_so():
    with pytest.warns(tsgraft.TsgraftWarning, match="does not use its past covariates"):
        assert share_left("lstm_uni") > 0.9


def test_the_univariate_lstm_learns_each_targets_own_cycle():
    steps = np.arange(600)
    frame = frame_of(fast=np.sin(steps), slow=np.sin(steps / 2))
    scores = tsgraft.fit(
        frame, "model=lstm_uni", "model.descent.steps=150", "model.descent.lr=0.02", horizon=2, context=6
    ).score()
    assert scores["test/mse"] < 0.1 * scores["test/persistence/mse"]


def test_the_sparse_group_lasso_groups_the_weights_that_leave_an_input():
    network = SGNN(Sizes(lags=1, channels=3, horizon=1, targets=1), hidden=2)
    for parameter in network.parameters():
        parameter.data.zero_()
    network.layers[1].weight.data[:, 0] = torch.tensor([3.0, -4.0])
    assert network.penalty().item() == pytest.approx(7 + 2**0.5 * 5)


def test_tabl_follows_its_equations():
    network, window = (
        TABL(Sizes(lags=5, channels=3, horizon=2, targets=2), hidden=4, times=3),
        torch.randn(1, 5, 3),
    )
    part = {name: x.data.normal_().numpy() for name, x in network.named_parameters()}
    state = np.maximum(
        part["over_channels.weight"] @ window[0].numpy().T @ part["over_lags.weight"].T + part["bias"], 0
    )
    values, share = part["to_targets.weight"] @ state, 1 / (1 + np.exp(-part["share"]))
    scores = np.exp(values @ np.where(np.eye(3), 1 / 3, part["attention"]))
    mixed = share * values * scores / scores.sum(1, keepdims=True) + (1 - share) * values
    np.testing.assert_allclose(
        network(window)[0].detach().T, mixed @ part["to_steps"] + part["output_bias"], atol=1e-3
    )


def test_mlcnns_further_horizons_end_at_the_windows_last_target():
    data = Arrays(np.arange(200.0)[:, None] ** 2, horizon=2, context=5)
    data.setup()
    batch = data.train[20:21]
    loss = ComparatorModule(data.task, {"_target_": MLCNN, "further": 2}).loss(batch)
    rows = torch.cat([batch.context, batch.target], 1).flatten()[-5:]
    changes = rows[1:] - rows[0]  # an untrained network forecasts none
    assert loss.item() == pytest.approx(changes[[0, 1, 1, 2, 2, 3]].square().mean().item(), rel=1e-4)


@pytest.mark.parametrize("option", ["model.lags=0", "model.network.hidden=0"])
def test_an_empty_network_is_refused(option):
    with pytest.raises(tsgraft.TsgraftError, match=option[:-2]):
        tsgraft.fit(frame_of(y=np.arange(90.0)), "model=darnn", option, horizon=2)

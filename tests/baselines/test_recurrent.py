import numpy as np
import pandas as pd
import pytest
import torch

import tsgraft
from tests.series import frame_of, seasonal
from tsgraft.baselines.esn import Reservoir

SMALL = {
    "esn": ["model=esn", "model.states=100", "trainer.effort=0.1"],
    "lstm": ["model=lstm", "model.hidden=24", "model.descent.lr=0.02", "trainer.effort=0.15"],
}
both = pytest.mark.parametrize("name", SMALL)


def test_reservoir_follows_the_leaky_update_at_its_spectral_radius():
    reservoir = Reservoir()
    reservoir.draw(200, 3, {"radius": 0.8, "scale": 0.5, "leak": 0.3}, seed=0)
    matrix = np.zeros((200, 200))
    np.add.at(matrix, (np.arange(200)[:, None], reservoir.sources), reservoir.links.numpy())
    assert abs(np.linalg.eigvals(matrix)).max() == pytest.approx(0.8, rel=0.1)
    steps = np.random.default_rng(0).standard_normal((150, 10, 3))
    state = np.zeros((150, 200))
    for step in steps.swapaxes(0, 1):
        drive = state @ matrix.T + step @ reservoir.entry.numpy().T + reservoir.bias.numpy().T
        state = 0.7 * state + 0.3 * np.tanh(drive)
    np.testing.assert_allclose(reservoir(torch.from_numpy(steps).float()), state, atol=1e-5)


@both
def test_it_learns_a_curve_between_channels_that_no_line_can(name):
    cause = np.random.default_rng(0).uniform(-1, 1, 1501)
    frame = frame_of(effect=cause[:-1] ** 2, cause=cause[1:])
    model = tsgraft.fit(
        frame, *SMALL[name], targets=["effect"], past_covariates=["cause"], horizon=1, context=4
    )
    assert model.score()["test/mse"] < 0.1  # a linear model scores 1


@both
def test_it_uses_known_covariates_over_ids_with_gaps(name):
    random, parts = np.random.default_rng(0), []
    for shop, rows in enumerate((500, 420, 350)):
        offer = random.integers(2, size=rows).astype(float)
        sales = 10 * shop + 3 * offer + 0.1 * random.standard_normal(rows)
        sales[random.random(rows) < 0.03] = np.nan
        parts.append(frame_of(sales=sales, offer=offer).assign(shop=shop))
    options = {"id_column": "shop", "known_covariates": ["offer"], "horizon": 3, "context": 40}
    model = tsgraft.fit(pd.concat(parts), *SMALL[name], **options)
    assert model.score()["test/mse"] < 0.15  # without the covariate it is 1


@both
def test_more_outputs_than_one_network_takes(name):
    model = tsgraft.fit(seasonal(400, 50), *SMALL[name], horizon=24, context=48)
    assert model.score(stride=7)["test/mse"] < 0.25  # the noise alone is 0.15


@pytest.mark.parametrize("options", [["model=esn", "model.states=0"], ["model=lstm", "model.hidden=0"]])
def test_an_empty_network_is_refused(options):
    with pytest.raises(tsgraft.TsgraftError, match=options[1][:-2]):
        tsgraft.fit(seasonal(120), *options, horizon=3)

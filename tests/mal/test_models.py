import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

import tsgraft
from benchmarks.mal import DRIVERS, driven_frame, fit_driven
from tests.mal.planted import Arrays, fit
from tsgraft.core.errors import TsgraftError
from tsgraft.data.chaos import LorenzDataModule
from tsgraft.launch.config import compose
from tsgraft.mal.module import MAL
from tsgraft.mal.reservoir import MALReservoir
from tsgraft.mal.settings import Growth
from tsgraft.training.calibrating import calibrate
from tsgraft.training.model import forecast, mse

NO_BLOCKS = {"max_blocks": 0}


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def raw_rmse(model, windows):
    errors = (forecast(model, windows).mean - windows.target) * windows.scale[..., : model.task.n_targets]
    return errors.square().nanmean().sqrt().item()


@pytest.fixture(scope="module")
def driven():
    return fit_driven("model=mal")


def test_default_masks_keep_three_drivers_among_fifty(driven):
    findings = driven.model.findings["mal"]
    kept = {findings["features"][i].removeprefix("Δ ") for i in findings["targets"][0]["features"]}
    assert {*DRIVERS} <= kept
    assert len({name for name in kept if name.startswith("x")} - {*DRIVERS}) <= 0.1 * 47
    assert driven.score()["test/rmse_raw"] < 0.5  # the noise gives 0.3, and the best linear map 0.94


def test_default_settings_prune_connections(driven):
    links = [
        link
        for block in driven.model.findings["mal"]["targets"][0]["blocks"]
        for link in block["connections"]
    ]
    assert any(link["pruned"] for link in links)
    assert all(link["norm"] == 0 if link["pruned"] else link["norm"] >= 0.01 for link in links)


def test_a_saved_model_reloads_with_its_structure(driven, tmp_path):
    driven.save(tmp_path / "model")
    loaded = tsgraft.load(tmp_path / "model")
    assert loaded.predict(driven_frame()).equals(driven.predict(driven_frame()))
    assert loaded.model.findings["mal"] == json.loads(
        json.dumps(driven.model.findings["mal"], allow_nan=False)
    )


def test_the_config_holds_the_codes_defaults():
    assert dict(compose(["model=mal"]).model.growth) == asdict(Growth())


def test_the_start_recovers_a_season_a_covariate_and_an_autoregression():
    shocks, covariate = noise(2, 3000)
    anomaly = np.convolve(shocks, 0.8 ** np.arange(60))[:3000]
    values = np.stack(
        [5 * np.sin(np.arange(3000) * 2 * np.pi / 50) ** 3 + 2 * covariate + anomaly, covariate], 1
    )
    data = Arrays(values, known=1, seasons=(50.0,), horizon=1, context=20)
    best = shocks[-600:].std()
    assert 0.97 * best < raw_rmse(fit(MAL(data.task, growth=NO_BLOCKS), data), data.test) < 1.03 * best


def test_counts_that_move_by_ratios_start_on_logs():
    level = np.convolve(0.3 * noise(1500), 0.9 ** np.arange(60))[:1500] + 2 * np.sin(
        np.arange(1500) * np.pi / 10
    )
    data = Arrays(np.exp(5 + level).round()[:, None], seasons=(20.0,), horizon=1, context=8)
    members = fit(MAL(data.task, growth=NO_BLOCKS), data).findings["mal"]["start"]
    assert sum(member["weight"] for member in members if member["logs"]) > 0.9


def test_the_refit_changes_the_model_but_not_its_validation_scores():
    data = Arrays(noise(400, 2).cumsum(0), horizon=2, context=8)
    first, second = (fit(MAL(data.task, growth=NO_BLOCKS, refit=refit), data) for refit in (False, True))
    assert mse(calibrate(first, data).model, data.test) != mse(calibrate(second, data).model, data.test)
    assert first.findings["scores"]["val/mse"] == second.findings["scores"]["val/mse"]


@pytest.mark.parametrize(
    ("model", "options", "context"),
    [
        (MAL, {"max_features": 4}, 12),
        (MAL, {"growth": {"likelihood": "poisson"}}, 1),
        (MALReservoir, {"hidden": 20}, 12),
    ],
)
def test_gaps_ids_a_constant_and_covariates_are_handled_without_seeing_the_test_rows(model, options, context):
    values = np.random.default_rng(0).poisson(2, (450, 5)).astype(float)
    values[1:, 0] += 3 * values[:-1, 3]
    values[:, 1] = 0
    values[noise(450, 5) > 1.3] = np.nan
    fits = []
    for shift in (0, 50):
        later = values + shift * (np.arange(450) % 150 >= 125)[:, None]
        data = Arrays(later, targets=3, known=1, seasons=(7.0,), series=3, horizon=3, context=context)
        torch.manual_seed(0)
        module = model(data.task, effort=0.05, **options)
        mean = forecast(fit(module, data), data.test).mean
        assert mean.shape == data.test.target.shape
        assert mean.isfinite().all()
        fits.append(module.state_dict())
    torch.testing.assert_close(*fits, atol=0, rtol=0)


def test_screening_keeps_the_channel_that_leads():
    values = noise(800, 40)
    values[2:, 0] += values[:-2, 31]
    data = Arrays(values, targets=1, horizon=1, context=8)
    assert "c31" in fit(MAL(data.task, max_features=3, growth=NO_BLOCKS), data).model.features.names


def test_poisson_refuses_what_is_not_counts():
    with pytest.raises(TsgraftError, match="whole numbers"):
        MAL(Arrays(noise(100, 1), horizon=1).task, growth={"likelihood": "poisson"})


def test_the_reservoir_learns_lorenz():
    data = LorenzDataModule(rows=5000, horizon=20, context=4)
    module = fit(MALReservoir(data.task, hidden=100, max_blocks=3), data)
    assert module.findings["mal"]["totals"]["blocks"] == 3
    assert raw_rmse(module, data.test) < 0.05  # the state's deviation is about 8
    assert raw_rmse(calibrate(module, data).model, data.test) < 0.05


@pytest.mark.gpu
@pytest.mark.parametrize("model", ["mal", "mal_reservoir"])
def test_a_gpu_fit_scores_alike_on_the_cpu(model):
    fitted = fit_driven(f"model={model}", "accelerator=gpu", "trainer=fast")
    assert fitted.score()["test/mse"] == pytest.approx(fitted.to("cpu").score()["test/mse"], rel=1e-3)

import numpy as np
import pytest
import scoringrules
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from tsgraft.core.forecast import DECILES, SCORED_LEVELS, Forecast
from tsgraft.metrics.scores import EnergyScore, PointScores, QuantileScores


def gaussian_case(windows=400, seed=0, width=1.0):
    random = np.random.default_rng(seed)
    mean, sigma = random.normal(size=(windows, 4, 3)), random.uniform(0.5, 2, (windows, 4, 3))
    target = mean + sigma * random.normal(size=mean.shape)
    quantiles = mean[..., None] + width * sigma[..., None] * norm.ppf(SCORED_LEVELS)
    return Forecast(torch.tensor(mean), torch.tensor(quantiles), SCORED_LEVELS), torch.tensor(target), sigma


def test_pinball_and_crps_agree_with_scoringrules():
    forecast, target, sigma = gaussian_case()
    scores = QuantileScores(4, 3)
    scores.update(forecast, target)
    pinball = 2 * scoringrules.quantile_score(
        target.numpy()[..., None], forecast.at(DECILES).numpy(), np.array(DECILES), backend="numpy"
    )
    crps = scoringrules.crps_normal(target.numpy(), forecast.mean.numpy(), sigma, backend="numpy")
    assert scores.compute()["pinball"].item() == pytest.approx(pinball.mean())
    assert scores.by("step")["pinball"].numpy() == pytest.approx(pinball.mean((0, 2, 3)))
    assert scores.by("channel")["pinball"].numpy() == pytest.approx(pinball.mean((0, 1, 3)))
    assert scores.compute()["crps"].item() == pytest.approx(crps.mean(), rel=0.01)


@pytest.mark.parametrize("width", [1.0, 0.5])
def test_coverage_and_ece_match_the_normal_law(width):
    forecast, target, _ = gaussian_case(4000, width=width)
    scores = QuantileScores(4, 3)
    scores.update(forecast, target)
    observed = norm.cdf(width * norm.ppf(DECILES))
    assert scores.compute()["coverage_80"].item() == pytest.approx(observed[-1] - observed[0], abs=0.01)
    assert scores.compute()["ece"].item() == pytest.approx(np.abs(observed - DECILES).mean(), abs=0.005)


def test_energy_score_agrees_with_scoringrules():
    random = np.random.default_rng(0)
    samples, target = random.normal(size=(5, 4, 3, 9)), random.normal(size=(5, 4, 3))
    score = EnergyScore()
    score.update(torch.tensor(samples), torch.tensor(target))
    expected = scoringrules.es_ensemble(
        target.reshape(5, 12), samples.reshape(5, 12, 9).swapaxes(1, 2), estimator="fair", backend="numpy"
    )
    assert score.compute().item() == pytest.approx(expected.mean() / 12**0.5)


def test_point_scores_by_hand():
    target = torch.tensor([[[1.0, 2.0]], [[3.0, torch.nan]]])
    scores = PointScores(1, 2)
    scores.update(torch.zeros(2, 1, 2), target, torch.tensor([[[10.0, 1.0]]]), torch.tensor([[[0.5, 0.0]]]))
    assert {name: value.item() for name, value in scores.compute().items()} == pytest.approx(
        {"mse": 14 / 3, "mae": 2, "rmse_raw": (500**0.5 + 2) / 2, "mae_raw": (20 + 2) / 2, "mase": 4}
    )


@given(size=st.integers(1, 30), seed=st.integers(0, 100))
def test_scores_ignore_batch_size_and_missing_targets(size, seed):
    forecast, target, _ = gaussian_case(30, seed)
    target[20:] = torch.nan
    whole, batched = QuantileScores(4, 3), QuantileScores(4, 3)
    whole.update(forecast[:20], target[:20])
    for start in range(0, 30, size):
        batched.update(forecast[start : start + size], target[start : start + size])
    torch.testing.assert_close(batched.compute(), whole.compute())


@given(st.lists(st.floats(0.001, 0.999), min_size=1, max_size=5))
def test_any_level_of_a_normal_forecast_is_exact(levels):
    forecast, _, sigma = gaussian_case(2)
    expected = forecast.mean.numpy()[..., None] + sigma[..., None] * norm.ppf(levels)
    assert forecast.at(levels).numpy() == pytest.approx(expected, abs=1e-6)

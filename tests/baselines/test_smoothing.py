import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsgraft.baselines.smoothing import damped, theta

TIME = np.arange(72)
SALES = (100 + 0.8 * TIME + 2 * np.random.default_rng(0).standard_normal(72).cumsum()) * (
    1 + 0.2 * np.sin(2 * np.pi * TIME / 12)
)
LEVELS = (0.1, 0.5, 0.9)


@pytest.mark.parametrize(
    ("method", "expected", "tolerance"),
    [  # statsforecast 2.1.1: Theta, and AutoETS(model="MAM", damped=True)
        (theta, [169.3, 186.8, 200.0, 204.1, 198.9, 188.0], 0.001),
        (damped, [172.1, 187.9, 203.9, 205.5, 201.8, 192.0], 0.025),
    ],
)
def test_the_median_agrees_with_statsforecast(method, expected, tolerance):
    assert method(SALES[None], 6, 12, LEVELS)[0, :, 1] == pytest.approx(expected, rel=tolerance)


def test_a_random_walks_interval_grows_with_the_root_of_the_step():
    walks = np.random.default_rng(0).standard_normal((50, 250)).cumsum(1) - 100
    quantiles = theta(walks, 9, 1, LEVELS)
    widths = (quantiles[..., 2] - quantiles[..., 0]).mean(0)
    assert widths == pytest.approx(2 * 1.2816 * np.sqrt(np.arange(1, 10)), rel=0.1)


@given(
    method=st.sampled_from([theta, damped]), padding=st.integers(1, 30), scale=st.sampled_from([1e-3, 1, 1e5])
)
def test_a_forecast_follows_the_units_and_not_the_padding_or_the_batch(method, padding, scale):
    padded = np.append(np.full(padding, np.nan), scale * SALES)
    together = method(np.stack([padded, np.arange(len(padded)) - 9.0]), 6, 12, LEVELS)
    assert together[0] / scale == pytest.approx(method(SALES[None], 6, 12, LEVELS)[0], rel=1e-4)

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tsgraft.mal.analysis import information_capacity
from tsgraft.mal.information import (
    gaussian_information,
    linear_capacity,
    mutual_information,
    relevance,
    synergy_gain,
)
from tsgraft.mal.units import CNN, RNN


def case_one():
    """The paper's Case 1: y, then two independent sources of 10 dimensions."""
    covariance = torch.eye(21, dtype=torch.float64)
    covariance[0, 1:] = covariance[1:, 0] = 0.2
    return covariance


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_case_one_of_the_paper():
    assert 2 * gaussian_information(case_one()[:11, :11], 1, 10) == pytest.approx(0.5108, abs=1e-4)
    assert gaussian_information(case_one(), 1, 20) == pytest.approx(0.8047, abs=1e-4)


def test_synergy_from_samples_of_case_one():
    samples = normal(50_000, 21) @ torch.linalg.cholesky(case_one()).T
    assert synergy_gain(*samples.split([1, 10, 10], 1)) == pytest.approx(0.8047 - 0.5108, abs=0.01)


@given(st.floats(-0.99, 0.99), st.floats(1e-3, 1e3))
def test_two_variables_match_the_closed_form_in_any_unit(correlation, unit):
    covariance = torch.tensor([[1, correlation * unit], [correlation * unit, unit**2]], dtype=torch.float64)
    assert gaussian_information(covariance, 1, 1) == pytest.approx(
        -math.log1p(-(correlation**2)) / 2, abs=1e-3
    )


def test_a_common_cause_explains_all_that_two_effects_share():
    cause, first, second = normal(3, 20_000, 1)
    assert mutual_information(cause + first, cause + second) == pytest.approx(-math.log(0.75) / 2, abs=0.01)
    assert mutual_information(cause + first, cause + second, given=cause) < 1e-3


def test_chance_is_taken_off_and_unobserved_samples_are_left_out():
    a, b = normal(2, 50, 300, 16)
    b[:, 200:] = a[:, 200:]
    observed = (torch.arange(300) < 200).expand(50, -1)
    assert mutual_information(a, b, observed=observed).mean() < 0.05  # uncorrected, it is 0.7


def test_lemma_one_matches_the_covariance_it_comes_from():
    weights, variances = torch.tensor([0.5, 1.0, 2.0]), torch.tensor([3.0, 1.0, 0.5])
    for lag, capacity in enumerate(linear_capacity(weights, variances)):
        shared = weights[lag] * variances[lag]
        covariance = torch.tensor([[weights.square() @ variances, shared], [shared, variances[lag]]])
        assert capacity == pytest.approx(gaussian_information(covariance, 1, 1).item(), abs=1e-4)


def test_an_rnn_forgets_geometrically_as_in_figure_three():
    unit = RNN(lags=16, width=1, hidden=1)
    for parameter, value in zip(unit.parameters(), (1.0, 0.0, 0.95), strict=True):
        parameter.data.fill_(value)
    expected = linear_capacity(0.95 ** torch.arange(15.0, -1, -1))
    torch.testing.assert_close(information_capacity(unit, 16, 1), expected, atol=1e-5, rtol=0)


def test_a_cnn_weighs_lags_by_their_paths_as_in_figure_three():
    unit = CNN(lags=16, width=1, hidden=1)
    for layer in unit.layers:
        layer.weight.data, layer.bias.data = torch.tensor([[0.4, 0.6]]), torch.zeros(1)
    paths = torch.tensor([0.6 ** lag.bit_count() * 0.4 ** (4 - lag.bit_count()) for lag in range(16)])
    torch.testing.assert_close(information_capacity(unit, 16, 1), linear_capacity(paths), atol=1e-5, rtol=0)


def test_relevance_sees_linear_even_and_product_effects():
    x = normal(3000, 2, 12)
    residual = torch.stack([x[:, 0, 1], x[:, 1, 4].square(), x[:, 0, 7] * x[:, 1, 9]])
    top = relevance(x[None], residual).topk(2).indices.tolist()
    assert (top[0][0], top[1][0], sorted(top[2])) == (1, 4, [7, 9])

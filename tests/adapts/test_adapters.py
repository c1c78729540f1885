import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from torch.distributions import Normal, kl_divergence

import tsgraft
from tests.backbones import tiny
from tests.series import frame_of, seasonal
from tsgraft.adapts.adapters import Autoencoder, Projection, Variational
from tsgraft.adapts.closed_form import adapted_forecast, optimal_adapter
from tsgraft.adapts.flow import Couplings
from tsgraft.adapts.likelihood import GaussianLikelihood
from tsgraft.adapts.noise import FixedNoise, drop_out
from tsgraft.training.model import forecast


def rows(channels, seed=0):
    random = torch.Generator().manual_seed(seed)
    return (
        torch.randn(500, channels, generator=random) @ torch.randn(channels, channels, generator=random) + 3
    )


def round_trip(adapter, x):
    return adapter.decode(adapter.encode(x)[0][0]).detach()


def shaken(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return module


@given(channels=st.integers(1, 6), spare=st.integers(0, 3), deep=st.booleans())
def test_learned_adapters_start_at_the_identity(channels, spare, deep):
    hidden, x = (8, 8) * deep, rows(channels)
    for adapter in (
        Autoencoder(channels, channels + spare, hidden),
        Variational(channels, channels + spare, hidden, 0.5),
        Couplings(channels, 2, (8,)),
    ):
        adapter.initialise(x)
        torch.testing.assert_close(adapter.encode(x)[0][0, :, :channels], x)
        torch.testing.assert_close(round_trip(adapter, x), x)


@pytest.mark.parametrize("adapter", [Projection(5, 2, "pca"), Autoencoder(5, 2, (8,))])
def test_reducing_starts_at_pca(adapter):
    x = rows(5)
    adapter.initialise(x)
    pca = PCA(2).fit(x.numpy())
    assert round_trip(adapter, x).numpy() == pytest.approx(
        pca.inverse_transform(pca.transform(x.numpy())), abs=1e-3
    )


@pytest.mark.parametrize(("kind", "latents"), [("svd", 4), ("random", 4), ("random", 7)])
def test_a_projection_that_loses_nothing_is_undone(kind, latents):
    torch.manual_seed(0)
    adapter, x = Projection(4, latents, kind), rows(4)
    adapter.initialise(x)
    torch.testing.assert_close(round_trip(adapter, x), x, atol=1e-3, rtol=0)


@given(channels=st.integers(1, 6), layers=st.integers(1, 4))
def test_a_flow_is_inverted_exactly(channels, layers):
    flow, x = shaken(Couplings(channels, layers, (8,))).double(), rows(channels).double()
    assert channels == layers == 1 or not torch.allclose(flow.encode(x)[0][0], x)
    torch.testing.assert_close(round_trip(flow, x), x)


def test_the_elbo_terms_match_torch_distributions():
    adapter, x = shaken(Variational(3, 2, (), beta=0.5)), rows(3)
    posterior = Normal(adapter.encoder(x), (adapter.log_variance(x) / 2).exp())
    torch.testing.assert_close(adapter.encode(x)[1], 0.5 * kl_divergence(posterior, Normal(0, 1)).mean())
    likelihood, target = shaken(GaussianLikelihood(4, 3, None)), x[:8].reshape(2, 4, 3).clone()
    expected = -Normal(0, likelihood.log_sigma.exp()).log_prob(target)
    target[1] = torch.nan
    torch.testing.assert_close(likelihood.loss(torch.zeros(2, 4, 3), target), expected[0].mean())


def test_fixed_noise_drops_out_at_the_stated_rate():
    torch.manual_seed(0)
    kept = drop_out(torch.ones(1, 200, 5), 0.1, FixedNoise(25, 200, 5))
    assert (kept == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert kept.mean() == pytest.approx(1, abs=0.005)


def test_a_vae_adds_the_likelihood_noise_to_its_samples(tiny_backbone):
    fitted = tsgraft.fit(
        seasonal(200),
        "model=linear_vae",
        "model.sigma=2",
        "model.descent.steps=0",
        *tiny_backbone,
        horizon=4,
        context=16,
    )
    samples = forecast(fitted.model, fitted.test_windows()).samples
    assert samples.shape[-1] == 25
    assert samples.std(-1).mean() == pytest.approx(2, rel=0.03)


@given(channels=st.integers(2, 6), seed=st.integers(0, 1000))
def test_the_closed_form_adapter_solves_the_normal_equations(channels, seed):
    random = torch.Generator().manual_seed(seed)
    x, weight, bias, noise, level = (
        torch.randn(*shape, generator=random, dtype=torch.float64)
        for shape in [(40, 12, channels), (12, 5), (5,), (40, 5, channels), (channels,)]
    )
    y = weight.T @ x + torch.outer(bias, 3 * level) + 0.1 * noise
    adapter = optimal_adapter(x, y, weight, bias)
    a = (y - weight.T @ x).flatten(0, 1)
    b = bias.repeat(40)[:, None].expand(-1, channels)
    assert torch.linalg.matrix_rank(adapter) == channels
    torch.testing.assert_close(b.T @ b @ torch.linalg.inv(adapter), b.T @ a)
    loss, identity = (
        (adapted_forecast(x, weight, bias, w) - y).square().sum()
        for w in (adapter, torch.eye(channels).double())
    )
    torch.testing.assert_close(loss, (a - b @ torch.linalg.pinv(b) @ a).square().sum())
    assert loss < identity


@pytest.mark.parametrize(
    ("backbone", "write"),
    [
        ("ttm", tiny.tiny_ttm),
        ("chronos_bolt", tiny.tiny_bolt),
        ("chronos2", tiny.tiny_chronos2),
        ("moment", tiny.tiny_moment),
        ("timesfm", tiny.tiny_timesfm),
    ],
)
def test_gradients_reach_the_encoder_and_stay_finite_on_a_constant_channel(backbone, write, tmp_path):
    write(tmp_path)
    overrides = "model=linear_ae", f"backbone={backbone}", f"backbone.name={tmp_path}", "trainer=debug"
    fitted = tsgraft.fit(
        seasonal(160).assign(flat=1.0), *overrides, "model.descent.steps=0", horizon=4, context=32
    )
    fitted.model.loss(fitted.test_windows()[:4]).backward()
    gradient = fitted.model.adapter.encoder.weight.grad
    assert gradient.isfinite().all()
    assert gradient.abs().sum() > 0


def test_the_untrained_state_wins_when_training_does_harm(tiny_backbone):
    options = {"horizon": 4, "context": 16}
    ruined = tsgraft.fit(
        seasonal(200), "model=linear_ae", "model.descent.lr=100", "trainer=debug", *tiny_backbone, **options
    )
    bare = tsgraft.fit(seasonal(200), "model=identity", *tiny_backbone, **options)
    assert ruined.model.findings["stages"]["adapter"]["best_step"] == 0
    assert ruined.metrics["val/mse"] == pytest.approx(bare.metrics["val/mse"], rel=1e-3)


def test_behind_a_fixed_encoder_the_backbone_sees_each_window_once(tiny_backbone, monkeypatch):
    from tsgraft.backbones.base import Backbone

    seen, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
    options = "model=linear_ae", "model.hold=encoder", "model.descent.steps=60", "model.descent.patience=9"
    fitted = tsgraft.fit(seasonal(120), *options, *tiny_backbone, horizon=4, context=16)
    assert fitted.model.findings["stages"]["adapter"]["steps"] == 60
    assert sum(seen) < 150  # there are fewer windows than rows, and training drew 960


@pytest.mark.hub
def test_an_adapter_on_real_ttm_learns_to_cancel_shared_noise():
    random, steps = np.random.default_rng(0), np.arange(1200)
    hum = 2 * random.standard_normal(1200)
    frame = frame_of(signal=np.sin(steps / 3) + hum, hum=hum)
    options = (
        "model=linear_ae",
        "model.descent.lr=0.03",
        "model.descent.steps=50",
        "data.targets=[signal]",
        "data.past_covariates=[hum]",
    )
    fitted = tsgraft.fit(frame, *options, horizon=12, context=128)
    scores = fitted.score(stride=3)
    assert scores["test/mse"] < 0.99 * scores["test/backbone/mse"]

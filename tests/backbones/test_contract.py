"""What every backbone promises, on tiny random models."""

import copy
import shutil

import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from tests.backbones.tiny import waves
from tsgraft.backbones import cache
from tsgraft.core.errors import TsgraftError

CLOSE = {"atol": 2e-4, "rtol": 2e-4}


def gradient(backbone, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(backbone(x).mean.square().sum(), x)[0]


def awkward():
    x = waves(4, 64)
    x[0, :, 0], x[0, :, 1], x[0, :, 2] = 0.0, 0.1, torch.nan
    x[1, :30, 0], x[1, -9:, 1], x[1, ::2, 2] = torch.nan, torch.nan, torch.nan
    x[2, :20, 0], x[2, :-1, 1], x[2, 7, 2] = 3.0, torch.nan, torch.inf
    return x


def test_any_shape_gives_a_sorted_finite_forecast(make, kind):
    backbone = make(kind)

    @settings(max_examples=12, deadline=None, derandomize=True)
    @given(st.integers(0, 3), st.integers(0, 150), st.integers(1, 4))
    def check(batch, time, channels):
        forecast = backbone(waves(batch, time, channels))
        assert forecast.mean.shape == (batch, 20, channels) and forecast.mean.isfinite().all()
        if forecast.quantiles is not None:
            assert forecast.quantiles.shape == (batch, 20, channels, len(forecast.levels))
            assert (forecast.quantiles.diff() >= 0).all()
            assert_close(forecast.mean, forecast.quantiles.mean(-1))

    check()


def test_constant_and_missing_channels_give_finite_values_and_gradients(make, kind):
    backbone, x = make(kind), awkward()
    mean, slope = backbone(x).mean, gradient(backbone, x)
    assert mean.isfinite().all()
    assert_close(mean[0], torch.tensor([0.0, 0.1, 0.0]).expand(20, 3))
    assert slope.abs().max() < 1e4 and slope[3].abs().sum(0).min() > 0
    assert not slope[~x.isfinite()].any()


def test_gradient_matches_a_finite_difference(make, kind):
    backbone, x = make(kind, horizon=8), waves(1, 64)
    slope = gradient(backbone, x)
    step = 2e-3 * slope / slope.norm()
    above, below = (backbone(x + sign * step).mean.double().square().sum().item() for sign in (1, -1))
    assert (above - below) / 4e-3 == pytest.approx(slope.norm().item(), rel=0.03)


def test_a_window_does_not_depend_on_its_batch(make, kind):
    backbone, x = make(kind), awkward()
    assert_close(backbone(x).mean, torch.cat([backbone(window[None]).mean for window in x]), **CLOSE)


def test_units_do_not_matter(make, kind):
    backbone, x = make(kind), waves(2, 64)
    for scale in (1e-4, 1e6):
        assert_close(backbone((x + 2) * scale).mean / scale - 2, backbone(x).mean, **CLOSE)


def test_a_small_memory_budget_keeps_less_for_the_same_gradient(make, kind):
    def measure(memory_mb):
        backbone, kept = make(kind, memory_mb=memory_mb), []
        x = waves(90, 64).requires_grad_()
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.nbytes) or t, lambda t: t):
            loss = backbone(x).mean.square().sum()
        return sum(kept), torch.autograd.grad(loss, x)[0]

    (few, slope), (many, expected) = measure(1), measure(256)
    assert few < many / 2
    assert (slope - expected).norm() < 1e-2 * expected.norm()


def test_weights_are_lazy_frozen_and_out_of_reach(make, kind):
    assert make(kind, fit=False, name="/no/such/model").label == kind.removesuffix("_joint")
    backbone, x = copy.deepcopy(make(kind)), waves(2, 64)
    random_state = torch.get_rng_state()
    with torch.inference_mode():
        first = backbone(x).mean
    before = cache.digest(*backbone.network().state_dict().values())
    assert gradient(backbone.train(), x).any()
    with torch.autocast("cpu"):
        assert_close(backbone(x).mean, first)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not list(backbone.parameters())
    assert list(backbone.state_dict()) == (["head"] if backbone.needs_head else [])
    assert cache.digest(*backbone.network().state_dict().values()) == before
    next(iter(backbone.network().state_dict().values())).add_(1)
    assert cache.digest(*backbone.network().state_dict().values()) != before


@pytest.mark.parametrize("fault", ["missing", "extra", "cut"])
def test_faulty_weights_are_refused(make, folder_of, kind, fault, tmp_path):
    file = shutil.copytree(folder_of(kind), tmp_path / "model") / "model.safetensors"
    tensors = load_file(folder_of(kind) / file.name)
    if fault == "missing":
        del tensors[min(name for name in tensors if "mlp" in name or "Dense" in name)]
    save_file(tensors | ({"stray.weight": torch.ones(1)} if fault == "extra" else {}), file, {"format": "pt"})
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(TsgraftError, match="does not hold a whole"):
        make(kind, name=file.parent, fit=False).network()


def test_cached_equals_computed(make, kind):
    backbone, x = make(kind), awkward()
    for forecast in backbone.cached(x[1:3]), backbone.cached(x[1:3]):
        assert_close(vars(forecast), vars(backbone(x[1:3])))


def test_bf16_stays_near_fp32(make, kind):
    x = waves(4, 64)
    error = make(kind, precision="bf16")(x).mean - make(kind)(x).mean
    assert error.dtype == torch.float32 and 0 < error.abs().mean() < 0.1


def test_config_builds_it(kind):
    with initialize_config_module("tsgraft.conf", version_base=None):
        config = compose(overrides=[f"+backbone={kind}"]).backbone
    backbone = instantiate(config, context=64, horizon=8)
    assert backbone.name == backbone.default_name
    assert backbone.label + "_joint" * getattr(backbone, "joint", False) == kind


@pytest.mark.parametrize("option", [{"precision": "fp8"}, {"horizon": 0}, {"memory_mb": "1G"}, {"recall": 0}])
def test_bad_options_are_named(make, option):
    with pytest.raises(TsgraftError, match=next(iter(option))):
        make("chronos_bolt", **option)


@pytest.mark.gpu
def test_cuda_matches_the_cpu(make, kind):
    backbone, x = make(kind), awkward()
    assert_close(backbone(x.cuda()).mean.cpu(), backbone(x).mean, atol=1e-3, rtol=1e-3)
    assert_close(backbone.cached(x.cuda()).mean.cpu(), backbone(x).mean, atol=1e-3, rtol=1e-3)
    slope, expected = gradient(backbone, x.cuda()).cpu(), gradient(backbone, x)
    assert (slope - expected).norm() < 1e-2 * expected.norm()
    error = make(kind, precision="bf16")(x.cuda()).mean.cpu() - backbone(x).mean
    assert error.abs().mean() < 0.1


@pytest.mark.gpu
@pytest.mark.parametrize("lean", ["ttm", "chronos_bolt", "moment"])
def test_a_cuda_step_never_waits_for_the_device(make, lean):
    backbone, x = make(lean).cuda(), awkward().cuda()
    gradient(backbone, x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        slope = gradient(backbone, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert slope.isfinite().all()

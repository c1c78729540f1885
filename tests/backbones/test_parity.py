"""Each fast path against the plain one of the model's own library."""

import pytest
import torch
from torch.testing import assert_close

from tests.backbones.tiny import tiny_ttm, waves
from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.backbones.chronos_bolt import ChronosBolt
from tsgraft.backbones.dense import Dense, Int8Dense
from tsgraft.backbones.ttm import TTM
from tsgraft.core.products import ONEDNN, affine

CLOSE = {"atol": 1e-4, "rtol": 0}
REAL = pytest.param(True, marks=pytest.mark.hub)


@pytest.mark.parametrize("firing", [0.0, 0.03, 0.5])
def test_the_sparse_product_is_the_dense_one(firing, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    torch.manual_seed(0)
    weight, bias, residual = torch.randn(5, 40), torch.randn(5), torch.randn(6, 7, 5)
    x = torch.rand(6, 7, 40) - 1 + firing
    expected = torch.nn.functional.linear(x.relu(), weight, bias) + residual
    assert_close(Dense(weight, bias).rectified(x, residual), expected)


@pytest.mark.parametrize("gelu", [False, True])
def test_a_large_product_and_its_gradient_are_torchs(gelu):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(128, 96) / 11, torch.randn(96), torch.randn(3, 100, 128)

    def plain(x):
        return (torch.nn.functional.gelu if gelu else torch.clone)(x @ weight + bias)

    assert_close(affine(x, weight, bias, gelu), plain(x), **CLOSE)
    assert_close(with_gradient(lambda x: affine(x, weight, bias, gelu), x), with_gradient(plain, x), **CLOSE)


@pytest.mark.skipif(not ONEDNN, reason="needs x86")
def test_an_int8_layer_scales_each_token_by_itself():
    torch.manual_seed(0)
    weight, sizes = torch.randn(48, 256) / 16, torch.logspace(-6, 6, 20)[:, None]
    layer, x, zeros = Int8Dense(weight), torch.randn(20, 256) * sizes, torch.zeros(20, 48)
    assert ((layer(x) - x @ weight.T) / sizes).abs().mean() < 0.02
    assert ((layer.rectified(x.clone(), zeros) - x.relu() @ weight.T) / sizes).abs().mean() < 0.02
    assert layer(x)[3:5].equal(layer(x[3:5]))
    assert not layer(0 * x).any()


@pytest.mark.parametrize("real", [False, REAL])
@pytest.mark.parametrize("members", [1, 3])
def test_chronos2_at_its_quickest_stays_near_full_precision(folder_of, real, members):
    series = waves(4, 200, channels=members).mT
    series[0, 0, :90] = torch.nan
    inputs = series, torch.full((4, members, 20), torch.nan), torch.ones(4, members, dtype=torch.bool)
    quick, full = (
        Chronos2(200, 20, None if real else folder_of("chronos2"), precision=precision).grouped(*inputs)
        for precision in ("auto", "fp32")
    )
    assert (quick - full).abs().mean() < 0.015 * (full[..., -1] - full[..., 0]).mean()


def with_gradient(forecast, x):
    x = x.clone().requires_grad_()
    values = forecast(x)
    return values, torch.autograd.grad(values.square().mean(), x)[0]


def as_quantiles(predictions, x):
    """From Chronos's [series, level, step]."""
    return predictions.unflatten(0, (len(x), -1)).permute(0, 3, 1, 2).sort(-1).values


def granite(backbone):
    from tsfm_public.models.tinytimemixer import TinyTimeMixerForPrediction

    model = backbone.checkpoint.pretrained(TinyTimeMixerForPrediction).eval()
    return lambda x: model(past_values=x, freq_token=torch.zeros(len(x))).prediction_outputs


@pytest.mark.parametrize("weights", ["plain", "prefix", pytest.param("real", marks=pytest.mark.hub)])
def test_ttm_matches_granite(weights, tmp_path):
    if weights == "real":
        backbone = TTM(512, 96, precision="fp32")
    else:
        folder = tiny_ttm(tmp_path, context=67, frequency_prefix=weights == "prefix")
        backbone = TTM(67, 16, folder, precision="fp32")
    x = 2 * waves(24, backbone.context) + 5  # enough for the products to run on oneDNN
    assert_close(with_gradient(lambda x: backbone(x).mean, x), with_gradient(granite(backbone), x), **CLOSE)
    assert_close(backbone(x).mean, granite(backbone)(x), **CLOSE)  # without a gradient it works in place


@pytest.mark.hub
def test_ttm_may_train_in_bf16_but_forecasts_in_fp32(monkeypatch):
    monkeypatch.setattr("tsgraft.backbones.base.has_bf16", lambda device: True)
    x, auto, exact = waves(3, 512), TTM(512, 96), TTM(512, 96, precision="fp32")
    assert torch.equal(auto(x).mean, exact(x).mean)
    rough, true = (with_gradient(lambda x, own=own: own(x).mean, x)[1] for own in (auto, exact))
    assert 0 < (rough - true).norm() < 0.03 * true.norm()


@pytest.mark.parametrize("learned", [(), (0,), (1,), (0, 1)])
@pytest.mark.parametrize("bias_shape", [(96,), (256, 1)])
def test_affine_matches_torch_in_double(learned, bias_shape):
    torch.manual_seed(0)
    factors, bias = [torch.randn(256, 64), torch.randn(64, 96) / 8], torch.randn(bias_shape)
    wanted = [factors[place].requires_grad_() for place in learned]
    quick = affine(*factors, bias, gelu=True)
    plain = torch.nn.functional.gelu(factors[0].double() @ factors[1].double() + bias).float()
    assert_close(quick, plain, **CLOSE)
    if wanted:
        slopes = (torch.autograd.grad(y.sin().sum(), wanted) for y in (quick, plain))
        assert_close(*slopes, atol=1e-3, rtol=0)


def test_a_compiled_graph_holds_plain_products():
    """Inductor chooses its own kernels, and refuses oneDNN's on weights that are not constants."""
    graphs = []
    torch.compile(affine, backend=lambda graph, _: graphs.append(graph.code) or graph)(
        *torch.ones(2, 128, 128)
    )
    assert graphs
    assert "mkldnn" not in graphs[0]


def test_ttm_pads_with_the_mean_fills_gaps_and_rolls_out(make):
    backbone, x = make("ttm"), 2 * waves(2, 40)
    plain, gappy = granite(backbone), x.clone()
    x[:, -3:], gappy[:, -3:] = x[:, -4:-3], torch.nan

    def padded(x):
        return plain(torch.cat([x.mean(1, keepdim=True).expand(-1, 64 - x.shape[1], -1), x], 1))

    first = padded(x)
    assert_close(
        backbone(gappy).mean, torch.cat([first, padded(torch.cat([x, first], 1))[:, :4]], 1), **CLOSE
    )


@pytest.mark.parametrize("real", [False, REAL])
def test_bolt_matches_chronos(make, real):
    from chronos import ChronosBoltPipeline

    backbone = ChronosBolt(500, 64, precision="fp32") if real else make("chronos_bolt", 125, 16)
    model, x = (
        ChronosBoltPipeline.from_pretrained(backbone.checkpoint.folder).model,
        waves(2, backbone.context),
    )

    def plain(x):
        return as_quantiles(model(context=x.mT.flatten(0, 1)).quantile_preds, x)

    assert_close(with_gradient(lambda x: backbone(x).quantiles, x), with_gradient(plain, x), **CLOSE)
    x[0, :50], x[1, 60:90, 1] = torch.nan, torch.nan
    assert_close(backbone(x).quantiles, plain(x), **CLOSE)


@pytest.mark.hub
def test_bolts_intervals_hold_past_its_first_pass():
    x, y = waves(12, 256 + 96).split([256, 96], 1)
    forecast = ChronosBolt(256, 96, precision="fp32")(x)
    inside = (forecast.quantiles[..., 0] < y) & (y < forecast.quantiles[..., -1])
    assert 0.72 < inside[:, 64:].float().mean() < 0.92
    assert (forecast.mean - y)[:, 64:].square().mean() < 0.2  # the noise alone gives 0.09


@pytest.mark.hub
def test_bolt_in_bf16_is_as_accurate():
    x = waves(1, 256)
    half, full = (ChronosBolt(256, 64, precision=precision)(x).mean for precision in ("bf16", "fp32"))
    assert (half - full).abs().mean() < 0.02


@pytest.mark.parametrize(
    ("real", "joint"), [(False, False), (False, True), pytest.param(True, False, marks=REAL.marks)]
)
def test_chronos2_matches_its_pipeline(folder_of, real, joint):
    from chronos import Chronos2Pipeline

    backbone = Chronos2(61, 13, None if real else folder_of("chronos2"), precision="fp32", joint=joint)
    x = waves(2, 61)
    x[0, :20, 1] = torch.nan
    pipeline = Chronos2Pipeline.from_pretrained(backbone.checkpoint.folder)
    plain = pipeline.predict(x.mT if joint else x.mT.reshape(-1, 1, 61), prediction_length=13)
    assert_close(backbone(x).quantiles, as_quantiles(torch.cat(plain), x), atol=1e-4, rtol=1e-4)


def test_chronos2_groups_are_bounded(make):
    backbone, x = make("chronos2_joint", group_size=3), waves(2, 64, channels=5)
    apart = torch.cat([backbone(part).mean for part in x.split(3, 2)], 2)
    assert_close(backbone(x).mean, apart)
    assert (make("chronos2_joint")(x).mean - apart).abs().max() > 0.01


@pytest.mark.parametrize("length", [64, 37])
def test_timesfm_matches_transformers(make, length):
    from transformers import TimesFm2_5ModelForPrediction

    backbone, x = make("timesfm", horizon=16), waves(3, length, channels=1)
    model = backbone.checkpoint.pretrained(TimesFm2_5ModelForPrediction).eval()
    plain = model(past_values=list(x[..., 0]), truncate_negative=False).full_predictions
    assert_close(backbone(x).quantiles[:, :, 0], plain[..., 1:].sort(-1).values, **CLOSE)


@pytest.mark.parametrize("length", [64, 40])
def test_moment_matches_momentfm_with_the_same_head(make, length):
    from momentfm import MOMENTPipeline

    backbone, x = make("moment", context=length), waves(2, length)
    task = {"task_name": "forecasting", "forecast_horizon": 20}
    model = MOMENTPipeline.from_pretrained(backbone.checkpoint.folder, model_kwargs=task)
    model.init()
    weight = torch.nn.functional.pad(backbone.head[:-1].T, (2 * (64 - length), 0))
    model.head.linear.load_state_dict({"weight": weight, "bias": backbone.head[-1]})
    padded = torch.nn.functional.pad(x.mT, (64 - length, 0))
    plain = model.eval()(x_enc=padded, input_mask=(padded[:, 0] != 0).long()).forecast.mT
    assert_close(backbone(x).mean, plain, **CLOSE)

"""IBM's Tiny Time Mixers (Ekambaram et al., 2024): a forward pass over the published weights.

Hidden states are [patch, series, feature]. Mixing patches is then one product from the left and mixing
features one from the right, with no transposition between them.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsgraft.backbones.base import Backbone
from tsgraft.backbones.checkpoint import Checkpoint, Weights
from tsgraft.backbones.dense import Dense
from tsgraft.backbones.network import Network, left_pad
from tsgraft.core.errors import TsgraftError
from tsgraft.core.products import affine

# Settings that can change the forecast without leaving a trace among the weights.
_SUPPORTED = {
    "model_type": "tinytimemixer",
    "scaling": "std",
    "gate_mode": "softmax",
    "masked_context_length": None,
    "prediction_filter_length": None,
}


class TTM(Backbone):
    label = "ttm"
    default_name = "ibm-granite/granite-timeseries-ttm-r2"
    forecasts_in_bf16 = False

    @cached_property
    def checkpoint(self) -> Checkpoint:
        fitting = self.revision == "fitting"
        return Checkpoint.find(
            self.name, fitting_revision(self.context, self.horizon) if fitting else self.revision
        )

    def build(self) -> Network:
        config = self.checkpoint.config
        for key, value in _SUPPORTED.items():
            if config.get(key, value) != value:
                raise TsgraftError(
                    f"{self.name} has {key}={config[key]!r}, and backbone=ttm reads only {value!r}. "
                    "Set backbone.name to a TTM r1, r2 or r2.1 model."
                )
        with self.checkpoint.weights() as weights:
            return _Mixers(config, weights)


def fitting_revision(context: int, horizon: int) -> str:
    """The r2 revision with the longest context that is filled and the shortest horizon that suffices."""
    length = max(length for length in (512, 1024, 1536) if length <= max(context, 512))
    steps = min(steps for steps in (96, 192, 336, 720) if steps >= min(horizon, 720))
    return "main" if (length, steps) == (512, 96) else f"{length}-{steps}-r2"


class _Mixers(Network):
    prefix: Tensor | None
    reads_gaps = False
    cache_floats = 1 << 19

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.longest, self.steps = config["context_length"], config["prediction_length"]
        self.patch, self.stride = config["patch_length"], config["patch_stride"]
        encoder, decoder, eps = weights / "backbone.encoder", weights / "decoder", config["norm_eps"]
        self.embed = Dense.take(encoder / "patcher")
        prefix = None
        if frequency := encoder / "freq_mod":
            unknown = (frequency / 0).take()[0]  # the token for a frequency that is not given
            prefix = Dense.take(frequency / 3)(F.gelu(Dense.take(frequency / 1)(unknown)))
        self.register_buffer("prefix", prefix)
        layers = _stack(encoder / "mlp_mixer_encoder.mixers", eps)
        if adapter := decoder / "adapter":
            layers.append(Dense.take(adapter))
        self.layers = nn.Sequential(*layers, *_stack(decoder / "decoder_block.mixers", eps))
        self.head = Dense.take(weights / "head.base_forecast_block")
        self.width = config["d_model"] * config["expansion_factor"]
        mixers = sum(isinstance(module, _Mixer) for module in self.modules())
        self.kept = (3 * config["d_model"] + self.width) * mixers

    def tokens(self, length: int, steps: int) -> int:
        return self.longest // self.stride

    def forward(self, series: Tensor, steps: int) -> Tensor:
        # A short series is padded with its mean, and the whole scaled back to unit deviation.
        observed = (~series.isnan()).sum(-1, keepdim=True).clamp(min=1)
        gain = (self.longest / observed).sqrt()
        series = (left_pad(series, self.longest).nan_to_num() * gain).to(self.dtype)
        patches = series[:, (self.longest - self.patch) % self.stride :].unfold(1, self.patch, self.stride)
        hidden = self.embed(patches.transpose(0, 1).contiguous())
        if self.prefix is not None:
            hidden = torch.cat([self.prefix.expand(1, len(series), -1), hidden])
        return (self.head(self.layers(hidden).transpose(0, 1).flatten(1)) / gain)[..., None]


def _stack(mixers: Weights, eps: float) -> list[nn.Module]:
    """The layers under `mixers`. An adaptive level cuts each patch into narrower ones."""
    layers: list[nn.Module] = []
    index = 0
    while layer := mixers / index:
        if level := layer / "mixer_layers":
            layers.append(_Level(_stack(level, eps)))
        else:
            if patches := layer / "patch_mixer":
                layers.append(_Mixer(patches, eps, across_patches=True))
            layers.append(_Mixer(layer / "feature_mixer", eps, across_patches=False))
        index += 1
    return layers


class _Level(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.narrow: Any = layers[0].features

    def forward(self, hidden: Tensor) -> Tensor:
        (patches, series, features), narrow = hidden.shape, self.narrow
        cut = hidden.view(patches, series, -1, narrow).transpose(1, 2).reshape(-1, series, narrow)
        cut = self.layers(cut)
        return cut.view(patches, -1, series, narrow).transpose(1, 2).reshape(patches, series, features)


class _Mixer(nn.Module):
    """A residual MLP whose output is gated by a softmax of itself."""

    def __init__(self, weights: Weights, eps: float, across_patches: bool) -> None:
        super().__init__()
        self.eps, self.axis = eps, 0 if across_patches else 1
        self.register_buffer("scale", (weights / "norm.norm").take())
        self.register_buffer("shift", (weights / "norm.norm").take("bias"))
        self.features = len(self.get_buffer("scale"))
        for name, part in {"up": "mlp.fc1", "down": "mlp.fc2", "gate": "gating_block.attn_layer"}.items():
            weight, bias = (weights / part).take(), (weights / part).take("bias")
            self.register_buffer(name, weight if across_patches else weight.T.contiguous())
            self.register_buffer(f"{name}_bias", bias[:, None] if across_patches else bias)

    def forward(self, hidden: Tensor) -> Tensor:
        # Read in one go: on a few series, looking up submodules would cost as much as the products.
        scale, shift, up, up_bias, down, down_bias, gate, gate_bias = self._buffers.values()
        x = torch.layer_norm(hidden, [self.features], scale, shift, self.eps)
        x = x.flatten(1) if self.axis == 0 else x.flatten(0, 1)
        x = self._mix(self._mix(x, up, up_bias, gelu=True), down, down_bias)
        share = self._mix(x, gate, gate_bias).softmax(self.axis)
        # Where no gradient needs the input, overwriting it keeps more of a chunk in the cache.
        add_product: Any = Tensor.addcmul if hidden.requires_grad else Tensor.addcmul_
        return add_product(hidden.view_as(x), x, share).view_as(hidden)

    def _mix(self, x: Tensor, weight: Any, bias: Any, gelu: bool = False) -> Tensor:
        return affine(x, weight, bias, gelu) if self.axis else affine(weight, x, bias, gelu)

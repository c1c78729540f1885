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
from tsgraft.backbones.checkpoint import Checkpoint, Weights, hub_has
from tsgraft.backbones.network import Dense, Network, left_pad
from tsgraft.errors import TsgraftError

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
    bf16_is_accurate = False

    @cached_property
    def checkpoint(self) -> Checkpoint:
        revision = self.revision
        if revision is None and self.name == self.default_name:
            wanted = fitting_revision(self.context, self.horizon)
            revision = wanted if wanted != "main" and hub_has(self.name, wanted) else None
        return Checkpoint.find(self.name, revision)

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
    cache_floats = 1 << 17

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.longest, self.steps = config["context_length"], config["prediction_length"]
        self.patch, self.stride = config["patch_length"], config["patch_stride"]
        encoder, decoder, eps = weights / "backbone.encoder", weights / "decoder", config["norm_eps"]
        self.embed = Dense.take(encoder / "patcher")
        prefix = None
        if frequency := encoder / "freq_mod":
            unknown = (frequency / 0).take()[0]  # the token for a frequency that is not given
            prefix = Dense.take(frequency / 3)(Dense.take(frequency / 1, "gelu")(unknown))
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
        series = left_pad(series, self.longest).nan_to_num().to(self.dtype)
        patches = series[:, (self.longest - self.patch) % self.stride :].unfold(1, self.patch, self.stride)
        hidden = self.embed(patches.transpose(0, 1).contiguous())
        if self.prefix is not None:
            hidden = torch.cat([self.prefix.expand(1, len(series), -1), hidden])
        return self.head(self.layers(hidden).transpose(0, 1).flatten(1))[..., None]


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

    def forward(self, hidden: Tensor) -> Tensor:
        patches, series, features = hidden.shape
        narrow = len(self.layers[0].scale)
        cut = hidden.view(patches, series, -1, narrow).transpose(1, 2).reshape(-1, series, narrow)
        cut = self.layers(cut)
        return cut.view(patches, -1, series, narrow).transpose(1, 2).reshape(patches, series, features)


class _Mixer(nn.Module):
    """A residual MLP whose output is gated by a softmax of itself."""

    scale: Tensor
    shift: Tensor

    def __init__(self, weights: Weights, eps: float, across_patches: bool) -> None:
        super().__init__()
        self.eps, self.across_patches = eps, across_patches
        self.register_buffer("scale", (weights / "norm.norm").take())
        self.register_buffer("shift", (weights / "norm.norm").take("bias"))
        self.up = Dense.take(weights / "mlp.fc1", "gelu")
        self.down = Dense.take(weights / "mlp.fc2")
        self.gate = Dense.take(weights / "gating_block.attn_layer")

    def forward(self, hidden: Tensor) -> Tensor:
        x = F.layer_norm(hidden, self.scale.shape, self.scale, self.shift, self.eps)
        if self.across_patches:
            x = _from_left(self.down, F.gelu(_from_left(self.up, x.flatten(1))))
            gate = _from_left(self.gate, x).softmax(0)
        else:
            x = self.down(self.up(x))
            gate = self.gate(x).softmax(-1)
        return torch.addcmul(hidden, x.view_as(hidden), gate.view_as(hidden))


def _from_left(layer: Any, x: Tensor) -> Tensor:
    return torch.addmm(layer.bias[:, None], layer.weight, x)

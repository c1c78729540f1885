"""A lean T5 encoder, for the Chronos models and MOMENT. Each norm's weights are folded into the next matrix."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsgraft.backbones.checkpoint import Weights
from tsgraft.backbones.dense import Dense

_MASKED = -1e9  # finite, so that a series with nothing observed gives no NaN


def rms_norm(x: Tensor, eps: float) -> Tensor:
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    return x * (length.square() / x.shape[-1] + eps).rsqrt().to(x.dtype)


def key_mask(observed: Tensor, dtype: torch.dtype) -> Tensor | None:
    """What to add to the attention scores [series, head, query, key], or None when that is nothing."""
    if observed.is_cpu and observed.all():
        return None
    return (~observed[:, None, None]).to(dtype) * _MASKED


class FeedForward(nn.Module):
    def __init__(self, config: dict[str, Any], weights: Weights, name: str = "DenseReluDense") -> None:
        super().__init__()
        kind, self.eps = config["feed_forward_proj"], config["layer_norm_epsilon"]
        if kind not in ("relu", "gated-gelu"):
            raise ValueError(f"unsupported feed_forward_proj {kind}")
        norm, dense = (weights / "layer_norm").take(), weights / name
        self.gate = Dense((dense / "wi_0").take() * norm) if kind == "gated-gelu" else None
        self.up = Dense((dense / ("wi" if self.gate is None else "wi_1")).take() * norm)
        self.down = Dense((dense / "wo").take())

    def forward(self, hidden: Tensor) -> Tensor:
        x = rms_norm(hidden, self.eps)
        if self.gate is None:
            return self.down.rectified(self.up(x), hidden)
        return self.down(self.up(x) * F.gelu(self.gate(x), approximate="tanh"), hidden)


class ResidualBlock(nn.Module):
    """Chronos's map into and out of its tokens. `norm` holds the weights of a norm before it."""

    def __init__(self, weights: Weights, norm: Tensor | float = 1.0) -> None:
        super().__init__()
        up, skip = weights / "hidden_layer", weights / "residual_layer"
        self.up = Dense(up.take() * norm, up.take("bias"))
        self.skip = Dense(skip.take() * norm, skip.take("bias"))
        self.down = Dense.take(weights / "output_layer")

    def forward(self, x: Tensor) -> Tensor:
        return self.down.rectified(self.up(x), self.skip(x))


class _SelfAttention(nn.Module):
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.heads, self.eps = config["num_heads"], config["layer_norm_epsilon"]
        attention = weights / "SelfAttention"
        joined = torch.cat([(attention / part).take() for part in "qkv"])
        self.project = Dense(joined * (weights / "layer_norm").take())
        self.out = Dense((attention / "o").take())

    def forward(self, hidden: Tensor, bias: Tensor) -> Tensor:
        projected = self.project(rms_norm(hidden, self.eps)).unflatten(-1, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        mixed = F.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
        return self.out(mixed.transpose(1, 2).flatten(2), hidden)


class Encoder(nn.Module):
    """Its output lacks the last norm's weights, `final_norm`: whatever reads it folds them in."""

    bias: Tensor  # [head, query, key]
    final_norm: Tensor

    def __init__(self, config: dict[str, Any], weights: Weights, most_tokens: int) -> None:
        super().__init__()
        self.eps = config["layer_norm_epsilon"]
        table = (weights / "block.0.layer.0.SelfAttention.relative_attention_bias").take()
        buckets = _buckets(most_tokens, len(table), config["relative_attention_max_distance"])
        self.register_buffer("bias", table[buckets].permute(2, 0, 1).contiguous())
        self.register_buffer("final_norm", (weights / "final_layer_norm").take())
        layers = [weights / "block" / index / "layer" for index in range(config["num_layers"])]
        self.attentions = nn.ModuleList(_SelfAttention(config, layer / 0) for layer in layers)
        self.feed_forwards = nn.ModuleList(FeedForward(config, layer / 1) for layer in layers)
        inner = config["num_heads"] * config["d_kv"]
        self.width = max(config["d_ff"], 3 * inner)
        gated = config["feed_forward_proj"] != "relu"
        self.kept = len(layers) * (2 * config["d_model"] + 4 * inner + (3 if gated else 1) * config["d_ff"])

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        tokens = hidden.shape[1]
        bias = self.bias[None, :, :tokens, :tokens].contiguous()
        bias = bias if mask is None else bias + mask
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            hidden = feed_forward(attention(hidden, bias))
        return rms_norm(hidden, self.eps)


def _buckets(tokens: int, count: int, farthest: int) -> Tensor:
    """T5's classes of relative position: half for each direction, exact when near and logarithmic beyond."""
    offset = torch.arange(tokens) - torch.arange(tokens)[:, None]
    distance, half, exact = offset.abs(), count // 2, count // 4
    far = exact + ((distance.clamp(min=1) / exact).log() / math.log(farthest / exact) * (half - exact)).long()
    return (offset > 0) * half + torch.where(distance < exact, distance, far.clamp(max=half - 1))

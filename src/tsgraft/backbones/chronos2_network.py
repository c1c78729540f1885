"""Amazon's Chronos-2: a forward pass over the published weights, without importing transformers.

Hidden states are packed as [token, feature] and hold only the patches in which something was observed,
so padding costs nothing outside attention. Each norm's weights are folded into the next matrix.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsgraft.backbones.checkpoint import Weights
from tsgraft.backbones.dense import Dense, Int8Dense
from tsgraft.backbones.network import Network, to_patches
from tsgraft.backbones.t5 import FeedForward, ResidualBlock, key_mask, rms_norm
from tsgraft.core.products import affine


def longest_horizon(config: dict[str, Any]) -> int:
    """Of one pass."""
    return config["chronos_config"]["max_output_patches"] * config["chronos_config"]["input_patch_size"]


class Chronos2Network(Network):
    separator: Tensor
    turns: Tensor  # radians a token, for each pair of a head's features
    cache_floats = 1 << 21

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        own = config["chronos_config"]
        self.longest, self.patch = own["context_length"], own["input_patch_size"]
        self.steps, self.levels = longest_horizon(config), tuple(own["quantiles"])
        if own["input_patch_stride"] != self.patch or not (own["use_arcsinh"] and own["use_reg_token"]):
            raise ValueError("only disjoint patches, with arcsinh and a separator token, are supported")
        self.clock, self.eps = own.get("time_encoding_scale", self.longest), config["layer_norm_epsilon"]
        self.register_buffer("separator", (weights / "shared").take()[1])
        turns = config.get("rope_theta", 10_000) ** -(torch.arange(0, config["d_kv"], 2) / config["d_kv"])
        self.register_buffer("turns", turns, persistent=False)
        self.embed = ResidualBlock(weights / "input_patch_embedding")
        layers = [weights / "encoder.block" / index / "layer" for index in range(config["num_layers"])]
        self.over_time = nn.ModuleList(_OverTime(config, layer / 0) for layer in layers)
        self.over_group = nn.ModuleList(_OverGroup(config, layer / 1) for layer in layers)
        feeding = config | {"feed_forward_proj": config.get("dense_act_fn", "relu")}
        self.feed_forwards = nn.ModuleList(FeedForward(feeding, layer / 2, "mlp") for layer in layers)
        self.head = ResidualBlock(
            weights / "output_patch_embedding", (weights / "encoder.final_layer_norm").take()
        )
        self.width, self.kept = config["d_ff"], len(layers) * (config["d_ff"] + 16 * config["d_model"])

    def cast(self, dtype: torch.dtype) -> None:
        if dtype != torch.int8:
            return super().cast(dtype)
        # A few features are far larger than the rest, and would use up the 8 bits. So the hidden state and the
        # attention's values are rotated, which spreads them out and changes nothing else: norms keep lengths.
        turn = partial(_turned, block=math.gcd(len(self.separator), 2 * len(self.turns)))
        self.separator = turn(self.separator)
        for writing in (self.embed.skip, self.embed.down):
            writing.weight, writing.bias = turn(writing.weight), turn(writing.bias)
        for reading in (self.head.skip, self.head.up):
            reading.weight = turn(reading.weight.T).T
        layer: Any
        for layer in (*self.over_time, *self.over_group):
            projections = turn(layer.project.weight.T)
            values = projections.chunk(3)[2]
            values.copy_(turn(values.T).T)
            layer.project, layer.out = Int8Dense(projections), Int8Dense(turn(turn(layer.out.weight).T))
        for layer in self.over_group:
            layer.alone = Int8Dense(turn(turn(layer.alone.weight).T))
        for layer in self.feed_forwards:
            layer.up, layer.down = Int8Dense(turn(layer.up.weight.T)), Int8Dense(turn(layer.down.weight).T)
        return super().cast(torch.float32)

    def tokens(self, length: int, steps: int) -> int:
        return super().tokens(length, 0) + -(-min(steps, self.steps) // self.patch)

    def forward(self, series: Tensor, steps: int) -> Tensor:
        """Series [window, channel, time] form a group a window, and series [series, time] stand alone."""
        groups = series.reshape(len(series), -1, series.shape[-1])
        return self.grouped(groups, steps).unflatten(0, series.shape[:-1])

    def grouped(
        self, series: Tensor, steps: int, future: Tensor | None = None, wanted: Tensor | None = None
    ) -> Tensor:
        """From standardised series [group, member, time] to [wanted series, step, level].

        `future` [group, member, step] is NaN except for known covariates, and `wanted` [group, member] marks
        the targets. A member that is all NaN and not wanted only fills up its group, and is not computed.
        """
        ahead = -(-steps // self.patch)
        future = series[..., :0] if future is None else future
        future = F.pad(future, (0, ahead * self.patch - future.shape[-1]), value=torch.nan)
        wanted = series.new_ones(series.shape[:2], dtype=torch.bool) if wanted is None else wanted
        values, observed = to_patches(torch.cat([series, future], -1), self.patch)
        behind = values.shape[2] - ahead
        clock = torch.arange(-behind * self.patch, ahead * self.patch, device=series.device) / self.clock
        patches = torch.cat([clock.view(-1, self.patch).expand_as(values), values.asinh(), observed], -1)

        seen = observed.any(-1)
        present = (wanted | seen.any(-1))[..., None]
        grid = _Grid(torch.cat([seen[..., :behind], present.expand(-1, -1, 1 + ahead)], -1))
        slots = torch.arange(behind + 1 + ahead, device=series.device)
        slot = grid.pack(slots.expand_as(grid.live))
        hidden = self.embed(grid.pack(patches[:, :, slots - (slots > behind).long()]).to(self.dtype))
        hidden = torch.where((slot == behind)[:, None], self.separator, hidden)
        angle = slot[:, None, None] * self.turns
        rotation = torch.polar(torch.ones_like(angle), angle)

        *early, last = zip(self.over_time, self.over_group, self.feed_forwards, strict=True)
        for over_time, over_group, feed_forward in early:
            hidden = feed_forward(over_group(over_time(hidden, grid, rotation), grid))
        # Nothing reads the last layer's output for the context, nor for covariates.
        over_time, over_group, feed_forward = last
        tail = _Grid(grid.live[..., -ahead:])
        hidden = over_group(over_time(hidden, grid, rotation, tail, slot > behind), tail)
        hidden = feed_forward(hidden[tail.pack(wanted[..., None].expand_as(tail.live))])
        quantiles = (
            self.head(rms_norm(hidden, self.eps)).float().view(-1, ahead, len(self.levels), self.patch)
        )
        return quantiles.mT.flatten(1, 2).sinh()


def _turned(x: Any, block: int) -> Tensor:
    """Each run of `block` features, times a Hadamard matrix of the largest power of two that divides it."""
    hadamard = torch.ones(1, 1)
    while block % (2 * len(hadamard)) == 0:
        hadamard = torch.kron(hadamard, torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5)
    return affine(x.reshape(-1, len(hadamard)), hadamard).view(x.shape)


class _Grid:
    """Where the packed tokens lie in [group, member, slot]."""

    def __init__(self, live: Tensor) -> None:
        self.live = live
        self.rows = None if live.all() else live.flatten().nonzero()[:, 0]

    def pack(self, x: Tensor) -> Tensor:
        x = x.flatten(0, 2)
        return x if self.rows is None else x.index_select(0, self.rows)

    def spread(self, x: Tensor) -> Tensor:
        if self.rows is not None:
            x = x.new_zeros(self.live.numel(), *x.shape[1:]).index_copy_(0, self.rows, x)
        return x.unflatten(0, self.live.shape)


def _attend(parts: Sequence[Tensor], live: Tensor) -> Tensor:
    """Query, key and value are each [a, b, token, head, feature], and `live` marks the keys [a, b, token]."""
    query, key, value = (part.flatten(0, 1).transpose(1, 2) for part in parts)
    mixed = F.scaled_dot_product_attention(
        query, key, value, key_mask(live.flatten(0, 1), query.dtype), scale=1.0
    )
    return mixed.transpose(1, 2).unflatten(0, parts[0].shape[:2])


def _projections(weights: Weights) -> tuple[Tensor, ...]:
    """Query, key, value and output."""
    norm, attention = (weights / "layer_norm").take(), weights / "self_attention"
    return *((attention / part).take() * norm for part in "qkv"), (attention / "o").take()


class _OverTime(nn.Module):
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.heads, self.eps = config["num_heads"], config["layer_norm_epsilon"]
        query, key, value, out = _projections(weights)
        # Features that rotate together become neighbours, so that a rotation is one complex product.
        query, key = (w.unflatten(0, (self.heads, 2, -1)).transpose(1, 2).flatten(0, 2) for w in (query, key))
        self.project, self.out = Dense(torch.cat([query, key, value])), Dense(out)

    def forward(
        self, hidden: Tensor, grid: _Grid, rotation: Tensor, asking: _Grid | None = None, rows: Any = ...
    ) -> Tensor:
        """Only the tokens `rows`, which lie on `asking`, are answered for."""
        asking = asking or grid
        parts = self.project(rms_norm(hidden, self.eps)).unflatten(1, (3, self.heads, -1))
        query = asking.spread(self._rotated(parts[:, 0][rows], rotation[rows]))
        key, value = grid.spread(self._rotated(parts[:, 1], rotation)), grid.spread(parts[:, 2])
        return self.out(asking.pack(_attend((query, key, value), grid.live)).flatten(1), hidden[rows])

    def _rotated(self, x: Tensor, rotation: Tensor) -> Tensor:
        pairs = torch.view_as_complex(x.float().unflatten(2, (-1, 2)))
        return torch.view_as_real(pairs * rotation).flatten(2).to(x.dtype)


class _OverGroup(nn.Module):
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        self.heads, self.eps = config["num_heads"], config["layer_norm_epsilon"]
        query, key, value, out = _projections(weights)
        self.project, self.out = Dense(torch.cat([query, key, value])), Dense(out)
        self.alone = Dense(out @ value)  # all that attention does in a group of one

    def forward(self, hidden: Tensor, grid: _Grid) -> Tensor:
        x = rms_norm(hidden, self.eps)
        if grid.live.shape[1] == 1:
            return self.alone(x, hidden)
        parts = grid.spread(self.project(x).unflatten(1, (3, self.heads, -1))).transpose(1, 2).unbind(3)
        return self.out(grid.pack(_attend(parts, grid.live.mT).transpose(1, 2)).flatten(1), hidden)

"""Amazon's Chronos-Bolt: a forward pass over the published weights, without importing transformers."""

from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.backbones import t5
from tsgraft.backbones.base import Backbone
from tsgraft.backbones.checkpoint import Weights
from tsgraft.backbones.dense import Dense
from tsgraft.backbones.network import Network, to_patches
from tsgraft.core.errors import require_counts


class ChronosBolt(Backbone):
    label = "chronos_bolt"
    default_name = "amazon/chronos-bolt-tiny"
    levels_at = ("chronos_config", "quantiles")

    def __init__(self, *args: Any, recall: int = 320, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        require_counts("backbone.", recall=recall)
        self.recall = recall

    def options(self) -> tuple[Any, ...]:
        return (self.recall,)

    def build(self) -> Network:
        with self.checkpoint.weights() as weights:
            return _Bolt(self.checkpoint.config, weights, self.recall)


class _Bolt(Network):
    start: Tensor
    separator: Tensor

    def __init__(self, config: dict[str, Any], weights: Weights, recall: int) -> None:
        super().__init__()
        self.recall = recall
        own = config["chronos_config"]
        self.longest, self.steps = own["context_length"], own["prediction_length"]
        self.patch, self.levels = own["input_patch_size"], tuple(own["quantiles"])
        if own["input_patch_stride"] != self.patch:
            raise ValueError("overlapping patches are not supported")
        self.eps = config["layer_norm_epsilon"]
        vocabulary = (weights / "shared").take()
        self.register_buffer("start", vocabulary[config["decoder_start_token_id"]])
        self.register_buffer("separator", vocabulary[1:])  # empty in a model that has none
        self.embed = t5.ResidualBlock(weights / "input_patch_embedding")
        self.encoder = t5.Encoder(config, weights / "encoder", self.tokens(self.longest, 0))
        self.decoder = nn.ModuleList(
            _DecoderLayer(config, weights / "decoder.block" / index / "layer", self.encoder.final_norm)
            for index in range(config["num_decoder_layers"])
        )
        self.head = t5.ResidualBlock(
            weights / "output_patch_embedding", (weights / "decoder.final_layer_norm").take()
        )
        self.width, self.kept = self.encoder.width, self.encoder.kept + 2 * config["d_ff"]

    def forward(self, series: Tensor, steps: int) -> Tensor:
        values, observed = to_patches(series, self.patch)
        tokens = self.embed(torch.cat([values, observed], -1).to(self.dtype))
        tokens = torch.cat([tokens, self.separator.expand(len(series), -1, -1)], 1)
        visible = nn.functional.pad(observed.any(-1), (0, len(self.separator)), value=True)
        mask = t5.key_mask(visible, self.dtype)
        memory = self.encoder(tokens, mask)
        hidden = self.start.repeat(len(series), 1)
        for layer in self.decoder:
            hidden = layer(hidden, memory, mask)
        token = t5.rms_norm(hidden, self.eps)[:, None]
        return self.head(token).view(len(series), len(self.levels), -1).mT


class _DecoderLayer(nn.Module):
    """A T5 decoder layer for a single token.

    That token attends to itself alone, which is one matrix. And instead of projecting every encoder token
    to keys and values, the query moves into the encoder's space and the weighted mean moves back.
    """

    keys: Tensor  # [head, inner, model]
    values: Tensor  # [head, model, inner]

    def __init__(self, config: dict[str, Any], weights: Weights, memory_norm: Tensor) -> None:
        super().__init__()
        self.eps = config["layer_norm_epsilon"]
        own, cross = weights / "0.SelfAttention", weights / "1.EncDecAttention"
        self.own = Dense((own / "o").take() @ (own / "v").take() * (weights / "0.layer_norm").take())
        own.drop()
        self.query = Dense((cross / "q").take() * (weights / "1.layer_norm").take())
        keys, values = (
            ((cross / part).take() * memory_norm).unflatten(0, (config["num_heads"], -1)) for part in "kv"
        )
        self.register_buffer("keys", keys)
        self.register_buffer("values", values.mT.contiguous())
        self.out = Dense((cross / "o").take())
        self.feed_forward = t5.FeedForward(config, weights / 2)

    def forward(self, hidden: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        hidden = self.own(t5.rms_norm(hidden, self.eps), hidden)
        query = self.query(t5.rms_norm(hidden, self.eps)).unflatten(1, (len(self.keys), -1))
        scores = (query.transpose(0, 1) @ self.keys).transpose(0, 1) @ memory.mT
        scores = scores if mask is None else scores + mask[:, 0]
        mixed = (scores.softmax(-1) @ memory).transpose(0, 1) @ self.values
        return self.feed_forward(self.out(mixed.transpose(0, 1).flatten(1), hidden))

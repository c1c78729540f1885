"""MOMENT (Goswami et al., 2024): momentfm loads the encoder, and a linear head is fitted on the data."""

from contextlib import redirect_stdout
from typing import Any

import torch
from torch import Tensor

from tsgraft.backbones import cache, t5
from tsgraft.backbones.base import Backbone, Batches
from tsgraft.backbones.checkpoint import Weights
from tsgraft.backbones.dense import Dense
from tsgraft.backbones.head import fit_ridge, sample_series
from tsgraft.backbones.network import Network, left_pad, to_patches
from tsgraft.backbones.rollout import fill_gaps, standardise
from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.distributed import map_sharded, world_size
from tsgraft.core.errors import TsgraftError, require_counts


class Moment(Backbone, FittedBuffers):
    """`head_series` bounds the training series that fit the head, and a quarter as many validate it."""

    label = "moment"
    default_name = "AutonLab/MOMENT-1-small"
    needs_head = True
    head: Tensor  # [feature + 1, step], and empty until it is fitted

    def __init__(self, *args: Any, head_series: int = 4096, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        require_counts("backbone.", head_series=head_series)
        self.head_series = head_series
        self.register_buffer("head", torch.empty(0))

    def build(self) -> Network:
        try:
            from momentfm import MOMENTPipeline
        except ImportError as error:
            raise TsgraftError(
                "backbone=moment needs momentfm. Install it with: pip install --no-deps momentfm==0.1.4"
            ) from error
        plain = {"enable_gradient_checkpointing": False}
        with redirect_stdout(None):  # it announces every local folder
            model = MOMENTPipeline.from_pretrained(self.checkpoint.folder, model_kwargs=plain, strict=True)
        with Weights(dict(model.state_dict())) as weights:
            return _Encoder(model, weights, self.context)

    @torch.no_grad()
    def fit_head(self, train: Batches, val: Batches) -> None:
        parts = (
            sample_series(train, self.context, self.head_series),
            sample_series(val, self.context, -(-self.head_series // 4)),
        )
        if not all(len(context) for context, _ in parts):
            raise TsgraftError(
                "MOMENT's head needs observed training and validation windows. Bring more rows."
            )
        key = self._cache_key(parts[0][0].device, "head", *parts[0], *parts[1])
        heads = cache.read([key])
        # The ranks share the encoding, so all must take part if any lacks the head.
        if not map_sharded(lambda _: torch.tensor([key in heads]), world_size()).all():
            heads = {key: fit_ridge(self._examples(*parts[0]), self._examples(*parts[1]))}
            cache.write(heads)
        with torch.inference_mode(False):  # gradients will pass through it
            self.head = heads[key].view(-1, self.horizon).to(self.head.device, copy=True)

    def _examples(self, context: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        standard, mean, deviation = self._standardised(context)
        network = self.network(context.device)
        features = map_sharded(lambda part: self._in_chunks(network, standard[part]), len(context))
        return features.cpu(), deviation.cpu(), (target - mean).cpu()

    def _standardised(self, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return standardise(fill_gaps(series[:, -self.network(series.device).longest :]))

    def _forecast(self, series: Tensor) -> Tensor:
        standard, mean, deviation = self._standardised(series)
        head = self.head.to(series.device)
        steps = torch.addmm(head[-1], self.network(series.device)(standard), head[:-1])
        return torch.addcmul(mean, steps, deviation)[..., None]

    def _roll_out(self, series: Tensor) -> Tensor:
        if self.head.shape[1:] != (self.horizon,):
            raise TsgraftError(
                f"MOMENT has no head fitted for horizon {self.horizon}. Train it, or call fit_head."
            )
        return self._in_chunks(self._forecast, series) if series.numel() else super()._roll_out(series)


class _Encoder(Network):
    """Gives features [series, feature] in place of a forecast. Patches that would be padding are left out."""

    positions: Tensor

    def __init__(self, model: Any, weights: Weights, context: int) -> None:
        super().__init__()
        self.patch = model.patch_len
        if model.config.patch_stride_len != self.patch:
            raise ValueError("overlapping patches are not supported")
        most = model.seq_len // self.patch
        count = min(most, -(-context // self.patch))
        self.longest = count * self.patch
        embedding = weights / "patch_embedding"
        value, position = embedding / "value_embedding", embedding / "position_embedding"
        self.embed = Dense(value.take(), value.take("bias") if value else None)
        positions = position.take("pe")[0, most - count : most].clone() if position else torch.zeros(1)
        self.register_buffer("positions", positions)
        self.encoder = t5.Encoder(model.encoder.config.to_dict(), weights / "encoder", count)
        embedding.take("mask_embedding")
        for unused in ("head", "encoder.embed_tokens"):
            (weights / unused).drop()
        self.width, self.kept = self.encoder.width, self.encoder.kept

    def tokens(self, length: int, steps: int) -> int:
        return self.longest // self.patch

    def forward(self, series: Tensor) -> Tensor:
        values, observed = to_patches(left_pad(series, self.longest), self.patch)
        tokens = self.embed(values.to(self.dtype), self.positions)
        mask = t5.key_mask(observed.any(-1), self.dtype)
        return (self.encoder(tokens, mask) * self.encoder.final_norm).flatten(1).float()

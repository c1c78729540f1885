"""Google's TimesFM 2.5, through transformers."""

from typing import Any

import torch
from torch import Tensor

from tsgraft.backbones.base import Backbone
from tsgraft.backbones.network import Network, to_patches


class TimesFM(Backbone):
    label = "timesfm"
    default_name = "google/timesfm-2.5-200m-transformers"
    levels_at = ("quantiles",)

    def build(self) -> Network:
        from transformers import TimesFm2_5ModelForPrediction

        return _TimesFM(self.checkpoint.pretrained(TimesFm2_5ModelForPrediction))


class _TimesFM(Network):
    """The library's prediction, except that only the last patch is projected.

    Nor is it clipped at zero, which the library decides for a whole batch at once.
    """

    reads_gaps = False

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.config = model, model.config
        self.longest, self.steps = self.config.context_length, self.config.horizon_length
        self.patch, self.levels = self.config.patch_length, tuple(self.config.quantiles)
        self.width = max(self.config.intermediate_size, self.config.hidden_size)
        self.kept = self.config.num_hidden_layers * 20 * self.width
        model.model._update_running_stats = _running_statistics

    def tokens(self, length: int, steps: int) -> int:
        return 2 * super().tokens(length, steps)  # a series and its mirror image

    def forward(self, series: Tensor, steps: int) -> Tensor:
        if not self.config.force_flip_invariance:
            return self._quantiles(series)
        upright, flipped = self._quantiles(torch.cat([series, -series])).chunk(2)
        return (upright - flipped.flip(-1)) / 2

    def _quantiles(self, series: Tensor) -> Tensor:
        values, observed = (part.flatten(1).contiguous() for part in to_patches(series, self.patch))
        state = self.model.model(past_values=values, past_values_padding=(~observed).long())

        def project(head: Any) -> Tensor:
            columns = head(state.last_hidden_state[:, -1]).unflatten(1, (-1, len(self.levels) + 1))
            return columns[:, : self.steps].float()

        columns = project(self.model.output_projection_point)
        if self.config.use_continuous_quantile_head:
            spread, median = project(self.model.output_projection_quantiles), self.config.decode_index
            columns = spread + (columns - spread)[..., median, None]
        # Column 0 is no quantile.
        return columns[..., 1:] * state.context_sigma[:, -1, None, None] + state.context_mu[:, -1, None, None]


def _running_statistics(
    count: Tensor, mean: Tensor, deviation: Tensor, values: Tensor, missing: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Stands in for the model's own update, whose gradient is NaN after a constant or empty patch."""
    total = count + (~missing).sum(-1)
    new_mean = (count * mean + values.sum(-1)) / total.clamp(min=1)
    squares = ((values - new_mean[:, None]) * ~missing).square().sum(-1)
    squares = squares + count * (deviation.square() + (mean - new_mean).square())
    return total, new_mean, (squares / total.clamp(min=1)).clamp(min=1e-20).sqrt()

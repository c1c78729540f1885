"""Amazon's Chronos-2, through chronos-forecasting."""

from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.backbones.base import Backbone
from tsgraft.backbones.network import Network
from tsgraft.core.errors import require_counts


class Chronos2(Backbone):
    """With `joint`, a window's channels attend to each other, in runs of at most `group_size` neighbours."""

    label = "chronos2"
    default_name = "amazon/chronos-2"
    levels_at = ("chronos_config", "quantiles")

    def __init__(self, *args: Any, joint: bool = False, group_size: int = 32, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        require_counts("backbone.", group_size=group_size)
        self.joint, self.group_size = joint, group_size

    def options(self) -> tuple[Any, ...]:
        return (self.group_size,) if self.joint else ()

    def build(self) -> Network:
        from chronos.chronos2 import Chronos2Model

        return _Chronos2(self.checkpoint.pretrained(Chronos2Model))

    def _predict(self, series: Tensor) -> Tensor:
        if not self.joint:
            return super()._predict(series)
        groups = series.tensor_split(max(1, -(-series.shape[1] // self.group_size)), 1)
        return torch.cat([self._roll_out(group) for group in groups], 1)


class _Chronos2(Network):
    cache_floats = 1 << 21

    def __init__(self, model: Any) -> None:
        super().__init__()
        config, own = model.config, model.chronos_config
        self.longest, self.patch, self.levels = own.context_length, own.input_patch_size, tuple(own.quantiles)
        self.steps, self.arcsinh = own.max_output_patches * self.patch, own.use_arcsinh
        self.width = config.d_ff
        self.kept = config.num_layers * (config.d_ff + 16 * config.d_model)
        model.instance_norm = _AlreadyStandard()
        self.model = model

    def tokens(self, length: int, steps: int) -> int:
        return super().tokens(length + min(steps, self.steps), 0)

    def forward(self, series: Tensor, steps: int) -> Tensor:
        """Series [window, channel, time] form a group a window, and series [series, time] stand alone."""
        flat = series.flatten(0, -2)
        values = flat.nan_to_num()
        quantiles = self.model(
            context=values.asinh() if self.arcsinh else values,
            context_mask=~flat.isnan(),
            group_ids=torch.arange(len(flat), device=flat.device) // (len(flat) // len(series)),
            num_output_patches=-(-steps // self.patch),
        ).quantile_preds.float()
        return (quantiles.sinh() if self.arcsinh else quantiles).mT.unflatten(0, series.shape[:-1])


class _AlreadyStandard(nn.Module):
    """Stands in for the model's scaler, whose gradient is NaN on a constant series."""

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        return x, None

    def inverse(self, x: Tensor, *_: Any, **__: Any) -> Tensor:
        return x

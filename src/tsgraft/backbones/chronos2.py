"""Amazon's Chronos-2, alone or on groups of series with their covariates."""

from typing import Any

import torch
from torch import Tensor

from tsgraft.backbones import cache
from tsgraft.backbones.base import Backbone
from tsgraft.backbones.chronos2_network import Chronos2Network, longest_horizon
from tsgraft.backbones.network import Network
from tsgraft.backbones.rollout import standardise
from tsgraft.core.errors import require_counts
from tsgraft.core.products import ONEDNN

_CPU_TOKENS = 1024  # at once, for each thread: more no longer fit the processor's cache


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
        with self.checkpoint.weights() as weights:
            return Chronos2Network(self.checkpoint.config, weights)

    def _predict(self, series: Tensor) -> Tensor:
        if not self.joint:
            return super()._predict(series)
        groups = series.tensor_split(max(1, -(-series.shape[1] // self.group_size)), 1)
        return torch.cat([self._roll_out(group) for group in groups], 1)

    @torch.no_grad()
    def grouped(self, series: Tensor, future: Tensor, wanted: Tensor) -> Tensor:
        """Quantiles [wanted series, step, level] from groups [group, member, time] that attend within themselves.

        `future` [group, member, step] is NaN except for known covariates, and `wanted` [group, member] marks the
        targets. Members that are all NaN only fill up a group. Groups of like length should be neighbours.
        """
        device = series.device

        def compute(rows: list[int]) -> list[Tensor]:
            with torch.autocast(device.type, enabled=False):
                quantiles = self._grouped(series[rows].float(), future[rows].float(), wanted[rows])
            return [*quantiles.split(wanted[rows].sum(1).tolist())]

        inputs = zip(map(cache.unpadded, series), future, wanted, strict=True)
        vnni = torch.cpu._is_vnni_supported()  # without it, sums of int8 products saturate a little
        parts = cache.memoised(lambda: self._cache_key(device, self._quick(device), vnni), [*inputs], compute)
        return torch.cat([x.flatten().to(device) for x in parts]).view(-1, self.horizon, len(self.levels))

    def _quick(self, device: torch.device) -> torch.dtype:
        """The precision of a pass that needs no gradient."""
        return (
            torch.int8
            if self.precision == "auto" and device.type == "cpu" and ONEDNN
            else self._dtype(device)
        )

    def _grouped(self, series: Tensor, future: Tensor, wanted: Tensor) -> Tensor:
        # A roll-out has no future to feed the covariates.
        if self.horizon > longest_horizon(self.checkpoint.config):
            return self._roll_out(series[wanted])
        network: Any = self.network(series.device, self._quick(series.device))
        series, mean, deviation = standardise(series[..., -network.longest :])
        # A covariate that never moved says nothing of its own size.
        future = ((future - mean) / deviation).where(deviation > 1e-6, 0 * future)
        seen = ~series.isnan()
        lengths = (series.shape[-1] - seen.byte().argmax(-1)) * seen.any(-1)
        tokens = (lengths // network.patch + network.tokens(1, self.horizon) * (lengths > 0)).sum(1)
        room = (
            _CPU_TOKENS * torch.get_num_threads()
            if series.is_cpu
            else (self.memory_mb << 19) // network.width
        )
        counts = (tokens.cumsum(0) // room).unique_consecutive(return_counts=True)[1].tolist()
        chunks = zip(*(part.split(counts) for part in (series, future, wanted, lengths)), strict=True)
        parts = [
            network.grouped(x[..., -max(1, int(n.max())) :], self.horizon, f, w) for x, f, w, n in chunks
        ]
        quantiles = torch.cat(parts)[:, : self.horizon].sort(-1).values
        return torch.addcmul(mean[wanted][..., None], quantiles, deviation[wanted][..., None])

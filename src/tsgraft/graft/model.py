"""The graft: Chronos-2 as the rootstock, joined to a blend of cheap members with MAL's blocks on what they leave."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.building import build
from tsgraft.core.forecast import Forecast, mean_weights
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.graft.features import StepFeatures
from tsgraft.graft.levels import LEVELS, from_quantiles
from tsgraft.graft.members import SPREAD_LEVELS, BackboneMember
from tsgraft.graft.rootstock import CLOSING_TOKENS, Rootstock
from tsgraft.mal.network import Network
from tsgraft.training.model import Model

_CHUNK_VALUES = 2**22
_BACKTEST_SERIES = 20_000


class Grafted(Model):
    weights: Tensor  # [time, target, member]
    share: Tensor  # [time, target]: the rootstock's

    def __init__(
        self, task: Task, rootstock: Rootstock | None, members: dict[str, Model], leads: int, **network: Any
    ) -> None:
        super().__init__(task)
        self.rootstock = rootstock
        self.members: Any = nn.ModuleDict(members)
        self.register_buffer("weights", torch.zeros(task.horizon, task.n_targets, len(members)))
        self.weights[..., -1] = 1
        self.register_buffer("share", torch.zeros(task.horizon, task.n_targets))
        self.features = StepFeatures(task, [*members], leads, network["lags"])
        self.network = build(
            {"_target_": Network, **network}, Network, tasks=task.n_targets, features=len(self.features)
        )

    def forward(self, batch: Windows) -> Forecast:
        scion = self.scion(batch, {name: self.members[name](batch) for name in self.in_use()})
        return self.joined(
            batch, scion, self.rootstock(batch) if self.rootstock and self.share.any() else None
        )

    def covariates(self) -> tuple[str, ...]:
        return ("past", "known", "static")[: 2 + ("regressor" in self.members)]

    def trust(self) -> int:
        """The rootstock's quantiles were calibrated on far more series than any one fit has."""
        return 1 + bool(self.share.any())

    def in_use(self) -> list[str]:
        used = self.weights.flatten(0, 1).amax(0).tolist()
        return [name for name, weight in zip(self.members, used, strict=True) if weight > 0]

    def affordable(self, windows: Windows, tokens: int = CLOSING_TOKENS, least: int = 0) -> Windows:
        if self.rootstock and self.share.any():
            return self.rootstock.affordable(windows, tokens, least)
        return windows.thinned(max(64, _BACKTEST_SERIES // self.task.n_targets))

    def refit_on(self, windows: Windows) -> None:
        for name in {"ridge", "regressor"} & {*self.in_use()}:
            self.members[name].refit_on(windows)

    @staticmethod
    def quantiles_of(forecasts: Mapping[str, Forecast], levels: tuple[float, ...]) -> list[Tensor]:
        """Each member's. One that gives a mean alone borrows the mean shape of the others."""
        own = {name: made.at(levels) for name, made in forecasts.items() if made.quantiles is not None}
        shapes = [quantiles - forecasts[name].mean[..., None] for name, quantiles in own.items()]
        shape = (
            torch.stack(shapes).mean(0)
            if shapes
            else next(iter(forecasts.values())).mean.new_zeros(len(levels))
        )
        return [
            own[name] if name in own else made.mean[..., None] + shape for name, made in forecasts.items()
        ]

    def blended(self, forecasts: Mapping[str, Forecast]) -> tuple[Tensor, Forecast]:
        """The members' means [batch, time, target, member], with the blend's for any not in use, and the blend."""
        weights = dict(zip(self.members, self.weights.unbind(-1), strict=True))
        mean = torch.stack([weights[name] * made.mean for name, made in forecasts.items()]).sum(0)
        means = torch.stack([forecasts[name].mean if name in forecasts else mean for name in weights], -1)
        if all(made.quantiles is None for made in forecasts.values()):
            return means, Forecast(mean)
        pairs = zip(forecasts, self.quantiles_of(forecasts, LEVELS), strict=True)
        quantiles = sum((weights[name][..., None] * own for name, own in pairs), mean.new_zeros(()))
        return means, Forecast(mean, quantiles, LEVELS)

    def scion(self, batch: Windows, forecasts: Mapping[str, Forecast]) -> Forecast:
        """The blend, with what the blocks add: a shift, or a change to each of three quantiles."""
        means, blend = self.blended(forecasts)
        bare = next((made.mean for name, made in forecasts.items() if self._is_bare(name)), None)
        if self.network.is_empty:
            return replace(blend, backbone=bare)
        grown = [self.network(self.features(batch[p], means[p], blend.mean[p])) for p in self.chunks(batch)]
        change = torch.cat(grown, 1).unflatten(1, (len(batch), -1)).permute(1, 2, 0, 3)
        change = Forecast(change[..., 0], change if change.shape[-1] > 1 else None, SPREAD_LEVELS).at(LEVELS)
        mean = blend.mean + change @ mean_weights(LEVELS).to(change)
        if blend.quantiles is None:
            return Forecast(mean, backbone=bare)
        return Forecast(mean, (blend.quantiles + change).sort(-1).values, LEVELS, backbone=bare)

    def _is_bare(self, name: str) -> bool:
        return isinstance(member := self.members[name], BackboneMember) and not member.adapted

    def joined(self, batch: Windows, scion: Forecast, root: Forecast | None) -> Forecast:
        if "regressor" not in self.members and root is None:
            return scion
        quantiles = scion.at(LEVELS)
        if root is not None:
            quantiles = self.quantiles_of({"scion": scion, "root": root}, LEVELS)[0]
            quantiles = quantiles.lerp(root.at(LEVELS), self.share[..., None])
        made = from_quantiles(_with_exact_zeros(quantiles, batch), batch)
        return replace(made, backbone=scion.backbone if root is None else root.mean)

    def chunks(self, windows: Windows) -> list[slice]:
        values = self.task.horizon * self.task.n_targets * self.features.steps * len(self.features)
        return windows.slices(max(1, _CHUNK_VALUES // values))


def _with_exact_zeros(quantiles: Tensor, batch: Windows) -> Tensor:
    """Where a series has been zero, a quantile that is nearer to zero than to any other value seen is zero."""
    amounts = batch.history[..., : quantiles.shape[2]] - batch.zero
    is_zero = amounts.abs() <= 1e-6 * batch.zero.abs()
    least = amounts.masked_fill(is_zero | amounts.isnan(), torch.inf).amin(1, keepdim=True)
    edge = (batch.lowest + least / 2).where(is_zero.any(1, keepdim=True) & least.isfinite(), -torch.inf)
    return torch.where(quantiles < edge[..., None], batch.zero[..., None], quantiles)

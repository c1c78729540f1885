"""The graft: frozen backbones, a blend with simple forecasts, and MAL's blocks on what they still get wrong."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.building import build
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.graft.features import StepFeatures
from tsgraft.graft.members import SPREAD_LEVELS
from tsgraft.mal.network import Network
from tsgraft.training.model import Forward, Model

_CHUNK_VALUES = 2**22


class Grafted(Model):
    weights: Tensor  # [time, target, member]
    pull: Tensor  # how far the intervals' centre lies from the graft's mean toward the backbones' own

    def __init__(
        self, task: Task, members: dict[str, Model], leads: int, lags: int = 2, **network: Any
    ) -> None:
        super().__init__(task)
        self.members: Any = nn.ModuleDict(members)
        self.register_buffer("weights", torch.zeros(task.horizon, task.n_targets, len(members)))
        self.weights[..., 0] = 1
        self.register_buffer("pull", torch.zeros(()))
        self.features = StepFeatures(task, [*members], leads, lags)
        self.network = build(
            {"_target_": Network, **network},
            Network,
            tasks=task.n_targets,
            lags=lags,
            features=len(self.features),
            outputs=1,
        )

    def forward(self, batch: Windows) -> Forecast:
        return self.joined(batch, {name: self.members[name](batch) for name in self.in_use()})

    def references(self) -> dict[str, Forward]:
        name, first = next(iter(self.members.items()))
        return first.references() if name in self.in_use() else {}

    def in_use(self) -> list[str]:
        used = self.weights.flatten(0, 1).amax(0).tolist()
        return [name for name, weight in zip(self.members, used, strict=True) if weight > 0]

    def blended(self, forecasts: Mapping[str, Forecast]) -> tuple[Tensor, Tensor]:
        """The members' means [batch, time, target, member], with the blend for any not in use, and the blend."""
        weights = dict(zip(self.members, self.weights.unbind(-1), strict=True))
        blend = torch.stack([weights[name] * forecast.mean for name, forecast in forecasts.items()]).sum(0)
        return torch.stack(
            [forecasts[name].mean if name in forecasts else blend for name in weights], -1
        ), blend

    def joined(self, batch: Windows, forecasts: Mapping[str, Forecast]) -> Forecast:
        members, mean = self.blended(forecasts)
        if not self.network.is_empty:
            grown = [self.network(self.features(batch[p], members[p], mean[p])) for p in self.chunks(batch)]
            mean = mean + torch.cat(grown, 1).view(self.task.n_targets, len(batch), -1).permute(1, 2, 0)
        spread = [forecast for forecast in forecasts.values() if forecast.quantiles is not None]
        if not spread:
            return Forecast(mean)
        shifted = [f.at(SPREAD_LEVELS) + ((1 - self.pull) * (mean - f.mean))[..., None] for f in spread]
        return Forecast(mean, torch.stack(shifted).mean(0), SPREAD_LEVELS)

    def chunks(self, windows: Windows) -> list[slice]:
        values = self.task.horizon * self.task.n_targets * self.features.steps * len(self.features)
        return windows.slices(max(1, _CHUNK_VALUES // values))

    def refit_on(self, windows: Windows) -> None:
        self.members["ridge"].refit_on(windows)

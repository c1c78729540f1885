"""The forecasters that the graft joins."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tsgraft.adapts.variants import AE
from tsgraft.backbones.base import Backbone
from tsgraft.baselines.naive import Naive
from tsgraft.baselines.ridge import Ridge
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.training.module import ForecastModule

SPREAD_LEVELS = (0.1, 0.5, 0.9)
_MOST_ADAPTED_CHANNELS = 64


class Rootstock(AE):
    """A backbone with an affine adapter that is used only once it has proved itself."""

    adapted: Tensor

    def __init__(self, task: Task, backbone: Backbone, descent: Mapping[str, Any] | None) -> None:
        """Without `descent`, no adapter is tried."""
        self.tries_adapter = descent is not None and 1 < task.n_channels <= _MOST_ADAPTED_CHANNELS
        super().__init__(task, backbone, descent=descent)
        self.adapter.requires_grad_(self.tries_adapter)
        self.register_buffer("adapted", torch.tensor(False))

    def forward(self, batch: Windows) -> Forecast:
        if self.adapted:
            return self.through_adapter(batch)
        bare = self.bare(batch)
        return bare if bare.quantiles is None else Forecast(bare.mean, bare.at(SPREAD_LEVELS), SPREAD_LEVELS)

    def through_adapter(self, batch: Windows) -> Forecast:
        return super().forward(batch)

    def adapter_has_moved(self) -> bool:
        """Whether training beat the identity that the adapter started from."""
        probe = torch.eye(self.task.n_channels, device=self.adapted.device)
        return not torch.equal(self.adapter.encode(probe)[0][0], probe)


def assemble(
    task: Task, backbones: Sequence[Backbone], adapt: Sequence[str], descent: Mapping[str, Any]
) -> dict[str, ForecastModule]:
    members: dict[str, ForecastModule] = {}
    for backbone in backbones:
        name = backbone.label if backbone.label not in members else f"{backbone.label} {len(members) + 1}"
        members[name] = Rootstock(task, backbone, descent if backbone.label in adapt else None)
    members |= {"ridge": Ridge(task), "last value": Naive(task)}
    for season in sorted({round(cycle) for cycle in task.schema.seasons if 1 < round(cycle) <= task.context})[
        :2
    ]:
        members[f"season of {season}"] = Naive(task, season)
    return members

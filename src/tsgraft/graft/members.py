"""The forecasters that the graft joins."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from tsgraft.adapts.adapters import Autoencoder
from tsgraft.adapts.model import Adapted
from tsgraft.backbones.base import Backbone
from tsgraft.baselines.naive import LastSeason
from tsgraft.baselines.ridge import LagRidge
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model

SPREAD_LEVELS = (0.1, 0.5, 0.9)
_MOST_ADAPTED_CHANNELS = 64


class Rootstock(Adapted):
    """A backbone with an affine adapter that is used only once it has proved itself."""

    adapted: Tensor

    def __init__(self, task: Task, backbone: Backbone, adapt: bool) -> None:
        super().__init__(task, backbone, partial(Autoencoder, latents=None))
        self.tries_adapter = adapt and 1 < task.n_channels <= _MOST_ADAPTED_CHANNELS
        self.adapter.requires_grad_(self.tries_adapter)
        self.register_buffer("adapted", torch.tensor(False))

    def forward(self, batch: Windows, quick: bool = False) -> Forecast:
        if self.adapted:
            return super().forward(batch)
        bare = self.bare(batch)
        return bare if bare.quantiles is None else Forecast(bare.mean, bare.at(SPREAD_LEVELS), SPREAD_LEVELS)

    def adapter_has_moved(self) -> bool:
        """Whether training beat the identity that the adapter started from."""
        probe = torch.eye(self.task.n_channels, device=self.adapted.device)
        return not torch.equal(self.adapter.encode(probe)[0][0], probe)


def assemble(task: Task, backbones: Sequence[Backbone], adapt: Sequence[str]) -> dict[str, Model]:
    members: dict[str, Model] = {}
    for backbone in backbones:
        name = backbone.label if backbone.label not in members else f"{backbone.label} {len(members) + 1}"
        members[name] = Rootstock(task, backbone, backbone.label in adapt)
    members |= {"ridge": LagRidge(task), "last value": LastSeason(task)}
    seasons = sorted({round(cycle) for cycle in task.schema.seasons if 1 < round(cycle) <= task.context})
    return members | {f"season of {season}": LastSeason(task, season) for season in seasons[:2]}

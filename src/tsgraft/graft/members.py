"""The cheap forecasters that are blended beside the rootstock, and their weights before any validation."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tsgraft.adapts.adapters import Autoencoder
from tsgraft.adapts.model import Adapted
from tsgraft.backbones.base import Backbone
from tsgraft.baselines import smoothing
from tsgraft.baselines.lag_ridge import LagRidge
from tsgraft.baselines.last_season import LastSeason
from tsgraft.core.errors import require_choice
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.graft.levels import LEVELS, from_quantiles
from tsgraft.graft.regressor import Regressor
from tsgraft.training.model import Model

MEMBERS = ("regressor", "theta", "damped", "ridge", "last_value", "season")
SPREAD_LEVELS = (0.1, 0.5, 0.9)
_MOST_ADAPTED_CHANNELS = 64
_BACKBONE_ROWS = 512
_SMOOTHED_ROWS = 256
_LONG = 600  # rows; smoothing is slow on longer series, and adds nothing there


class BackboneMember(Adapted):
    """A backbone on each target alone, or through an affine adapter once that has proved itself."""

    adapted: Tensor

    def __init__(self, task: Task, backbone: Backbone, adapt: bool) -> None:
        super().__init__(task, backbone, partial(Autoencoder, latents=None))
        self.tries_adapter = adapt and task.n_targets > 1 and task.n_channels <= _MOST_ADAPTED_CHANNELS
        self.adapter.requires_grad_(self.tries_adapter)
        self.register_buffer("adapted", torch.tensor(False))

    def forward(self, batch: Windows, quick: bool = False) -> Forecast:
        if self.adapted:
            return super().forward(batch)
        bare = self.bare(batch)
        return bare if bare.quantiles is None else Forecast(bare.mean, bare.at(SPREAD_LEVELS), SPREAD_LEVELS)

    def bare(self, batch: Windows) -> Forecast:
        rows = min(self.task.history, max(self.task.context, _BACKBONE_ROWS))
        return self.backbone.cached(batch.recent(rows)[..., : self.task.n_targets])


class Smoothed(Model):
    """Theta or damped exponential smoothing, fitted anew on each window."""

    def __init__(self, task: Task, method: str) -> None:
        super().__init__(task)
        self.method = getattr(smoothing, method)

    def forward(self, batch: Windows) -> Forecast:
        task, zero = self.task, batch.zero
        amounts = (
            (batch.history[:, -_SMOOTHED_ROWS:, : task.n_targets] - zero).mT.flatten(0, 1).cpu().double()
        )
        amounts = amounts.masked_fill(amounts.abs() < 1e-6 * zero.abs().cpu().reshape(-1, 1), 0)
        with np.errstate(all="ignore"):
            made = torch.from_numpy(
                self.method(amounts.numpy(), task.horizon, task.schema.naive_lag, LEVELS)
            ).to(zero)
        quantiles = made.unflatten(0, (len(batch), -1)).transpose(1, 2) + zero[..., None]
        return from_quantiles(quantiles.nan_to_num(0, 0, 0), batch)


def assemble(
    task: Task,
    backbones: Sequence[Backbone],
    adapt: Sequence[str],
    wanted: Sequence[str],
    regressor: Callable[[], Model],
) -> dict[str, Model]:
    members: dict[str, Model] = {}
    for backbone in backbones:
        name = backbone.label if backbone.label not in members else f"{backbone.label} {len(members) + 1}"
        members[name] = BackboneMember(task, backbone, backbone.label in adapt)
    for name in wanted:
        require_choice("model.members", name, MEMBERS)
        if name == "regressor":
            members[name] = regressor()
        elif name == "ridge":
            members[name] = LagRidge(task)
        elif name == "last_value":
            members["last value"] = LastSeason(task)
        elif name == "season":
            seasons = sorted(
                {round(cycle) for cycle in task.schema.seasons if 1 < round(cycle) <= task.context}
            )
            members |= {f"season of {season}": LastSeason(task, season) for season in seasons[:2]}
        elif task.length <= _LONG or "regressor" not in wanted:
            members[name] = Smoothed(task, name)
    return members


def prior_weights(members: dict[str, Model], past: Windows, rooted: bool) -> tuple[Tensor, float]:
    """Each member's weight among the members, and the rootstock's share of the whole, from the rows in `past`.

    Smoothing suits short series that are seldom zero. The regressor needs many horizons of data to learn from.
    The others must earn their place.
    """
    task, table = past.panel.task, past.panel.table
    values = table.values[table.ticks <= past.ticks.max(initial=table.ticks.min()), : task.n_targets]
    observed = int(np.count_nonzero(~np.isnan(values)))
    smooth = (
        0.25 * min(1, 40 / task.length) * max(0, 1 - 2 * np.count_nonzero(values == 0) / max(1, observed))
    )
    horizons = observed / task.horizon
    learned = 0.3 * horizons / (horizons + 300)
    kinds = {Smoothed: (smooth + 0.002) / 2, Regressor: (1 - smooth) * learned + 0.002, LastSeason: 0.003}
    blind = 0.25 if task.schema.known else 1  # they ignore known covariates, and would dilute a what-if
    kinds |= {
        LagRidge: blind * (0.02 if rooted else 0.05),
        BackboneMember: blind * (0.02 if rooted else 0.08),
    }
    weights = torch.tensor([kinds[type(member)] for member in members.values()])
    return weights / weights.sum(), max(0.0, 1 - float(weights.sum()))

"""The graft's network from its options. Loading a saved graft needs no more than this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from tsgraft.backbones.base import Backbone
from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.core.errors import require, require_counts
from tsgraft.core.task import Task
from tsgraft.graft.members import assemble
from tsgraft.graft.model import Grafted
from tsgraft.graft.regressor import Regressor
from tsgraft.graft.rootstock import Rootstock
from tsgraft.training.stage import OptimizerSettings, Schedule

_REGRESSOR = {"steps": 500, "lr": 0.003, "weight_decay": 0.5, "check_every": 250}


@dataclass(frozen=True)
class Parts:
    views: Sequence[str] = ("sqrt",)
    members: Sequence[str] = ("regressor", "theta", "damped", "ridge", "season")
    adapt: Sequence[str] = ("ttm",)
    regressor: Mapping[str, Any] | None = None
    regressors: int = 3
    leads: int = 3
    network: Mapping[str, Any] | None = None
    growth: Mapping[str, Any] | None = None

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> "Parts":
        return cls(**{field.name: options[field.name] for field in fields(cls) if field.name in options})

    @property
    def descent(self) -> OptimizerSettings:
        """The regressor's."""
        return OptimizerSettings.of(_REGRESSOR | dict(self.regressor or {}))

    def joined(self, task: Task, backbones: Sequence[Backbone], schedule: Schedule) -> Grafted:
        require_counts("model.", regressors=self.regressors)
        descent = replace(self.descent, steps=schedule.scaled(self.descent.steps))
        rooted = (
            b for b in backbones if isinstance(b, Chronos2) and self.views and b.label not in self.adapt
        )
        root, regressor = next(rooted, None), partial(Regressor, task, descent, self.regressors)
        cheap = assemble(task, [b for b in backbones if b is not root], self.adapt, self.members, regressor)
        require(cheap, "The graft needs a member beside its rootstock: see model.members.")
        shifts = (self.growth or {}).get("likelihood") == "gaussian"
        blocks = {"lags": 2, "outputs": 1 if shifts else 3, **(self.network or {})}
        return Grafted(task, Rootstock(task, root, self.views) if root else None, cheap, self.leads, **blocks)

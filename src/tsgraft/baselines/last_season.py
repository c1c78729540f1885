"""Repeat the last value, or the last season."""

import torch

from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model


class LastSeason(Model):
    def __init__(self, task: Task, season: int | str = 1) -> None:
        """`season` is a number of steps, or "auto" for the data's shortest cycle that the context holds."""
        super().__init__(task)
        if season == "auto":
            season = next((round(cycle) for cycle in task.schema.seasons if round(cycle) <= task.context), 1)
        require(
            isinstance(season, int) and 1 <= season <= task.context,
            f"model.season must be auto or a whole number from 1 to the context ({task.context}), not {season!r}.",
        )
        self.season = int(season)

    def covariates(self) -> tuple[str, ...]:
        return ()

    def forward(self, batch: Windows) -> Forecast:
        last_season = carry_forward(batch.context[..., : self.task.n_targets])[:, -self.season :]
        return Forecast(last_season[:, torch.arange(self.task.horizon) % self.season])

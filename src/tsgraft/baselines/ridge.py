"""The ridge on each target's own lags, as a model of its own."""

from typing import Any

from tsgraft.baselines.lag_ridge import LagRidge
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, Stage


class Ridge(ForecastModule):
    def __init__(self, task: Task, per_target: bool = True, refit: bool = False, **training: Any) -> None:
        super().__init__(task, **training)
        self.model, self.refit = LagRidge(task, per_target), refit

    def stages(self, data: WindowDataModule) -> list[Stage]:
        return [ClosedForm("ridge", lambda: self.model.fit(data))]

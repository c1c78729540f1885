"""The last value or season, as a model of its own."""

from typing import Any

from tsgraft.baselines.last_season import LastSeason
from tsgraft.core.task import Task
from tsgraft.training.module import ForecastModule


class Naive(ForecastModule):
    fits_in_float64 = False

    def __init__(self, task: Task, season: int | str = 1, **training: Any) -> None:
        super().__init__(task, **training)
        self.model = LastSeason(task, season)

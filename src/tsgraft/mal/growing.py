"""What every model that grows blocks shares as a Lightning module."""

from tsgraft.core.task import Task
from tsgraft.mal.callback import GrowthCallback
from tsgraft.mal.settings import check_choice
from tsgraft.training.module import ForecastModule


class GrowingModule(ForecastModule):
    """Grows a network. With `refit`, its closed-form part then learns from the validation rows too."""

    def __init__(self, task: Task, refit: bool) -> None:
        super().__init__(task)
        check_choice("refit", refit, (True, False))
        self.refit = refit

    def configure_callbacks(self) -> GrowthCallback:
        return GrowthCallback()

"""What `mal` and `mal_reservoir` share as Lightning modules."""

import numpy as np

from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.windows import Task, Windows
from tsgraft.forecast import Forecast
from tsgraft.mal.callback import GrowthCallback
from tsgraft.mal.settings import check_choice
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, Stage


class GrowingModule(ForecastModule):
    """Grows a network. With `refit`, its closed-form part then learns from the validation rows too."""

    def __init__(self, task: Task, refit: bool) -> None:
        super().__init__(task)
        check_choice("refit", refit, (True, False))
        self.refit = refit

    def growth_stages(self, data: WindowDataModule) -> list[Stage]:
        raise NotImplementedError

    def refit_on(self, windows: Windows) -> None:
        """Solve the closed-form part again, with every choice as validation made it."""
        raise NotImplementedError

    def configure_callbacks(self) -> GrowthCallback:
        return GrowthCallback()

    def stages(self, data: WindowDataModule) -> list[Stage]:
        def conclude() -> None:
            self._held_out = self.forecast(data.val_sample)
            if self.refit:
                self.refit_on(Windows.at(data.panel, np.concatenate([data.train.cutoffs, data.val.cutoffs])))

        return [*self.growth_stages(data), ClosedForm("refit", conclude)]

    def validation_forecast(self) -> Forecast:
        """From before the refit, so that validation scores and intervals rest on unseen rows."""
        return self._held_out

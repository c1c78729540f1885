"""What every model that grows blocks shares as a Lightning module."""

from collections.abc import Callable
from typing import Any

import torch

from tsgraft.core.errors import require_choice
from tsgraft.core.task import Task
from tsgraft.mal.callback import GrowthCallback
from tsgraft.mal.examples import Examples
from tsgraft.mal.learner import RowAdamW
from tsgraft.mal.settings import Growth
from tsgraft.mal.stage import GrowthStage
from tsgraft.training.model import Model
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import Stage


class GrowingModule(ForecastModule):
    """Grows `model.network`. A second fit keeps the blocks and what they stand on, and grows further."""

    optimizer_class: type[torch.optim.Optimizer] = RowAdamW
    ranks_train_alike = True  # each step uses the same blocks on every rank

    def __init__(self, task: Task, growth: Growth, refit: bool, **training: Any) -> None:
        super().__init__(task, **training)
        require_choice("model.refit", refit, (True, False))
        self.growth, self.refit = growth, refit
        self.attempts: list[list[dict[str, Any]]] = []  # each task's, over all fits

    def then_growth(
        self, stages: list[Stage], examples: Callable[[], tuple[Examples, Examples]]
    ) -> list[Stage]:
        for stage in stages:
            stage.skip = lambda: self.model.network.depth
        return [
            *stages,
            GrowthStage(self.model.network, examples, self.growth, self.schedule, self.report, self.attempts),
        ]

    def report(self, summary: list[dict[str, Any]]) -> None:
        """Note in the findings what has grown."""

    def configure_callbacks(self) -> GrowthCallback:
        return GrowthCallback()

    def trained_model(self) -> Model:
        self.model.network.trim()
        return super().trained_model()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["attempts"] = self.attempts
        if isinstance(self.stage, GrowthStage) and not self.stage.schedule.own_batches:
            self.stage.join(self.trainer.optimizers)  # in place, so the checkpoint's optimiser states follow
            checkpoint["state_dict"] = self.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.attempts[:] = checkpoint["attempts"]

"""Taking a fit through its stages, as a Lightning callback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn

from tsgraft.core.progress import bar
from tsgraft.training.stage import Stage


class StageRunner(Callback):
    """Enters and leaves the stages, and draws their batches. An epoch is the batches between two checks.

    All randomness follows from the seed and the place in the fit, so a checkpoint resumes to the same result.
    """

    def __init__(self, trainer: Trainer, stages: Sequence[Stage]) -> None:
        self.trainer, self.stages = trainer, stages
        seed = trainer.strategy.broadcast(int(torch.randint(2**62, ())))
        self.load_state_dict({"seed": seed, "place": 0, "stage": None})

    def state_dict(self) -> dict[str, Any]:
        stage = self.stage.state_dict() if self.stage else self._resumed
        return {"seed": self.seed, "place": self.place, "stage": stage}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seed, self.place, self._resumed = state_dict["seed"], state_dict["place"], state_dict["stage"]
        self.stage: Stage | None = None

    def epoch_length(self) -> int:
        return next((stage.check_every for stage in self.stages if stage.parameters), 0)

    def draw(self, size: int | None) -> Any:
        """Each rank draws a batch of its own, unless the stage shares out its model."""
        self._enter()  # Lightning's Tuner runs without callbacks, and so stays in the first stage
        batch = self.trainer.fit_loop.epoch_loop.batch_progress.total.completed
        stage = self.stage
        random = self._seeded(
            1 + self.trainer.global_rank * bool(stage and stage.schedule.own_batches), batch
        )
        drawn = stage and stage.draw(random, stage.settings.batch_size or size or stage.batch_size)
        if drawn is None:
            self.trainer.fit_loop.epoch_loop.min_steps = None  # it could never be met
        return drawn

    def log_figures(self, figures: dict[str, float]) -> None:
        """Send figures to the loggers, under the current stage's name."""
        named = {f"{self.stages[self.place].name}/{name}": value for name, value in figures.items()}
        for logger in self.trainer.loggers if named else ():
            logger.log_metrics(named, self.trainer.global_step)

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop |= not self._enter()

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._go_on()

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        stage = self.stage
        if stage and not trainer.is_last_batch and 0 < stage.check_every <= stage.steps - stage.checked_at:
            self.on_validation_start(trainer, module)  # its check is due before Lightning's
            self.on_validation_end(trainer, module)
        # At an epoch's end the stage stays, so that validation and checkpoints see the same weights.
        self._go_on(may_leave=not trainer.is_last_batch)
        if self.stage:
            bar(self.stage.name, self.stage.steps, getattr(self.stage, "budget", None))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.stage:
            self.stage.before_check()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.stage and not trainer.sanity_checking:
            with _evaluating(module):
                self.log_figures(self.stage.after_check())
            self._go_on(may_leave=False)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Where the Trainer stops early, the remaining stages run without steps, so the model is whole."""
        while self._enter():
            self._leave()

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.stage:  # a limit allowed no step at all
            self.on_train_end(trainer, module.to(trainer.strategy.root_device))

    def _go_on(self, may_leave: bool = True) -> None:
        if not (self.stage and self.stage.done):
            return
        if not any(stage.parameters for stage in self.stages[self.place + 1 :]):
            self.trainer.should_stop = True
        elif may_leave:
            self._leave()
            self.trainer.should_stop |= not self._enter()

    def _enter(self) -> bool:
        """Run stages until one needs steps, and say whether one does."""
        while self.stage is None and self.place < len(self.stages):
            stage, resumed, self._resumed = self.stages[self.place], self._resumed, None
            if resumed is None and stage.skip():
                self.place += 1
                continue
            with _evaluating(self.trainer.lightning_module):
                self._seeded(0, self.place)
                stage.begin()
                stage.start() if resumed is None else stage.load_state_dict(resumed)
            self.stage = stage
            if stage.done:
                self._leave()
        return self.stage is not None

    def _leave(self) -> None:
        with _evaluating(self.trainer.lightning_module):
            self.stages[self.place].finish()
        bar(None)
        self.stage, self.place = None, self.place + 1

    def _seeded(self, *purpose: int) -> np.random.Generator:
        random = np.random.default_rng([self.seed, *purpose])
        # `torch.manual_seed` also queues work for every kind of device that is absent, which costs a step's time.
        on_cpu = self.trainer.strategy.root_device.type == "cpu"
        (torch.default_generator if on_cpu else torch).manual_seed(int(random.integers(2**62)))
        return random


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    yield
    for part, mode in modes.items():
        part.training = mode

"""A fit is a list of stages, run in order inside one `Trainer.fit`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from tsgraft.core.building import Settings
from tsgraft.core.distributed import world_size
from tsgraft.core.errors import require_counts, require_number
from tsgraft.core.findings import Findings, StageRecord
from tsgraft.data.windows import Windows

_MOST_SHARERS = 4


@dataclass(frozen=True)
class Schedule:
    effort: float = 1.0  # multiplies every budget of steps
    own_batches: bool = True  # otherwise all ranks take the same batches, and each trains its own weights

    def scaled(self, amount: float) -> int:
        return max(1, round(amount * self.effort)) if amount else 0

    def steps(self, budget: int) -> int:
        return self.scaled(budget / self.sharers)

    @property
    def sharers(self) -> int:
        """Ranks share a budget of batches, as they would an epoch. Only so many do: learning needs steps too."""
        return min(world_size(), _MOST_SHARERS) if self.own_batches else 1


@dataclass(frozen=True)
class OptimizerSettings(Settings):
    """How long and how fast a stage trains: the options under `model.descent`."""

    steps: int = 200
    batch_size: int | None = None  # by default the data's, or else the stage's own
    lr: float = 1e-3
    weight_decay: float = 0.0
    check_every: int = 25  # batches in an epoch
    patience: int = 3  # checks without a gain before stopping
    check_series: int = 2048  # a check forecasts about this many validation series
    min_gain: float = 0.002  # the share by which a check must beat the best to replace it

    def __post_init__(self) -> None:
        counts = ("batch_size", "check_every", "patience", "check_series")
        require_counts("model.descent.", **{name: getattr(self, name) for name in counts})
        for name in ("steps", "lr", "weight_decay", "min_gain"):
            require_number(f"model.descent.{name}", getattr(self, name), whole=name == "steps")


class Stage:
    """One part of a fit: `begin` and `start`, then steps until `done`, then `finish`.

    After a resume, `load_state_dict` takes the place of `start`. So `begin` builds caches, and whatever sets
    weights belongs in `start`.
    """

    name = "stage"
    done = True
    skip: Callable[[], object] = staticmethod(lambda: False)  # true where an earlier fit's work must stand
    # Of a stage that takes steps:
    parameters: tuple[nn.Parameter, ...] = ()
    settings: Any  # has lr, weight_decay and batch_size
    schedule = Schedule()
    batch_size = 32  # where neither the settings nor the data give one
    clip: float | None = None  # of the gradient's norm, where the Trainer gives none
    check_every = steps = checked_at = 0

    def begin(self) -> None:
        pass

    def start(self) -> None:
        pass

    def draw(self, random: np.random.Generator, size: int) -> Any:
        """The next batch, or None if there is nothing left to train."""

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def step(self, optimizer: Optimizer, closure: Any) -> None:
        raise NotImplementedError

    def before_check(self) -> None:
        """Put in place the weights that validation is to judge."""

    def after_check(self) -> dict[str, float]:
        """Learn from the validation that has just run, and return any figures to log."""
        self.checked_at = self.steps
        return {}

    def finish(self) -> None:
        """Leave the best weights in place. It is also called when the Trainer cuts the stage short."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values only, so that checkpoints load with `weights_only`."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class ClosedForm(Stage):
    """A stage that is one call."""

    def __init__(self, name: str, fit: Callable[[], object]) -> None:
        self.name, self.fit = name, fit

    def start(self) -> None:
        with torch.no_grad():
            self.fit()


@dataclass(eq=False)
class GradientDescent(Stage):
    """Random windows for a budget of steps. The untrained weights compete for the best.

    Batches are small and noisy, so checks judge a running average of the weights.
    """

    name: str = field()
    network: nn.Module
    windows: Windows
    objective: Callable[[Windows], Tensor]
    score: Callable[[], float] | None  # without one, the latest weights stay
    settings: OptimizerSettings
    schedule: Schedule = field()
    findings: Findings
    batch_size: int = 16
    rate: float = 1.0  # multiplies the optimiser's, from this stage on
    clip = 1.0

    def __post_init__(self) -> None:
        self.budget = self.schedule.steps(self.settings.steps)
        self.check_every = self.schedule.steps(self.settings.check_every)
        self.parameters = tuple(p for p in self.network.parameters() if p.requires_grad and self.budget)

    def start(self) -> None:
        self.done, self.steps, self.checked_at, self.last_loss = not self.parameters, 0, 0, 0.0
        self.spare, self.shows_average = [parameter.detach().clone() for parameter in self.parameters], False
        self._keep(self.score() if self.score else 0.0)
        self.first_score = self.best_score

    def draw(self, random: np.random.Generator, size: int) -> Windows:
        self._show_average(False)
        return self.windows[random.integers(len(self.windows), size=size)]

    def loss(self, batch: Windows) -> Tensor:
        loss = self.objective(batch)
        self.last_loss = loss.item()
        return loss

    def step(self, optimizer: Optimizer, closure: Any) -> None:
        if not self.steps:
            optimizer.state.clear()
            for group in optimizer.param_groups:
                group["lr"] *= self.rate
        optimizer.step(closure=closure)
        self.steps += 1
        for average, parameter in zip(self.spare, self.parameters, strict=True):
            average.lerp_(parameter.detach(), min(1, 2 / min(self.check_every, self.steps + 1)))
        self.done |= self.steps >= self.budget

    def before_check(self) -> None:
        self._show_average(True)

    def after_check(self) -> dict[str, float]:
        if self.steps == self.checked_at:
            return {}
        score, self.checked_at = self.score() if self.score else 0.0, self.steps
        self.stale_checks += 1
        if self.score is None or score < self.best_score * (1 - self.settings.min_gain):
            self._keep(score)
        self.done |= self.stale_checks >= self.settings.patience
        return {"loss": self.last_loss, **({"val_mse": score} if self.score else {})}

    def _show_average(self, wanted: bool) -> None:
        """The average stays until the next batch, so a checkpoint holds the weights that were scored."""
        for place, parameter in enumerate(self.parameters if wanted != self.shows_average else ()):
            parameter.data, self.spare[place] = self.spare[place], parameter.data
        self.shows_average = wanted

    def _keep(self, score: float) -> None:
        self.best_score, self.best_step, self.stale_checks = score, self.steps, 0
        self.best = {name: value.clone() for name, value in self.network.state_dict().items()}

    def finish(self) -> None:
        self.before_check()
        self.after_check()
        self.network.load_state_dict(self.best)
        self.findings.setdefault("stages", {})[self.name] = StageRecord(
            steps=self.steps,
            best_step=self.best_step,
            first_score=self.first_score,
            best_score=self.best_score,
        )

    def state_dict(self) -> dict[str, Any]:
        names = "done steps checked_at stale_checks last_loss first_score best_score best_step best spare"
        return {name: getattr(self, name) for name in (*names.split(), "shows_average")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.spare = [saved.to(live) for saved, live in zip(self.spare, self.parameters, strict=True)]

"""A fit is a list of stages, run in order inside one `Trainer.fit`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsgraft.core.distributed import share, sum_gradients, total
from tsgraft.core.errors import require
from tsgraft.data.windows import Windows


@dataclass(frozen=True)
class Schedule:
    """The trainer's say in how long stages run."""

    seed: int = 0
    effort: float = 1.0  # multiplies every budget of steps

    def steps(self, budget: int) -> int:
        return max(1, round(budget * self.effort)) if budget else 0


class Stage:
    """One part of a fit.

    The module calls `begin`, then `draw` and `step` until `done`, then `finish`. It seeds torch before
    each call from the step count, alike on all ranks. After a resume it calls `begin` again, on the
    restored weights, and then `load_state_dict`: so `begin` builds caches and optimisers, and anything
    that sets weights belongs in `start`, which is called once.
    """

    name = "stage"
    done = True

    def begin(self) -> None:
        pass

    def start(self) -> None:
        pass

    def draw(self, random: np.random.Generator) -> Any:
        """The next batch, whole: `step` takes this rank's share of it."""
        raise NotImplementedError

    def step(self, batch: Any) -> dict[str, float]:
        """Update the weights, and return any figures to log."""
        raise NotImplementedError

    def finish(self) -> None:
        """Leave the best weights in place. It is also called when a trainer's limit cuts the stage short."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values only, so that checkpoints load with `weights_only`."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class ClosedForm(Stage):
    """A stage that is one call."""

    def __init__(self, name: str, fit: Callable[[], object]) -> None:
        self.name, self.fit = name, fit

    def start(self) -> None:
        with torch.no_grad():
            self.fit()


@dataclass(frozen=True)
class Descent:
    """Settings of a gradient stage."""

    steps: int = 200
    batch_size: int = 16
    lr: float = 1e-3
    weight_decay: float = 0.0
    check_every: int = 25
    patience: int = 3  # checks without a gain before stopping
    check_series: int = 2048  # a check forecasts about this many validation series
    min_gain: float = 0.002  # the share by which a check must beat the best to replace it

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 1 if name in ("batch_size", "check_every", "patience", "check_series") else 0
            require(value >= least, f"model.descent.{name} must be at least {least}, not {value}.")


class GradientDescent(Stage):
    """AdamW on random windows for a budget of steps. The untrained weights compete for the best.

    Batches are small and noisy, so checks judge a running average of the weights.
    """

    def __init__(
        self,
        name: str,
        network: nn.Module,
        windows: Windows,
        loss: Callable[[Windows], Tensor],
        score: Callable[[], float],
        settings: Descent,
        schedule: Schedule,
        findings: dict[str, Any],
    ) -> None:
        self.name, self.network, self.windows = name, network, windows
        self.loss, self.score, self.settings, self.findings = loss, score, settings, findings
        self.budget = schedule.steps(settings.steps)
        self.check_every = schedule.steps(settings.check_every)
        self.steps = self.stale_checks = 0

    def begin(self) -> None:
        self.parameters = [p for p in self.network.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(
            self.parameters, self.settings.lr, weight_decay=self.settings.weight_decay
        )
        self.done = not self.budget

    def start(self) -> None:
        self._keep(self.score())
        self.first_score = self.best_score
        self.average = [parameter.detach().clone() for parameter in self.parameters]

    def draw(self, random: np.random.Generator) -> Windows:
        return self.windows[random.integers(len(self.windows), size=self.settings.batch_size)]

    def step(self, batch: Windows) -> dict[str, float]:
        mine = batch[share(len(batch))]
        self.optimizer.zero_grad()
        loss = self.parameters[0].new_zeros(())
        if len(mine):
            loss = self.loss(mine) * len(mine) / len(batch)
            loss.backward()
        sum_gradients(self.parameters)
        require(
            nn.utils.clip_grad_norm_(
                self.parameters, 1.0
            ).isfinite(),  # of the summed gradients: all ranks agree
            f"The loss or its gradient is not finite at step {self.steps + 1} of the stage {self.name!r}. "
            "Lower model.descent.lr, or look for extreme values in the data.",
        )
        self.optimizer.step()
        self.steps += 1
        for average, parameter in zip(self.average, self.parameters, strict=True):
            average.lerp_(parameter.detach(), min(1, 2 / min(self.check_every, self.steps + 1)))
        if self.steps % self.check_every and self.steps < self.budget:
            return {}
        self._swap_average()
        score = self.score()
        self.stale_checks += 1
        if score < self.best_score * (1 - self.settings.min_gain):
            self._keep(score)
        self._swap_average()
        self.done = self.steps >= self.budget or self.stale_checks >= self.settings.patience
        return {"loss": total(loss.detach()).item(), "val_mse": score}

    def _swap_average(self) -> None:
        for place, parameter in enumerate(self.parameters):
            parameter.data, self.average[place] = self.average[place], parameter.data

    def _keep(self, score: float) -> None:
        self.best_score, self.best_step, self.stale_checks = score, self.steps, 0
        self.best = {name: value.clone() for name, value in self.network.state_dict().items()}

    def finish(self) -> None:
        self.network.load_state_dict(self.best)
        self.findings[self.name] = {
            name: getattr(self, name) for name in ("steps", "best_step", "first_score", "best_score")
        }

    _KEPT = ("steps", "stale_checks", "first_score", "best_score", "best_step", "best", "average", "done")

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._KEPT} | {"optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        for name in self._KEPT:
            setattr(self, name, state[name])
        self.average = [saved.to(live) for saved, live in zip(self.average, self.parameters, strict=True)]

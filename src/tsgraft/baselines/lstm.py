"""An LSTM that reads the context, and a linear head that gives the whole horizon."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.baselines.sequences import Reading, can_be_joint
from tsgraft.core.errors import require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model, mse
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, GradientDescent, OptimizerSettings, Stage

_SEQUENCES = 64  # in a step
_TRIAL_SHARE = 0.2  # of the steps, for each candidate
_SETTLING_RATE = 0.1  # of the learning rate, in the last stage


class Candidate(nn.Module):
    def __init__(self, reading: Reading, hidden: int, layers: int) -> None:
        super().__init__()
        self.reading = reading
        self.name = f"{'joint' if reading.joint else 'separate'}, centre {reading.centre}"
        self.lstm = nn.LSTM(reading.inputs, hidden, layers, batch_first=True)
        self.head = nn.Linear(hidden + reading.extras, reading.outputs)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def change(self, steps: Tensor, extras: Tensor) -> Tensor:
        state = self.lstm(steps.flatten(0, 1))[0][:, -1]
        return self.head(torch.cat([state.unflatten(0, steps.shape[:2]), extras], -1))

    def forward(self, batch: Windows) -> Forecast:
        steps, extras, base = self.reading(batch)
        return Forecast(base + self.reading.merge(self.change(steps, extras)))


class Candidates(Model):
    """An LSTM for each way to read a window, of which one forecasts."""

    chosen: Tensor

    def __init__(self, task: Task, hidden: int, layers: int) -> None:
        super().__init__(task)
        require_counts("model.", hidden=hidden, layers=layers)
        ways = [(False, "last"), (False, "mean")]
        ways += [(True, "mean"), (True, "none")] if can_be_joint(task) else [(False, "none")]
        self.candidates = nn.ModuleList(
            Candidate(Reading(task, *w, task.context), hidden, layers) for w in ways
        )
        self.register_buffer("chosen", torch.tensor(0))

    def forward(self, batch: Windows) -> Forecast:
        return self.candidates[int(self.chosen)](batch)


class LSTM(ForecastModule):
    """Each way to read a window gets a short trial, and the best on validation trains on."""

    def __init__(
        self,
        task: Task,
        hidden: int = 64,
        layers: int = 1,
        descent: Mapping[str, Any] | None = None,
        **training: Any,
    ) -> None:
        super().__init__(task, **training)
        self.model, self.descent = Candidates(task, hidden, layers), OptimizerSettings.of(descent)
        self.lr, self.check_windows = (
            self.lr or self.descent.lr,
            max(16, self.descent.check_series // task.n_targets),
        )

    def loss(self, batch: Windows) -> Tensor:
        """Where targets are read separately, each window gives a few of them, picked at random."""
        candidate = self.model.candidates[int(self.model.chosen)]
        reading = candidate.reading
        steps, extras, base = reading(batch)
        count = min(reading.sequences, -(-_SEQUENCES // len(batch)))
        turns = torch.randint(reading.sequences, (len(batch), 1)) + torch.arange(count)
        picked = torch.arange(len(batch))[:, None], turns % reading.sequences
        return masked_mse(
            candidate.change(steps[picked], extras[picked]), reading.split(batch.target - base)[picked]
        )

    def stages(self, data: WindowDataModule) -> list[Stage]:
        model, size = self.model, min(_SEQUENCES, max(4, data.train.batch_size))
        short = replace(self.descent, steps=round(self.descent.steps * _TRIAL_SHARE))

        def descend(name: str, network: nn.Module, settings: OptimizerSettings, rate: float = 1) -> Stage:
            rest = self.check_mse, settings, self.schedule, self.findings, size, rate
            return GradientDescent(name, network, data.train, self.loss, *rest)

        def choose() -> None:
            scores = [mse(candidate, self.validation_windows()) for candidate in model.candidates]
            model.chosen.fill_(best := scores.index(min(scores)))
            self.findings["chosen"] = {"reading": model.candidates[best].name}

        stages: list[Stage] = []
        for number, candidate in enumerate(model.candidates):
            stages.append(ClosedForm("turn", lambda number=number: model.chosen.fill_(number)))  # type: ignore[misc]
            stages.append(descend(candidate.name, candidate, short))
        main, settling = (
            descend("lstm", model, self.descent),
            descend("settling", model, short, _SETTLING_RATE),
        )
        return [*stages, ClosedForm("choice", choose), main, settling]

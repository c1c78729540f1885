"""An LSTM that reads the context, and a linear head that gives the whole horizon."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.baselines.sequences import Reading, can_be_joint
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, Descent, GradientDescent, Stage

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
        # cuDNN differentiates an LSTM in training mode only, and without dropout the modes agree.
        state = self.lstm.train()(steps.flatten(0, 1))[0][:, -1]
        return self.head(torch.cat([state.unflatten(0, steps.shape[:2]), extras], -1))

    def forward(self, batch: Windows) -> Forecast:
        steps, extras, base = self.reading(batch)
        return Forecast(base + self.reading.merge(self.change(steps, extras)))


class LSTM(ForecastModule):
    """Each way to read a window gets a short trial, and the best on validation trains on."""

    chosen: Tensor

    def __init__(
        self, task: Task, hidden: int = 64, layers: int = 1, descent: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(task)
        require(hidden >= 1 and layers >= 1, "model.hidden and model.layers must be at least 1.")
        self.descent = Descent(**(descent or {}))
        ways = [(False, "last"), (False, "mean")]
        ways += [(True, "mean"), (True, "none")] if can_be_joint(task) else [(False, "none")]
        self._candidates = [Candidate(Reading(task, *way, task.context), hidden, layers) for way in ways]
        self.candidates = nn.ModuleList(self._candidates)
        self.register_buffer("chosen", torch.tensor(0))

    def forward(self, batch: Windows) -> Forecast:
        return self._candidates[int(self.chosen)](batch)

    def _loss(self, batch: Windows, windows: int, candidate: Candidate | None) -> Tensor:
        """On `batch_size` sequences a step: where targets are read separately, they take turns."""
        candidate = candidate or self._candidates[int(self.chosen)]
        reading = candidate.reading
        steps, extras, base = reading(batch)
        count = min(reading.sequences, -(-self.descent.batch_size // windows))
        turns = (torch.from_numpy(batch.cutoffs)[:, None] + self.global_step) * count + torch.arange(count)
        picked = torch.arange(len(batch))[:, None], turns % reading.sequences
        return masked_mse(
            candidate.change(steps[picked], extras[picked]), reading.split(batch.target - base)[picked]
        )

    def stages(self, data: WindowDataModule) -> list[Stage]:
        check = data.val_sample.thinned(max(16, self.descent.check_series // self.task.n_targets))
        main = replace(self.descent, batch_size=min(self.descent.batch_size, max(4, data.train.batch_size)))

        def descend(name: str, settings: Descent, candidate: Candidate | None = None) -> Stage:
            loss = partial(self._loss, windows=settings.batch_size, candidate=candidate)
            score = partial(self.mse, check, candidate)
            network = candidate or self.candidates
            return GradientDescent(
                name, network, data.train, loss, score, settings, self.schedule, self.findings
            )

        short = replace(main, steps=round(main.steps * _TRIAL_SHARE))
        return [
            *(descend(candidate.name, short, candidate) for candidate in self._candidates),
            ClosedForm("choice", self._choose),
            descend("lstm", main),
            descend("settling", replace(short, lr=main.lr * _SETTLING_RATE)),
        ]

    def _choose(self) -> None:
        scores = [self.findings[candidate.name]["best_score"] for candidate in self._candidates]
        self.chosen.fill_(scores.index(min(scores)))
        self.findings["reading"] = self._candidates[int(self.chosen)].name

"""A small network that all series share, trained on the pinball loss. It is what learns from the user's own data."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsgraft.core.forecast import Forecast, normal_scores
from tsgraft.core.task import Task
from tsgraft.data.windows import Panel, Windows
from tsgraft.graft.levels import LEVELS, from_quantiles, pinball
from tsgraft.graft.regressor_inputs import RegressorInputs
from tsgraft.training.model import Model
from tsgraft.training.stage import GradientDescent, OptimizerSettings

_CELLS, _ROWS = 400_000, 20_000  # of the examples in memory
_STEPS_A_ROW = 8  # of the horizon, in a batch
_EPOCHS = 30
_REFIT_SHARE = 0.4  # of the steps and examples
BATCH = 128


@dataclass(frozen=True)
class Lessons:
    window: Tensor
    steps: Tensor
    target: Tensor  # [row, time], in the row's own units
    weight: Tensor

    def __len__(self) -> int:
        return len(self.window)

    def __getitem__(self, rows: Any) -> "Lessons":
        return Lessons(*(part[rows] for part in vars(self).values()))

    def drawn(self, random: np.random.Generator, size: int) -> "Lessons":
        """Random rows, each with a few of its steps."""
        rows, horizon = torch.from_numpy(random.integers(len(self), size=size)), self.target.shape[1]
        cells = (
            rows[:, None],
            torch.from_numpy(random.integers(horizon, size=(size, min(horizon, _STEPS_A_ROW)))),
        )
        return Lessons(self.window[rows], self.steps[cells], self.target[cells], self.weight[rows])


class Regressor(Model):
    """The window's features make a hidden state, and also the weights of a linear map of each step's features."""

    def __init__(self, task: Task, settings: OptimizerSettings, hidden: int = 48) -> None:
        super().__init__(task)
        self.inputs, self.settings, self.hidden = RegressorInputs(task), settings, hidden
        of_window, of_step = self.inputs.widths()
        self.summary = nn.Sequential(
            nn.Linear(of_window, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, hidden)
        )
        self.mixing, self.step = nn.Linear(2 * hidden, of_step), nn.Linear(of_step, hidden)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU())
        self.output = nn.Linear(hidden, len(LEVELS))
        with torch.no_grad():
            self.mixing.weight.zero_()
            self.mixing.bias.zero_()
            self.output.weight.mul_(0.1)
            self.output.bias.copy_(normal_scores(LEVELS))

    def quantiles(self, window: Tensor, steps: Tensor) -> Tensor:
        state = self.summary[:2](_tamed(window))
        hidden = self.head(self.summary[2](state)[:, None] + self.step(_tamed(steps)))
        return self.output(hidden) + 0.3 * steps @ self.mixing(state)[..., None]

    def forward(self, batch: Windows) -> Forecast:
        inputs = self.inputs(batch)
        quantiles = inputs.level[..., None] + inputs.scale[..., None] * self.quantiles(
            inputs.window, inputs.steps
        )
        return from_quantiles(quantiles.unflatten(0, (len(batch), -1)).transpose(1, 2), batch)

    def loss(self, lessons: Lessons) -> Tensor:
        return (
            pinball(self.quantiles(lessons.window, lessons.steps), lessons.target, LEVELS) * lessons.weight
        ).mean()

    @torch.no_grad()
    def lessons(self, panel: Panel, end: int, share: float = 1.0) -> Lessons:
        """A sample of the windows whose targets begin before the tick `end`. What lies from there on is hidden."""
        table, task = panel.table, self.task
        rows = np.arange(len(table.ticks))
        behind, ahead = rows + 1 - table.bounds[table.series], table.bounds[table.series + 1] - 1 - rows
        ahead = np.minimum(ahead, end - 1 - table.ticks)
        least = min(max(task.season + 2, 4), max(1, task.length // 4))
        usable = (behind >= least) & (ahead >= min(max(1, task.horizon // 4), max(1, task.length // 4)))
        wanted = round(share * min(_ROWS, _CELLS // task.horizon))
        windows = Windows.at(panel, rows[usable] if usable.any() else rows[:1])
        # The targets of one window say much the same of the calendar, so a wide table gives each window only some.
        count = max(64, wanted // task.n_targets, min(wanted // 2, _ROWS // task.n_targets))
        windows, random, parts = windows.thinned(count), np.random.default_rng(0), []
        for batch in windows.batches():
            inputs = self.inputs(batch)
            hidden = torch.from_numpy(batch.ticks[:, None] + 1 + np.arange(task.horizon) >= end)[..., None]
            target = batch.target.masked_fill(hidden.to(panel.padded.device), torch.nan).mT.flatten(0, 1)
            made = Lessons(inputs.window, inputs.steps, (target - inputs.level) / inputs.scale, inputs.weight)
            kept = random.random(len(made)) < 2 * wanted / (len(windows) * task.n_targets)
            parts.append(vars(made[torch.from_numpy(kept)]).values())
        return Lessons(*map(torch.cat, zip(*parts, strict=True)))

    def budget(self, lessons: int) -> int:
        """Few examples are soon learned by heart."""
        return min(self.settings.steps, max(self.settings.steps // 10, _EPOCHS * lessons // BATCH))

    def refit_on(self, windows: Windows) -> None:
        """Train on for a while, on all rows up to the last of these windows' targets."""
        lessons = self.lessons(windows.panel, int(windows.ticks.max()) + self.task.horizon + 1, _REFIT_SHARE)
        steps, random = (
            round(_REFIT_SHARE * self.budget(round(len(lessons) / _REFIT_SHARE))),
            np.random.default_rng(0),
        )
        with torch.inference_mode(False), torch.enable_grad():
            learner, lessons = deepcopy(self), Lessons(*(part.clone() for part in vars(lessons).values()))
            optimizer = torch.optim.AdamW(
                learner.parameters(), weight_decay=self.settings.weight_decay, fused=True
            )
            for step in range(steps):
                optimizer.param_groups[0]["lr"] = self.settings.lr * min(
                    (step + 1) / 30, 2 * (1 - step / steps), 1
                )
                optimizer.zero_grad()
                learner.loss(lessons.drawn(random, BATCH)).backward()
                optimizer.step()
        self.load_state_dict(learner.state_dict())


def _tamed(x: Tensor) -> Tensor:
    return x * (1 + 0.25 * x.abs()).rsqrt()


class RegressorStage(GradientDescent):
    """Keeps the latest average of the weights: the blend judges what that is worth."""

    network: Regressor
    until: int

    def begin(self) -> None:
        self.network.inputs.fit(self.windows.panel.table)
        self.lessons = self.network.lessons(self.windows.panel, self.until)
        self.budget = self.network.budget(len(self.lessons))

    def draw(self, random: np.random.Generator, size: int) -> Any:
        self._show_average(False)
        return self.lessons.drawn(random, size)

    def finish(self) -> None:
        super().finish()
        del self.lessons

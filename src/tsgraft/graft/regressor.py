"""Small networks that all series share, trained on the pinball loss. They are what learns from the user's own data."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from tsgraft.core.forecast import Forecast, normal_scores
from tsgraft.core.products import affine
from tsgraft.core.task import Task
from tsgraft.data.windows import Panel, Windows
from tsgraft.graft.levels import LEVELS, from_quantiles
from tsgraft.graft.regressor_inputs import RegressorInputs
from tsgraft.metrics.pinball import pinball
from tsgraft.training.model import Model
from tsgraft.training.stage import GradientDescent, OptimizerSettings

_CELLS, _ROWS = 400_000, 20_000  # of the examples in memory
_CHUNK_CELLS = 4096  # forecast at once, so that they stay in the processor's cache
_STEPS_A_ROW = 8  # of the horizon, in a batch
_EPOCHS = 8
_REFIT_EXAMPLES, _REFIT_STEPS = 0.4, 0.6  # as shares of the first fit's
_AVERAGED = 0.25  # the share of the steps over which the weights are averaged
BATCH = 64


@dataclass(frozen=True)
class Lessons:
    window: Tensor
    steps: Tensor
    target: Tensor  # [row, time], in the row's own units
    weight: Tensor

    def __len__(self) -> int:
        return self.window.shape[-2]

    def __getitem__(self, rows: Any) -> "Lessons":
        return Lessons(*(part[rows] for part in vars(self).values()))

    def drawn(self, random: np.random.Generator, networks: int, size: int) -> "Lessons":
        """Random rows [network, row], each with a few of its steps."""
        rows, horizon = random.integers(len(self), size=(networks, size)), self.target.shape[1]
        cells = rows[..., None] * horizon + random.integers(
            horizon, size=(*rows.shape, min(horizon, _STEPS_A_ROW))
        )

        def take(values: Tensor, places: np.ndarray) -> Tensor:
            return values.index_select(0, torch.from_numpy(places.ravel()).to(values.device)).unflatten(
                0, places.shape
            )

        steps, target = take(self.steps.flatten(0, 1), cells), take(self.target.flatten(), cells)
        return Lessons(take(self.window, rows), steps, target, take(self.weight, rows))


class _Linears(nn.Module):
    """A linear layer for each network, on [network, ..., feature]."""

    def __init__(self, networks: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain / inputs**0.5
        self.weight = nn.Parameter(torch.empty(networks, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(networks, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and not torch.is_grad_enabled():  # oneDNN has no batched product in fp32
            return torch.stack([*map(affine, x, self.weight, self.bias[:, 0])])
        return torch.baddbmm(self.bias, x.flatten(1, -2), self.weight).unflatten(1, x.shape[1:-1])


class Regressor(Model):
    """The window's features make a hidden state, and also the weights of a linear map of each step's features.

    It forecasts the mean quantiles of a few networks, each with a start and batches of its own.
    """

    def __init__(self, task: Task, settings: OptimizerSettings, networks: int, hidden: int = 48) -> None:
        super().__init__(task)
        self.inputs, self.settings, self.networks = RegressorInputs(task), settings, networks
        (of_window, of_step), linear = self.inputs.widths(), partial(_Linears, networks)
        self.state, self.summary = linear(of_window, 2 * hidden), linear(2 * hidden, hidden)
        self.mixing, self.step = linear(2 * hidden, of_step, 0), linear(of_step, hidden)
        self.head, self.output = linear(hidden, hidden), linear(hidden, len(LEVELS), 0.1)
        with torch.no_grad():
            self.output.bias.copy_(normal_scores(LEVELS))

    def quantiles(self, window: Tensor, steps: Tensor) -> Tensor:
        """[network, row, time, level], from inputs for each network or for all."""
        state = self.state(_tamed(window).expand(self.networks, -1, -1)).relu_()
        hidden = self.summary(state)[:, :, None] + self.step(_tamed(steps).expand(self.networks, -1, -1, -1))
        linear = (steps * self.mixing(state)[:, :, None]).sum(-1, keepdim=True)
        return self.output(self.head(hidden.relu_()).relu_()).add(linear, alpha=0.3)

    def forward(self, batch: Windows) -> Forecast:
        inputs, rows = self.inputs(batch), max(1, _CHUNK_CELLS // self.task.horizon)
        chunks = zip(inputs.window.split(rows), inputs.steps.split(rows), strict=True)
        mean = torch.cat([self.quantiles(*chunk).mean(0) for chunk in chunks])
        quantiles = inputs.level[..., None] + inputs.scale[..., None] * mean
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
        lessons = self.lessons(
            windows.panel, int(windows.ticks.max()) + self.task.horizon + 1, _REFIT_EXAMPLES
        )
        steps, settings = (
            round(_REFIT_STEPS * self.budget(round(len(lessons) / _REFIT_EXAMPLES))),
            self.settings,
        )
        with torch.inference_mode(False), torch.enable_grad():
            learner, lessons = deepcopy(self), Lessons(*(part.clone() for part in vars(lessons).values()))
            optimizer = torch.optim.AdamW(
                learner.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
            )
            warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / 30, total_iters=30)
            average = AveragedModel(
                learner, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / max(1, _AVERAGED * steps))
            )
            random = np.random.default_rng(0)
            for _ in range(steps):
                optimizer.zero_grad()
                learner.loss(lessons.drawn(random, self.networks, settings.batch_size or BATCH)).backward()
                optimizer.step()
                warm_up.step()
                average.update_parameters(learner)
        self.load_state_dict(average.module.state_dict())


def _tamed(x: Tensor) -> Tensor:
    return x * (1 + 0.25 * x.abs()).rsqrt()


class RegressorStage(GradientDescent):
    """Keeps the latest average of the weights: the blend judges what that is worth."""

    network: Regressor
    until: int

    def begin(self) -> None:
        self.network.inputs.fit(self.windows.panel.table)
        self.lessons = self.network.lessons(self.windows.panel, self.until)
        self.budget = -(-self.network.budget(len(self.lessons)) // self.schedule.sharers)

    def draw(self, random: np.random.Generator, size: int) -> Any:
        self._show_average(False)
        return self.lessons.drawn(random, self.network.networks, size)

    def finish(self) -> None:
        super().finish()
        del self.lessons

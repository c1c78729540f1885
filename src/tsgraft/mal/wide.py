"""Wide blocks: all targets share them, only their output layers are solved, and cross-validation judges them.

They take weak effects that are spread over many inputs, which one target's validation rows cannot confirm.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsgraft.core.distributed import agreed, filled_share, total
from tsgraft.core.ridge import RidgePath, squared_error
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.mal.features import LIMIT, step_sizes
from tsgraft.mal.units import RandomFeatures

Forecasting = Callable[[Windows], Tensor]  # gives [window, step, target]

_FOLDS = 5
_LEAST_WINDOWS = 8  # in each fold
_MIN_GAIN = 0.01  # the share of the cross-validated loss that a block must remove
_PENALTIES = [10 ** (power / 2) for power in range(-10, 1)]  # as shares of the states' sum of squares
_LAGS = 8
_MOST_CHANNELS, _MOST_WEIGHTS = 1024, 2**22  # of the block across channels
_HELD_VALUES, _MOST_WINDOWS = 2**21, 8192


@dataclass(frozen=True)
class Rows:
    """Windows as wide blocks see them. Changes and residuals are in units of each target's usual step."""

    changes: Tensor  # [window, target, lag], oldest first
    situation: Tensor  # [window, target, 3]: the latest value, the recent volatility, and the base's change
    calendar: Tensor  # [window, feature]
    channels: Tensor  # [window, channel], the latest values
    residual: Tensor  # [window, target, step]; NaN where it is missing, and empty in a forecast

    @staticmethod
    def cat(parts: Sequence["Rows"]) -> "Rows":
        return Rows(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class WideBlock(nn.Module):
    """A fixed state, [window, 1 or target, width], and an output layer that is zero unless it was kept."""

    centre: Tensor
    output: Tensor
    penalty: Tensor  # infinite unless it was kept

    def __init__(self, name: str, width: int, outputs: int) -> None:
        super().__init__()
        self.name = name
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("output", torch.zeros(width, outputs))
        self.register_buffer("penalty", torch.tensor(torch.inf))

    def state(self, rows: Rows) -> Tensor:
        raise NotImplementedError

    def forward(self, rows: Rows, output: Tensor | None = None) -> Tensor:
        """[window, target, step]."""
        change = (self.state(rows) - self.centre) @ (self.output if output is None else output)
        return change.view(*rows.changes.shape[:2], -1)

    def _sums(self, folds: Sequence[Rows]) -> tuple[Tensor, Tensor]:
        """For each fold, the state's products with itself and with the residual, where there is any."""
        grams, crosses = [], []
        for rows in folds:
            state = (self.state(rows) - self.centre).flatten(0, 1)
            residual = rows.residual.reshape(len(state), self.output.shape[1])
            state = state * ~residual.isnan().all(1, keepdim=True)
            grams.append(state.T @ state)
            crosses.append(state.T @ residual.nan_to_num())
        return torch.stack(grams).double(), torch.stack(crosses).double()

    def solve(self, folds: Sequence[Rows]) -> list[Rows]:
        """Set the output layer from all folds. Returns what it leaves of each."""
        gram, cross = (total(sums.sum(0)) for sums in self._sums(folds))
        self.output.copy_(agreed(_ridge(gram, cross)(float(self.penalty))))
        return [replace(rows, residual=rows.residual - self(rows)) for rows in folds]

    def judge(self, folds: list[Rows]) -> tuple[dict[str, Any], list[Rows]]:
        """Set the penalty by cross-validation. Returns the verdict, and what is left of each held-out fold."""
        self.centre.copy_(agreed(torch.stack([self.state(rows).mean((0, 1)) for rows in folds]).mean(0)))
        grams, crosses = map(total, self._sums(folds))
        on_the_others = _ridge(grams.sum(0) - grams, crosses.sum(0) - crosses)
        gains = agreed(torch.stack([-squared_error(on_the_others(p), grams, crosses) for p in _PENALTIES]))
        best = int(gains.sum(1).argmax())
        loss = total(torch.stack([rows.residual.square().nansum() for rows in folds]).sum())
        gain, won = (
            float(gains[best].sum() / loss.clamp(min=1e-30)),
            int((gains[best] > 0).sum()) / len(folds),
        )
        kept = gain > _MIN_GAIN and won > 0.5
        self.penalty.fill_(_PENALTIES[best] if kept else torch.inf)
        if kept:
            held_out = zip(folds, on_the_others(_PENALTIES[best]).to(self.output), strict=True)
            folds = [replace(rows, residual=rows.residual - self(rows, output)) for rows, output in held_out]
        return {"name": self.name, "gain": round(gain, 5), "folds_won": won, "kept": kept}, folds


def _ridge(gram: Tensor, cross: Tensor) -> Callable[[float], Tensor]:
    path, size = RidgePath(gram, cross), gram.diagonal(dim1=-2, dim2=-1).sum(-1).clamp(min=1e-12)
    return lambda penalty: path.weights(penalty * size)


class OwnPast(WideBlock):
    """One map for all targets, from random features of a target's situation and its latest changes."""

    def __init__(self, name: str, task: Task, hidden: int, lags: int, calendar: bool) -> None:
        super().__init__(name, hidden, task.horizon)
        self.lags, self.waves = lags, calendar * len(task.schema.calendar_names)
        self.unit = RandomFeatures(1, lags + 3 + self.waves, hidden).requires_grad_(False)

    def state(self, rows: Rows) -> Tensor:
        # Waves have half the variance of the other inputs, and come in pairs that tell only together.
        calendar = 2 * rows.calendar[:, None, : self.waves].expand(-1, rows.changes.shape[1], -1)
        inputs = torch.cat([rows.changes[..., -self.lags :], rows.situation, calendar], -1)
        return self.unit(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])


class AcrossChannels(WideBlock):
    """A linear map from every channel's latest value to every target."""

    def __init__(self, task: Task) -> None:
        super().__init__("across channels", task.n_channels, task.n_targets * task.horizon)

    def state(self, rows: Rows) -> Tensor:
        return rows.channels[:, None]


class WideBlocks(nn.Module):
    """Each block learns what a base forecast and the kept blocks before it leave."""

    step_size: Tensor  # the root mean square of each target's change

    def __init__(self, task: Task, hidden: int) -> None:
        super().__init__()
        self.task = task
        weights = task.n_channels * task.n_targets * task.horizon
        self.too_many_channels = task.n_channels > _MOST_CHANNELS or weights > _MOST_WEIGHTS
        affordable = _HELD_VALUES // (task.n_targets * (task.horizon + _LAGS + 3))
        self.most_windows = max(128, min(_MOST_WINDOWS, affordable))
        self.blocks = nn.ModuleList(
            [OwnPast("own past", task, hidden, _LAGS, False), OwnPast("season", task, hidden, 2, True)]
        )
        if task.n_channels > 1 and not self.too_many_channels:
            self.blocks.append(AcrossChannels(task))
        self.register_buffer("step_size", torch.ones(task.n_targets))

    def __iter__(self) -> Iterator[WideBlock]:
        return (block for block in self.blocks if isinstance(block, WideBlock))

    @property
    def kept(self) -> list[WideBlock]:
        return [block for block in self if block.penalty.isfinite()]

    def forward(self, batch: Windows, base: Tensor) -> Tensor:
        """The base forecast with the blocks' outputs added: [batch, time, target]."""
        if not (kept := self.kept):
            return base
        rows = self._rows(batch, base)
        return base + torch.stack([block(rows) for block in kept]).sum(0).mT * self.step_size

    def _rows(self, batch: Windows, base: Tensor) -> Rows:
        recent = carry_forward(batch.recent(min(_LAGS + 1, self.task.context)))
        own = recent[..., : self.task.n_targets]
        changes = nn.functional.pad(own.diff(dim=1), (0, 0, _LAGS + 1 - own.shape[1], 0)) / self.step_size
        volatility = (0.25 + changes.square().mean(1)).log()
        planned = (base.mean(1) - own[:, -1]) / (self.step_size * self.task.horizon**0.5)
        inputs = changes.mT, torch.stack([own[:, -1], volatility, planned], -1), recent[:, -1]
        changes, situation, channels = (part.clamp(-LIMIT, LIMIT) for part in inputs)
        return Rows(changes, situation, batch.calendar[:, 0].clone(), channels, changes[..., :0])

    def _examples(self, windows: Windows, base: Forecasting) -> Rows:
        """Of this rank's share of the windows."""
        (mine, counts), parts = filled_share(len(windows)), []
        for batch in windows[mine].batches():
            rows = self._rows(batch, forecast := base(batch))
            residual = (batch.target - forecast) / (self.step_size if counts else torch.nan)
            parts.append(replace(rows, residual=residual.mT))
        return Rows.cat(parts)

    def _folds(self, windows: Windows) -> list[Windows]:
        """Consecutive stretches of time whose targets do not overlap, or none if they would be too short."""
        windows = windows.thinned(self.most_windows)
        ticks = windows.ticks
        borders = np.quantile(ticks, np.linspace(0, 1, _FOLDS + 1)[1:-1])
        first, last = (np.searchsorted(borders, at) for at in (ticks, ticks + self.task.horizon - 1))
        folds = [windows[(first == fold) & (last == fold)] for fold in range(_FOLDS)]
        return folds if min(map(len, folds)) >= _LEAST_WINDOWS else []

    def fit(self, train: Windows, both: Windows, base: Forecasting) -> list[dict[str, Any]]:
        """Judge the blocks on `both`, the training and validation windows, and solve the kept ones on `train`.

        Returns each one's name, its gain, the share of the folds that it won, and whether it was kept.
        """
        self.step_size.copy_(step_sizes(train.thinned(self.most_windows))[: self.task.n_targets])
        folds, verdicts = [self._examples(fold, base) for fold in self._folds(both)], []
        for block in self if folds else ():
            verdict, folds = block.judge(folds)
            verdicts.append(verdict)
        self.solve(train, base)
        return verdicts

    def solve(self, windows: Windows, base: Forecasting) -> None:
        """Solve the kept blocks' output layers on these windows."""
        if not (kept := self.kept):
            return
        windows = windows.thinned(self.most_windows)
        parts = [self._examples(part, base) for part in windows.batches(-(-len(windows) // _FOLDS))]
        for block in kept:
            parts = block.solve(parts)

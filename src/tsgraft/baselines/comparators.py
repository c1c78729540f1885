"""What the baselines of the MAL paper share: a window goes in, and the change from its last row comes out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.building import build
from tsgraft.core.errors import require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward, masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import GradientDescent, OptimizerSettings, Stage

_BATCH_SIZE = 64


@dataclass(frozen=True)
class Sizes:
    lags: int
    channels: int  # the targets come first
    horizon: int
    targets: int


class Comparator(nn.Module):
    """Maps a window [batch, lag, channel] to each target's change, [batch, step, target]."""

    covariates: tuple[str, ...] = ("past",)
    further = 0  # the steps beyond the horizon that its loss wants

    def __init__(self, sizes: Sizes, **counts: int) -> None:
        """`counts` are the options that must be whole numbers of at least 1."""
        super().__init__()
        require_counts("model.network.", 1, **counts)
        self.sizes = sizes

    def loss(self, window: Tensor, change: Tensor) -> Tensor:
        return masked_mse(self(window), change)


def head(inputs: int, horizon: int, targets: int) -> nn.Module:
    """A linear map to [..., step, target]. It starts at zero, so an untrained network repeats the last value."""
    layer = nn.Linear(inputs, horizon * targets)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(layer, nn.Unflatten(-1, (horizon, targets)))


class OnLastValue(Model):
    def __init__(self, task: Task, network: Mapping[str, Any], lags: int) -> None:
        super().__init__(task)
        require_counts("model.", lags=lags)
        sizes = Sizes(min(lags, task.context), task.n_channels, task.horizon, task.n_targets)
        self.network = build(network, Comparator, sizes=sizes)

    def covariates(self) -> tuple[str, ...]:
        return self.network.covariates

    def forward(self, batch: Windows) -> Forecast:
        window = carry_forward(batch.recent(self.network.sizes.lags))
        return Forecast(window[:, -1:, : self.task.n_targets] + self.network(window))


class ComparatorModule(ForecastModule):
    """Trains any `Comparator`, which `network` names with its options."""

    def __init__(
        self,
        task: Task,
        network: Mapping[str, Any],
        lags: int = 60,
        descent: Mapping[str, Any] | None = None,
        **training: Any,
    ) -> None:
        super().__init__(task, **training)
        self.model, self.descent = OnLastValue(task, network, lags), OptimizerSettings.of(descent)
        self.lr = self.lr or self.descent.lr
        self.check_windows = max(16, self.descent.check_series // task.n_targets)

    def loss(self, batch: Windows) -> Tensor:
        """Steps beyond the horizon could be validation rows, so the window moves back by as many."""
        network, targets = self.model.network, self.task.n_targets
        lags, further = network.sizes.lags, network.further
        past = batch.earlier(1 - lags - further, lags + further) if further else batch.recent(lags)
        window, future = carry_forward(past[:, :lags]), torch.cat([past[:, lags:, :targets], batch.target], 1)
        return network.loss(window, future - window[:, -1:, :targets])

    def stages(self, data: WindowDataModule) -> list[Stage]:
        rest = self.check_mse, self.descent, self.schedule, self.findings, _BATCH_SIZE
        return [GradientDescent("network", self.model, data.train, self.loss, *rest)]

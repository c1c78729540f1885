"""The network of `model=mal`: one grown network a target, on a closed-form start."""

from typing import Any

import torch
from torch import Tensor

from tsgraft.core.errors import require, require_choice, require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.mal.examples import Examples
from tsgraft.mal.features import Features
from tsgraft.mal.likelihoods import LIKELIHOODS
from tsgraft.mal.network import Network
from tsgraft.mal.start import Start
from tsgraft.training.model import Model

_LEAST_RATE = 0.01  # of a count's scale: a Poisson block multiplies the start, so that must not be zero


class BlocksOnStart(Model):
    def __init__(self, task: Task, lags: int, max_features: int, likelihood: str, **network: Any) -> None:
        super().__init__(task)
        require_counts("model.", lags=lags, max_features=max_features)
        require_choice("model.growth.likelihood", likelihood, ("gaussian", "poisson"))
        self.family, self.poisson = LIKELIHOODS[likelihood], likelihood == "poisson"
        require(
            task.counts or not self.poisson,
            "The Poisson likelihood needs targets that are whole numbers, none below zero. "
            "Set model.growth.likelihood=gaussian.",
        )
        self.start, self.features = Start(task), Features(task, lags, max_features)
        self.network = Network(
            task.n_targets, self.features.lags, len(self.features.names), task.horizon, **network
        )

    def refit_on(self, windows: Windows) -> None:
        self.start.refit(windows)

    def _inputs_and_offset(self, batch: Windows) -> tuple[tuple[Tensor, Tensor], Tensor]:
        start = self.start(batch)
        # Poisson's deviance is proportional to the unit of its counts, so each series' scale may serve.
        offset = (start - batch.zero).clamp(min=_LEAST_RATE).log() if self.poisson else start
        return self.features(batch, start), offset.permute(2, 0, 1)

    @torch.no_grad()
    def examples(self, windows: Windows) -> Examples:
        """These windows as the network sees them, also for the tools of `tsgraft.mal.analysis`."""
        parts = []
        for batch in windows.batches():
            inputs, offset = self._inputs_and_offset(batch)
            target = (batch.target - batch.zero).clamp(min=0) if self.poisson else batch.target
            parts.append(Examples(inputs, offset, target.permute(2, 0, 1)))
        return Examples.cat(parts)

    def forward(self, batch: Windows) -> Forecast:
        if self.network.is_empty and not self.poisson:
            return Forecast(self.start(batch))
        inputs, offset = self._inputs_and_offset(batch)
        mean = self.family.mean(offset + self.network(inputs)).permute(1, 2, 0)
        return Forecast(mean + batch.zero if self.poisson else mean)

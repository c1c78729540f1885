"""The network of `model=mal`: a start, one grown network a target, and wide blocks that all targets share."""

from typing import Any

import torch
from torch import Tensor

from tsgraft.core.errors import require, require_choice, require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.mal.examples import Examples
from tsgraft.mal.features import Features
from tsgraft.mal.likelihoods import LIKELIHOODS
from tsgraft.mal.network import Network
from tsgraft.mal.start import Start
from tsgraft.mal.wide import WideBlocks
from tsgraft.training.model import Forward, Model

_LEAST_RATE = 0.01  # of a count's scale: a Poisson block multiplies the start, so that must not be zero


class BlocksOnStart(Model):
    """`start` is "ridge", or else nothing fitted: the "last" value or the training "mean".

    `wide` is the width of the wide blocks, or 0 for none.
    """

    def __init__(
        self,
        task: Task,
        lags: int,
        max_features: int,
        likelihood: str,
        start: str,
        wide: int,
        derived: bool,
        **network: Any,
    ) -> None:
        super().__init__(task)
        require_counts("model.", lags=lags, max_features=max_features)
        require_counts("model.", 0, wide=wide)
        require_choice("model.start", start, ("ridge", "last", "mean"))
        require_choice("model.derived_features", derived, (True, False))
        require_choice("model.growth.likelihood", likelihood, ("gaussian", "poisson"))
        self.family, self.poisson = LIKELIHOODS[likelihood], likelihood == "poisson"
        require(
            task.counts or not self.poisson,
            "The Poisson likelihood needs targets that are whole numbers, none below zero. "
            "Set model.growth.likelihood=gaussian.",
        )
        self.start = Start(task) if start == "ridge" else None
        self.from_last = start == "last"
        with torch.random.fork_rng(devices=[]):  # the same networks grow with and without them
            self.wide = WideBlocks(task, wide) if wide else None
        self.features = Features(task, lags, max_features, derived)
        self.network = Network(
            task.n_targets,
            self.features.lags,
            len(self.features.names),
            task.horizon,
            unmasked=int(not derived),
            **network,
        )

    def refit_on(self, windows: Windows) -> None:
        if self.start is not None:
            self.start.refit(windows)
        if self.wide is not None:
            self.wide.solve(windows, self.grown)

    def started(self, batch: Windows) -> Tensor:
        """[batch, time, target]: the forecast before any block."""
        if self.start is not None:
            return self.start(batch)
        last = carry_forward(batch.context[..., : self.task.n_targets])[:, -1:]
        return (last * self.from_last).repeat(1, self.task.horizon, 1)

    def references(self) -> dict[str, Forward]:
        return {} if self.start is None else {"start": lambda batch: Forecast(self.started(batch))}

    def _inputs_and_offset(self, batch: Windows) -> tuple[tuple[Tensor, Tensor], Tensor]:
        start = self.started(batch)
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

    def grown(self, batch: Windows) -> Tensor:
        """The forecast with each target's own blocks, which the wide blocks then correct."""
        if self.network.is_empty and not self.poisson:
            return self.started(batch)
        inputs, offset = self._inputs_and_offset(batch)
        mean = self.family.mean(offset + self.network(inputs)).permute(1, 2, 0)
        return mean + batch.zero if self.poisson else mean

    def forward(self, batch: Windows) -> Forecast:
        mean = self.grown(batch)
        return Forecast(mean if self.wide is None else self.wide(batch, mean))

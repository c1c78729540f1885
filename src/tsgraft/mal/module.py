"""`model=mal`: one grown network a target, on a closed-form start."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tsgraft.core.errors import TsgraftError
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import errors
from tsgraft.data.windows import Windows
from tsgraft.mal.examples import Examples
from tsgraft.mal.features import Features
from tsgraft.mal.findings import describe
from tsgraft.mal.growing import GrowingModule
from tsgraft.mal.network import DEFAULT_UNITS, Network
from tsgraft.mal.settings import Growth, check_number
from tsgraft.mal.stage import GrowthStage
from tsgraft.mal.start import Start
from tsgraft.training.stage import ClosedForm, Stage

_HELD_VALUES = 2**25  # of the training examples in memory
_SCREENED_WINDOWS = 2048
_LEAST_RATE = 0.01  # of a count's scale: a Poisson block multiplies the start, so that must not be zero


class MAL(GrowingModule):
    def __init__(
        self,
        task: Task,
        lags: int = 16,
        max_features: int = 128,
        hidden: int = 16,
        embedding: int = 8,
        units: Sequence[Mapping[str, Any]] = DEFAULT_UNITS,
        masks: bool = True,
        connections: bool = True,
        growth: Mapping[str, Any] | None = None,
        refit: bool = True,
    ) -> None:
        super().__init__(task, refit)
        check_number("lags", lags, least=1, whole=True)
        check_number("max_features", max_features, least=1, whole=True)
        self.growth = Growth.of(growth)
        self.poisson = self.growth.likelihood == "poisson"
        if self.poisson and not task.counts:
            raise TsgraftError(
                "The Poisson likelihood needs targets that are whole numbers, none below zero. "
                "Set model.growth.likelihood=gaussian."
            )
        self.start = Start(task)
        self.features = Features(task, lags, max_features)
        shape = task.n_targets, self.features.lags, len(self.features.names), task.horizon
        self.network = Network(*shape, hidden, embedding, units, masks, connections)

    @property
    def _affordable_windows(self) -> int:
        shape = self.network.shape
        own = 3 * shape.lags + 3 * shape.outputs + 2 * shape.hidden
        return max(256, _HELD_VALUES // (shape.tasks * own + shape.lags * shape.features))

    def stages(self, data: WindowDataModule) -> list[Stage]:
        def examples() -> tuple[Examples, Examples]:
            count = self._affordable_windows
            return self.examples(data.train.thinned(count)), self.examples(data.val.thinned(count // 2))

        def report(summary: list[dict[str, Any]]) -> None:
            names = self.task.schema.targets, self.features.names
            extra: dict[str, Any] = {"likelihood": self.growth.likelihood, "start": self.start.summary()}
            self.findings["mal"] = describe(self.network, summary, *names, **extra)

        growth = GrowthStage(self.network, examples, self.growth, self.schedule, report)
        return [ClosedForm("start", lambda: self._fit_start(data)), growth]

    def _fit_start(self, data: WindowDataModule) -> None:
        self.start.fit(data.train, data.val_sample)
        windows = data.train.thinned(self._affordable_windows).thinned(_SCREENED_WINDOWS)
        residual = [errors(self.start(batch), batch.target).mean(1) for batch in windows.batches()]
        self.features.fit(windows, torch.cat(residual))

    def refit_on(self, windows: Windows) -> None:
        self.start.refit(windows)

    def _count_units(self, batch: Windows) -> Tensor:
        """Where zero lies on each target's standardised scale, negated."""
        return (batch.loc / batch.scale)[..., : self.task.n_targets].to(self.network.zero)

    def _inputs_and_offset(self, batch: Windows) -> tuple[tuple[Tensor, Tensor], Tensor]:
        start = self.start(batch)
        # Poisson's deviance is proportional to the unit of its counts, so each series' scale may serve.
        offset = (start + self._count_units(batch)).clamp(min=_LEAST_RATE).log() if self.poisson else start
        return self.features(batch, start), offset.permute(2, 0, 1)

    @torch.no_grad()
    def examples(self, windows: Windows) -> Examples:
        """These windows as the network sees them, also for the tools of `tsgraft.mal.analysis`."""
        parts = []
        for batch in windows.batches():
            inputs, offset = self._inputs_and_offset(batch)
            target = (batch.target + self._count_units(batch)).clamp(min=0) if self.poisson else batch.target
            parts.append(Examples(inputs, offset, target.permute(2, 0, 1)))
        return Examples.cat(parts)

    def forward(self, batch: Windows) -> Forecast:
        if not self.network.depth and not self.poisson:
            return Forecast(self.start(batch))
        inputs, offset = self._inputs_and_offset(batch)
        mean = self.growth.family.mean(offset + self.network(inputs)).permute(1, 2, 0)
        return Forecast(mean - self._count_units(batch) if self.poisson else mean)

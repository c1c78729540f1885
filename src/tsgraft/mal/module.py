"""`model=mal` as a LightningModule."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import errors
from tsgraft.mal.budgets import budget_notes
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import describe
from tsgraft.mal.growing import GrowingModule
from tsgraft.mal.model import BlocksOnStart
from tsgraft.mal.network import DEFAULT_UNITS
from tsgraft.mal.settings import Growth
from tsgraft.training.stage import ClosedForm, Stage

_HELD_VALUES = 2**25  # of the training examples in memory
_SCREENED_WINDOWS = 2048
_CHECKED_SERIES = 2048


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
        start: str = "ridge",
        wide: int = 0,
        derived_features: bool = True,
        **training: Any,
    ) -> None:
        if growth and growth.get("likelihood") == "auto":
            growth = {**growth, "likelihood": "poisson" if task.counts else "gaussian"}
        super().__init__(task, Growth.of(growth), refit, **training)
        network = {"hidden": hidden, "embedding": embedding, "masks": masks, "connections": connections}
        self.model = BlocksOnStart(
            task,
            lags,
            max_features,
            self.growth.likelihood,
            start,
            wide,
            derived_features,
            units=units,
            **network,
        )
        self.model.network.reserve(self.growth.max_blocks)
        self.lr, self.check_windows = self.lr or self.growth.lr, max(32, _CHECKED_SERIES // task.n_targets)

    def stages(self, data: WindowDataModule) -> list[Stage]:
        model, shape = self.model, self.model.network.shape
        own = 3 * shape.lags + 3 * shape.outputs + 2 * shape.hidden
        count = max(256, _HELD_VALUES // (shape.tasks * own + shape.lags * shape.features))

        def start() -> None:
            if model.start is not None:
                model.start.fit(data.train, data.val_sample)
            windows = data.train.thinned(min(count, _SCREENED_WINDOWS))
            residual = [errors(model.started(batch), batch.target).mean(1) for batch in windows.batches()]
            model.features.fit(windows, torch.cat(residual))

        def examples() -> tuple[Examples, Examples]:
            self.findings["notes"] = budget_notes(model, data, count)
            return model.examples(data.train.thinned(count)), model.examples(data.val.thinned(count // 2))

        def widen() -> None:
            # Last, or a dense map would put the noise of idle channels in the way of sparse masks.
            if model.wide is not None and self.growth.max_blocks:
                both = data.windows_before(data.split.test)
                self.findings["mal"]["wide"] = model.wide.fit(data.train, both, model.grown)

        return [*self.then_growth([ClosedForm("start", start)], examples), ClosedForm("wide blocks", widen)]

    def report(self, summary: list[dict[str, Any]]) -> None:
        model, targets = self.model, self.task.schema.targets
        start = [] if model.start is None else model.start.summary()
        extra = {"likelihood": self.growth.likelihood, "start": start, "wide": []}
        self.findings["mal"] = describe(model.network, summary, targets, model.features.names, **extra)

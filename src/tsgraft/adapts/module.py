"""The LightningModule that trains an adapter."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from tsgraft.adapts.adapters import Adapter
from tsgraft.adapts.fitting import adapter_stage, fit_head, initialise
from tsgraft.adapts.likelihood import GaussianLikelihood
from tsgraft.adapts.model import Adapted, Ahead
from tsgraft.backbones.base import Backbone
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.windows import Windows
from tsgraft.training.model import forecast
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, OptimizerSettings, Stage


class AdapterModule(ForecastModule):
    """A variant supplies the adapter, and a likelihood if it has one. A second fit trains on from the first."""

    model_class = Adapted
    started: Tensor

    def __init__(
        self,
        task: Task,
        backbone: Backbone,
        adapter: Callable[[int], Adapter],
        likelihood: GaussianLikelihood | None = None,
        revin: bool = True,
        pca_first: int | None = None,
        samples: int = 25,
        head_again: bool = False,
        shrink: bool = True,
        centred: bool = True,
        descent: Mapping[str, Any] | None = None,
        **training: Any,
    ) -> None:
        """`adapter` builds the adapter for a number of channels."""
        super().__init__(task, **training)
        self.model = self.model_class(task, backbone, adapter, likelihood, revin, pca_first, samples, centred)
        self.descent = OptimizerSettings.of(descent)
        self.head_again, self.shrink, self.fits_in_float64 = head_again, shrink, backbone.needs_head
        self.check_windows = max(32, self.descent.check_series // self.model.adapter.latents)
        self.lr = self.lr or self.descent.lr
        self.register_buffer("started", torch.tensor(False))
        self._latent_forecasts: dict[int, Tensor] = {}

    def stages(self, data: WindowDataModule) -> list[Stage]:
        self._latent_forecasts = {}
        learns = any(parameter.requires_grad for parameter in self.model.adapter.parameters())

        def start() -> None:
            if not (learns and self.started):
                initialise(self.model, data, self.schedule)
            self.started.fill_(True)

        stages: list[Stage] = [ClosedForm("start", start)]
        if learns:
            stages.append(adapter_stage(self, self.model, self.loss, self.descent, self.shrink))
        if learns and self.head_again and self.model.backbone.needs_head:
            stages.append(ClosedForm("head again", lambda: self._refit_head(data)))
        return stages

    def loss(self, batch: Windows) -> Tensor:
        return self.model.loss(batch, self._once_a_window(batch))

    def check_forecast(self, windows: Windows) -> Forecast:
        if self.model.adapter.encoder_is_fixed:
            return forecast(lambda batch: self.model.at_mean(batch, self._once_a_window(batch)), windows)
        return forecast(lambda batch: self.model(batch, quick=True), windows)

    def _once_a_window(self, batch: Windows) -> Ahead | None:
        """Behind a fixed encoder a window's latent forecast never changes, so a fit computes it once."""
        known = self._latent_forecasts

        def backbone(latents: Tensor) -> Forecast:
            if rows := {cutoff: row for row, cutoff in enumerate(batch.cutoffs) if cutoff not in known}:
                known.update(
                    zip(rows, self.model.backbone.cached(latents[[*rows.values()]]).mean, strict=True)
                )
            return Forecast(torch.stack([known[cutoff] for cutoff in batch.cutoffs]))

        return backbone if self.stage and self.model.adapter.encoder_is_fixed else None

    def _refit_head(self, data: WindowDataModule) -> None:
        before, head = self.check_mse(), self.model.backbone.head
        fit_head(self.model, data, self.schedule)
        if self.check_mse() >= before:
            self.model.backbone.head = head

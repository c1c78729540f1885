"""AdaPTS: forecast = denormalise(decode(backbone(encode(normalise(x)))))."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tsgraft.adapts.adapters import Adapter, Chain, Projection
from tsgraft.adapts.likelihood import GaussianLikelihood
from tsgraft.adapts.noise import FixedNoise, FreshNoise, Noise
from tsgraft.backbones.base import Backbone
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward, masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, Descent, GradientDescent, Stage

_SAMPLED_VALUES = 2**21  # latent values held at once when sampling
_HEAD_SERIES = 4096
_SERIES_A_STEP = 128
_CHECK_SAMPLES = 2


def normalise(context: Tensor, revin: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """RevIN: the context with its gaps filled and its own mean and deviation removed, and those two."""
    filled = carry_forward(context)
    if not revin:
        return filled, torch.zeros_like(filled[:, :1]), torch.ones_like(filled[:, :1])
    loc = context.nanmean(1, keepdim=True).nan_to_num()
    scale = ((context - loc).square().nanmean(1, keepdim=True).nan_to_num() + 1e-10).sqrt()
    return (filled - loc) / scale, loc, scale


class AdapterModule(ForecastModule):
    """A frozen backbone inside an adapter. A variant supplies the adapter, and a likelihood if it has one."""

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
        descent: Mapping[str, Any] | None = None,
    ) -> None:
        """`adapter` builds the adapter for a number of channels."""
        super().__init__(task)
        require(
            isinstance(samples, int) and 2 <= samples <= 10_000,
            f"model.samples must be from 2 to 10,000, not {samples}.",
        )
        self.backbone, self.likelihood, self.fits_in_float64 = backbone, likelihood, backbone.needs_head
        self.revin, self.head_again = revin, head_again
        self.adapter = adapter(pca_first or task.n_channels)
        if pca_first:
            self.adapter = Chain(Projection(task.n_channels, pca_first, "pca"), self.adapter)
        given = {name: value for name, value in (descent or {}).items() if value is not None}
        batch_size = max(2, min(32, _SERIES_A_STEP // self.adapter.latents))
        self.descent = Descent(**{"batch_size": batch_size, **given})
        self.samples = samples if self.adapter.stochastic else 1
        if self.adapter.stochastic:
            self.latent_noise = FixedNoise(samples, task.context, self.adapter.latents)
            self.check_noise = FixedNoise(_CHECK_SAMPLES, task.context, self.adapter.latents)
            self.output_noise = FixedNoise(samples, task.horizon, task.n_targets, centred=True)
        self._latent_forecasts: dict[int, Tensor] = {}

    def forward(self, batch: Windows) -> Forecast:
        if not self.adapter.stochastic:
            return Forecast(
                self._decoded(batch, None, self.backbone.cached if self.adapter.encoder_is_fixed else None)[
                    0
                ][0]
            )
        size = max(1, _SAMPLED_VALUES // (self.samples * self.task.context * self.adapter.latents))
        paths = torch.cat([self._decoded(part, self.latent_noise)[0] for part in batch.batches(size)], 1)
        mean = paths.mean(0)
        if self.likelihood is not None:
            paths = self.likelihood.sample(paths, self.output_noise.normal(mean))
        samples = paths.permute(1, 2, 3, 0).contiguous()
        levels = tuple((rank + 0.5) / self.samples for rank in range(self.samples))
        return Forecast(mean, samples.sort(-1).values, levels, samples)

    def bare(self, batch: Windows) -> Forecast:
        """The backbone alone on each target."""
        return self.backbone.cached(batch.context[..., : self.task.n_targets])

    def references(self) -> dict[str, Callable[[Windows], Forecast]]:
        # A fitted head belongs to this adapter's latents, so there is no bare model to compare with.
        return {} if self.backbone.needs_head else {"backbone": self.bare}

    def latents(self, batch: Windows) -> Tensor:
        """The mean latents of the context: [batch, time, latent]."""
        return self.adapter.encode(normalise(batch.context, self.revin)[0])[0][0]

    def _decoded(
        self, batch: Windows, noise: Noise | None, backbone: Callable[[Tensor], Forecast] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Decoded forecasts [sample, batch, time, target], and the adapter's penalty."""
        x, loc, scale = normalise(batch.context, self.revin)
        latents, penalty = self.adapter.encode(x, noise)
        ahead = (backbone or self.backbone)(_hide_empty_rows(latents, batch.context).flatten(0, 1)).mean
        decoded = self.adapter.decode(ahead.unflatten(0, latents.shape[:2])) * scale + loc
        return decoded[..., : self.task.n_targets], penalty

    def _once_a_window(self, batch: Windows) -> Callable[[Tensor], Forecast] | None:
        """Behind a fixed encoder a window's latent forecast never changes, so training computes it once."""

        def backbone(latents: Tensor) -> Forecast:
            rows = {
                cutoff: row
                for row, cutoff in enumerate(batch.cutoffs)
                if cutoff not in self._latent_forecasts
            }
            if rows:
                self._latent_forecasts |= zip(
                    rows, self.backbone.cached(latents[[*rows.values()]]).mean, strict=True
                )
            return Forecast(torch.stack([self._latent_forecasts[cutoff] for cutoff in batch.cutoffs]))

        return backbone if self.adapter.encoder_is_fixed else None

    def loss(self, batch: Windows) -> Tensor:
        decoded, penalty = self._decoded(batch, FreshNoise(), self._once_a_window(batch))
        fit = masked_mse if self.likelihood is None else self.likelihood.loss
        return fit(decoded[0], batch.target) + penalty

    def _quick_mean(self, batch: Windows) -> Forecast:
        """The forecast mean from a few samples, for checks during training."""
        noise = self.check_noise if self.adapter.stochastic else None
        return Forecast(self._decoded(batch, noise, self._once_a_window(batch))[0].mean(0))

    def stages(self, data: WindowDataModule) -> list[Stage]:
        check = data.val_sample.thinned(max(32, self.descent.check_series // self.adapter.latents))
        score = partial(self.mse, check, self._quick_mean)
        stages: list[Stage] = [ClosedForm("start", lambda: self._initialise(data.train))]
        if self.backbone.needs_head:
            stages.append(ClosedForm("head", lambda: self._fit_head(data)))
        if self.likelihood is not None:
            stages.append(ClosedForm("likelihood", lambda: self._initialise_likelihood(data.train)))
        if any(parameter.requires_grad for parameter in self.adapter.parameters()):
            trained = torch.nn.ModuleList(
                part for part in (self.adapter, self.likelihood) if part is not None
            )
            stages.append(
                GradientDescent(
                    "adapter",
                    trained,
                    data.train,
                    self.loss,
                    score,
                    self.descent,
                    self.schedule,
                    self.findings,
                )
            )
            if self.head_again and self.backbone.needs_head:
                stages.append(ClosedForm("head again", lambda: self._refit_head(data, score)))
        return stages

    def _initialise(self, train: Windows) -> None:
        sample = train.thinned(max(8, 2**22 // (self.task.context * self.task.n_channels)))
        rows = normalise(sample.context, self.revin)[0]
        self.adapter.initialise(rows[~sample.context.isnan().all(-1)])

    def _initialise_likelihood(self, train: Windows) -> None:
        assert self.likelihood is not None
        sample = train.thinned(max(32, 1024 // self.adapter.latents))
        mean = self.forecast(sample, lambda batch: Forecast(self._decoded(batch, None)[0][0])).mean
        self.likelihood.initialise(mean, sample.target)

    def _fit_head(self, data: WindowDataModule) -> None:
        count = max(8, self.schedule.steps(_HEAD_SERIES) // self.adapter.latents)
        self.backbone.fit_head(
            self._latent_pairs(data.train.thinned(count)),
            self._latent_pairs(data.val_sample.thinned(max(4, count // 4))),
        )
        self._latent_forecasts.clear()

    def _latent_pairs(self, windows: Windows) -> Iterator[tuple[Tensor, Tensor]]:
        """Contexts and futures as the backbone sees them."""
        for batch in windows.batches():
            x, loc, scale = normalise(batch.context, self.revin)
            future = batch.panel.read(batch.cutoffs, 1, self.task.horizon)
            ahead = self.adapter.encode(carry_forward((future - loc) / scale))[0][0]
            yield (
                _hide_empty_rows(self.adapter.encode(x)[0][0], batch.context),
                _hide_empty_rows(ahead, future),
            )

    def _refit_head(self, data: WindowDataModule, score: Callable[[], float]) -> None:
        before, head = score(), {name: value.clone() for name, value in self.backbone.state_dict().items()}
        self._fit_head(data)
        if score() >= before:
            self.backbone.load_state_dict(head)
            self._latent_forecasts.clear()


def _hide_empty_rows(latents: Tensor, source: Tensor) -> Tensor:
    """Rows with no observation at all stay missing, for the backbone to mask."""
    return latents.masked_fill(source.isnan().all(-1, keepdim=True), torch.nan)

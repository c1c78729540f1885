"""AdaPTS: forecast = denormalise(decode(backbone(encode(normalise(x)))))."""

from collections.abc import Callable

import torch
from torch import Tensor

from tsgraft.adapts.adapters import Adapter, Chain, Projection
from tsgraft.adapts.likelihood import GaussianLikelihood
from tsgraft.adapts.noise import FixedNoise, FreshNoise, Noise
from tsgraft.backbones.base import Backbone
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward, masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.model import Forward, Model

_SAMPLED_VALUES = 2**21  # latent values held at once when sampling
_CHECK_SAMPLES = 2
_SPREAD_SAMPLES = (
    4  # backbone passes, where they give neither the mean nor the likelihood's far larger spread
)
Ahead = Callable[[Tensor], Forecast]  # stands in for the backbone


def normalise(context: Tensor, revin: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """RevIN: the context with its gaps filled and its own mean and deviation removed, and those two."""
    filled = carry_forward(context)
    if not revin:
        return filled, torch.zeros_like(filled[:, :1]), torch.ones_like(filled[:, :1])
    loc = context.nanmean(1, keepdim=True).nan_to_num()
    scale = ((context - loc).square().nanmean(1, keepdim=True).nan_to_num() + 1e-10).sqrt()
    return (filled - loc) / scale, loc, scale


class Adapted(Model):
    """A frozen backbone inside an adapter, with a likelihood if the adapter has one."""

    def __init__(
        self,
        task: Task,
        backbone: Backbone,
        adapter: Callable[[int], Adapter],
        likelihood: GaussianLikelihood | None = None,
        revin: bool = True,
        pca_first: int | None = None,
        samples: int = 25,
        centred: bool = True,
    ) -> None:
        """`adapter` builds the adapter for a number of channels.

        Noise in a backbone's input biases its forecast, so `centred` moves the samples onto that of the mean latents.
        """
        super().__init__(task)
        require(samples in range(2, 10_001), f"model.samples must be from 2 to 10,000, not {samples}.")
        self.backbone, self.likelihood, self.revin, self.samples = backbone, likelihood, revin, samples
        self.centred, self.adapter = centred, adapter(pca_first or task.n_channels)
        if pca_first:
            self.adapter = Chain(Projection(task.n_channels, pca_first, "pca"), self.adapter)
        if self.adapter.stochastic:
            draws = min(samples, _SPREAD_SAMPLES) if centred and likelihood else samples
            self.latent_noise = FixedNoise(draws, task.context, self.adapter.latents)
            self.check_noise = FixedNoise(_CHECK_SAMPLES, task.context, self.adapter.latents)
            self.output_noise = FixedNoise(samples, task.horizon, task.n_targets, centred=True)

    def forward(self, batch: Windows, quick: bool = False) -> Forecast:
        """`quick` draws fewer latents, for checks during training."""
        if not self.adapter.stochastic or (quick and self.centred):
            return self.at_mean(batch, self.backbone.cached if self.adapter.encoder_is_fixed else None)
        noise = self.check_noise if quick else self.latent_noise
        size = max(1, _SAMPLED_VALUES // (len(noise.levels) * self.task.context * self.adapter.latents))
        paths = torch.cat([self._decoded(part, noise)[0] for part in batch.batches(size)], 1)
        mean, paths = paths.mean(0), paths[torch.arange(self.samples) % len(paths)]
        if self.centred:
            centre = self.at_mean(batch).mean
            mean, paths = centre, paths + (centre - mean)
        if self.likelihood is not None:
            paths = self.likelihood.sample(paths, self.output_noise.normal(mean))
        samples = paths.permute(1, 2, 3, 0).contiguous()
        levels = tuple((rank + 0.5) / self.samples for rank in range(self.samples))
        return Forecast(mean, samples.sort(-1).values, levels, samples)

    def covariates(self) -> tuple[str, ...]:
        return ("past",)

    def bare(self, batch: Windows) -> Forecast:
        """The backbone alone on each target."""
        return self.backbone.cached(batch.context[..., : self.task.n_targets])

    def references(self) -> dict[str, Forward]:
        # A fitted head belongs to this adapter's latents, so there is no bare model to compare with.
        return {} if self.backbone.needs_head else {"backbone": self.bare}

    def latents(self, batch: Windows) -> Tensor:
        """The mean latents of the context: [batch, time, latent]."""
        return self.adapter.encode(normalise(batch.context, self.revin)[0])[0][0]

    def _decoded(
        self, batch: Windows, noise: Noise | None, backbone: Ahead | None = None
    ) -> tuple[Tensor, Tensor]:
        """Decoded forecasts [sample, batch, time, target], and the adapter's penalty."""
        x, loc, scale = normalise(batch.context, self.revin)
        latents, penalty = self.adapter.encode(x, noise)
        ahead = (backbone or self.backbone)(hide_empty_rows(latents, batch.context).flatten(0, 1)).mean
        decoded = self.adapter.decode(ahead.unflatten(0, latents.shape[:2])) * scale + loc
        return decoded[..., : self.task.n_targets], penalty

    def at_mean(self, batch: Windows, backbone: Ahead | None = None) -> Forecast:
        """The forecast from the mean latents."""
        return Forecast(self._decoded(batch, None, backbone)[0][0])

    def loss(self, batch: Windows, backbone: Ahead | None = None) -> Tensor:
        decoded, penalty = self._decoded(batch, FreshNoise(), backbone)
        fit = masked_mse if self.likelihood is None else self.likelihood.loss
        return fit(decoded[0], batch.target) + penalty


class Bare(Adapted):
    """The backbone as it is, with its own quantiles."""

    def forward(self, batch: Windows, quick: bool = False) -> Forecast:
        return self.bare(batch)

    def references(self) -> dict[str, Forward]:
        return {}

    def covariates(self) -> tuple[str, ...]:
        return ()


def hide_empty_rows(latents: Tensor, source: Tensor) -> Tensor:
    """Rows with no observation at all stay missing, for the backbone to mask."""
    return latents.masked_fill(source.isnan().all(-1, keepdim=True), torch.nan)

"""Adapters: maps between D channels and K latents, applied at each time step."""

import torch
from torch import Tensor, nn

from tsgraft.adapts.noise import Noise, drop_out
from tsgraft.core.errors import require, require_choice, require_counts

_START_LOG_VARIANCE = -7.0  # little noise, so that an untrained VAE forecasts like the bare backbone


class Adapter(nn.Module):
    """The base is the identity: the backbone sees the channels as they are."""

    stochastic = False

    def __init__(self, channels: int, latents: int | None = None) -> None:
        super().__init__()
        require_counts("model.", latents=latents)
        self.channels, self.latents = channels, latents or channels

    def initialise(self, rows: Tensor) -> None:
        """Set the starting weights from training rows [row, channel]."""

    def encode(self, x: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        """Latents [sample, batch, time, latent] and a penalty. Without noise there is one sample, the mean."""
        return x[None], x.new_zeros(())

    def decode(self, latents: Tensor) -> Tensor:
        return latents

    @torch.no_grad()
    def is_identity(self, like: Tensor) -> bool:
        probe = torch.eye(self.channels).to(like)
        latents = self.encode(probe[None])[0][0]
        return torch.equal(latents[0], probe) and torch.equal(self.decode(latents)[0], probe)

    @property
    def encoder_is_fixed(self) -> bool:
        """Whether training leaves the latents as they are, so that the backbone runs once a window."""
        return not self.stochastic and not any(parameter.requires_grad for parameter in self.parameters())


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """[count, channel] unit rows, the strongest first, each with its largest entry positive."""
    precise = rows.cpu().double()
    axes = torch.linalg.eigh(precise.T @ precise).eigenvectors.flip(1).T[:count]
    return (axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()).to(rows)


class Projection(Adapter):
    """A map fitted once, decoded by its pseudo-inverse."""

    centre: Tensor
    matrix: Tensor
    inverse: Tensor

    def __init__(self, channels: int, latents: int | None, kind: str) -> None:
        super().__init__(channels, latents)
        require(
            kind == "random" or self.latents <= channels,
            f"{kind.upper()} gives at most one latent a channel: ask for {channels} or fewer, not {latents}.",
        )
        self.kind = kind
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("matrix", torch.eye(self.latents, channels))
        self.register_buffer("inverse", torch.eye(channels, self.latents))

    def initialise(self, rows: Tensor) -> None:
        if self.kind == "pca":
            self.centre = rows.mean(0)
        if self.kind == "random":
            # Orthogonal, as the inverse of a plain Gaussian matrix magnifies the backbone's errors.
            self.matrix = nn.init.orthogonal_(torch.empty(self.matrix.shape)).to(rows)
        else:
            self.matrix = principal_axes(rows - self.centre, self.latents)
        self.inverse = torch.linalg.pinv(self.matrix.cpu().double()).to(rows)

    def encode(self, x: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        return super().encode((x - self.centre) @ self.matrix.T)

    def decode(self, latents: Tensor) -> Tensor:
        return latents @ self.inverse.T + self.centre


class Map(nn.Module):
    """An affine map, plus an MLP that starts at zero where `hidden` has layers."""

    def __init__(self, inputs: int, outputs: int, hidden: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.weight, self.bias = (
            nn.Parameter(torch.zeros(outputs, inputs)),
            nn.Parameter(torch.zeros(outputs)),
        )
        self.mlp = zero_mlp(inputs, hidden, outputs) if hidden else None

    def forward(self, x: Tensor) -> Tensor:
        affine = nn.functional.linear(x, self.weight, self.bias)
        return affine if self.mlp is None else affine + self.mlp(x)


def zero_mlp(inputs: int, hidden: tuple[int, ...], outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in zip((inputs, *hidden), hidden, strict=False):
        layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
    last = nn.Linear(hidden[-1], outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last)


class Autoencoder(Adapter):
    """Untied encoder and decoder. They start at the identity, or at PCA where they reduce."""

    def __init__(
        self,
        channels: int,
        latents: int | None,
        hidden: tuple[int, ...] = (),
        dropout: float = 0.0,
        hold: str | None = None,
    ) -> None:
        super().__init__(channels, latents)
        require(0 <= dropout < 1, f"model.dropout must be at least 0 and below 1, not {dropout}.")
        require_choice("model.hold", hold, (None, "encoder", "decoder"))
        require(
            hold is None or self.latents == channels,
            f"model.hold={hold} keeps that side at the identity, so model.latents must be null or {channels}.",
        )
        self.dropout, self.hold, self.stochastic = dropout, hold, dropout > 0
        self.encoder = Map(channels, self.latents, hidden).requires_grad_(hold != "encoder")
        self.decoder = Map(self.latents, channels, hidden).requires_grad_(hold != "decoder")

    @torch.no_grad()
    def initialise(self, rows: Tensor) -> None:
        if self.latents < self.channels:
            centre = rows.mean(0)
            axes = principal_axes(rows - centre, self.latents)
            self.encoder.bias.copy_(-axes @ centre)
            self.decoder.bias.copy_(centre)
        else:
            axes = torch.eye(self.latents, self.channels).to(rows)
        self.encoder.weight.copy_(axes)
        self.decoder.weight.copy_(axes.T)
        # Spare latents start as random mixes that the decoder ignores; at zero they would never learn.
        spare = self.encoder.weight[self.channels :]
        spare.copy_(torch.randn(spare.shape) / self.channels**0.5)

    def encode(self, x: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        return drop_out(self.encoder(x), self.dropout, noise), x.new_zeros(())

    def decode(self, latents: Tensor) -> Tensor:
        return self.decoder(latents)

    @property
    def encoder_is_fixed(self) -> bool:
        return self.hold == "encoder" and not self.stochastic


class Variational(Autoencoder):
    """A Gaussian posterior over the latents. The penalty is β times its mean KL from the standard normal."""

    def __init__(self, channels: int, latents: int | None, hidden: tuple[int, ...], beta: float) -> None:
        super().__init__(channels, latents, hidden)
        require(beta >= 0, f"model.beta must be at least 0, not {beta}.")
        self.beta, self.stochastic = beta, True
        self.log_variance = Map(channels, self.latents, hidden)
        nn.init.constant_(self.log_variance.bias, _START_LOG_VARIANCE)

    def encode(self, x: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(x), self.log_variance(x).clamp(-20, 6)
        divergence = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).mean()
        latents = mean[None] if noise is None else mean.addcmul((log_variance / 2).exp(), noise.normal(mean))
        return latents, self.beta * divergence


class Chain(Adapter):
    """Adapters one inside another. Only the innermost may be stochastic."""

    def __init__(self, *parts: Adapter) -> None:
        super().__init__(parts[0].channels, parts[-1].latents)
        self.parts = nn.ModuleList(parts)
        self._parts, self.stochastic = parts, parts[-1].stochastic

    def initialise(self, rows: Tensor) -> None:
        for part in self._parts:
            part.initialise(rows)
            rows = part.encode(rows)[0][0]

    def encode(self, x: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        for part in self._parts[:-1]:
            x = part.encode(x)[0][0]
        return self._parts[-1].encode(x, noise)

    def decode(self, latents: Tensor) -> Tensor:
        for part in reversed(self._parts):
            latents = part.decode(latents)
        return latents

    @property
    def encoder_is_fixed(self) -> bool:
        return all(part.encoder_is_fixed for part in self._parts)

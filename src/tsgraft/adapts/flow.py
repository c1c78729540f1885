"""An invertible adapter of affine couplings."""

import torch
from torch import Tensor, nn

from tsgraft.adapts.adapters import Adapter, zero_mlp
from tsgraft.adapts.noise import Noise
from tsgraft.core.errors import require


class Couplings(Adapter):
    """Each layer scales and shifts half the channels by a function of the other half. It starts at the identity."""

    kept: Tensor

    def __init__(self, channels: int, layers: int, hidden: tuple[int, ...]) -> None:
        super().__init__(channels)
        require(
            layers > 0 and hidden, "A flow needs model.layers above 0 and at least one width in model.hidden."
        )
        self.networks = nn.ModuleList(zero_mlp(channels, hidden, 2 * channels) for _ in range(layers))
        self.register_buffer(
            "kept", (torch.arange(channels) + torch.arange(layers)[:, None]) % 2 == 0, persistent=False
        )

    def _log_scale_and_shift(self, layer: int, x: Tensor) -> tuple[Tensor, Tensor]:
        kept = self.kept[layer]
        log_scale, shift = self.networks[layer](x * kept).chunk(2, -1)
        return log_scale.tanh() * ~kept, shift * ~kept

    def encode(self, x: Tensor, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        for layer in range(len(self.networks)):
            log_scale, shift = self._log_scale_and_shift(layer, x)
            x = x * log_scale.exp() + shift
        return super().encode(x)

    def decode(self, latents: Tensor) -> Tensor:
        for layer in reversed(range(len(self.networks))):
            log_scale, shift = self._log_scale_and_shift(layer, latents)
            latents = (latents - shift) * (-log_scale).exp()
        return latents

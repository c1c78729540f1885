"""Which channel runs ahead of which, and by how many steps."""

import torch
from torch import Tensor

_SPECTRUM_VALUES = 2**23


def strongest_leads(paths: Tensor, residual: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each target, the `count` other channels that best match its residual, and their lags.

    `residual` is [window, horizon, target]. `paths` is [window, reach + horizon, channel] and ends with the
    same steps, so lags run from 0 to the reach. Every pair and lag is tried, through the Fourier transform.
    """
    length, reach = paths.shape[1], paths.shape[1] - residual.shape[1]
    paths, residual = paths - paths.mean((0, 1)), residual - residual.mean((0, 1))
    energy = torch.nn.functional.pad(paths.square().sum(0).cumsum(0), (0, 0, 1, 0))
    norm = (energy[residual.shape[1] :] - energy[: reach + 1]).clamp(min=1e-12).sqrt()  # [start, channel]
    sources = torch.fft.rfft(paths, dim=1).transpose(0, 1)
    size = max(1, _SPECTRUM_VALUES // (length * paths.shape[2]))
    channels, lags = [], []
    for first in range(0, residual.shape[2], size):
        targets = torch.fft.rfft(residual[..., first : first + size], length, dim=1).permute(1, 2, 0)
        match = torch.fft.irfft(targets.conj() @ sources, length, dim=0)[: reach + 1].abs() / norm[:, None]
        strength, start = match.max(0)
        strength.diagonal(first).fill_(-1)
        best = strength.topk(count).indices
        channels.append(best)
        lags.append(reach - start.gather(1, best))
    return torch.cat(channels), torch.cat(lags)

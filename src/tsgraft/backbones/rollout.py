"""From one pass of a network on standardised series to any horizon in the series' own units."""

import torch
from torch import Tensor

from tsgraft.backbones.network import Network

_LEAST_VARIANCE = 1e-20  # keeps a constant series, and its gradient, finite


def standardise(series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Series [..., time] with zero mean and unit deviation, and that mean and deviation. Gaps stay NaN."""
    if series.is_cpu and series.detach().sum().isfinite():
        mean = series.mean(-1, keepdim=True)
        centred = series - mean
        deviation = centred.square().mean(-1, keepdim=True).clamp(min=_LEAST_VARIANCE).sqrt()
        return centred / deviation, mean, deviation
    observed = series.isfinite()
    count = observed.sum(-1, keepdim=True).clamp(min=1)
    series = series.where(observed, 0)
    mean = series.sum(-1, keepdim=True) / count
    centred = (series - mean) * observed
    deviation = (centred.square().sum(-1, keepdim=True) / count).clamp(min=_LEAST_VARIANCE).sqrt()
    return (centred / deviation).where(observed, torch.nan), mean, deviation


def roll_out(network: Network, series: Tensor, horizon: int) -> Tensor:
    """Forecast [..., time] as [..., horizon, level], feeding the mean back where one pass is too short."""
    passes: list[Tensor] = []
    for done in range(0, horizon, network.steps):
        if passes:
            series = torch.cat([series, passes[-1].mean(-1)], -1)[..., -network.longest :]
        standard, mean, deviation = standardise(series)
        values = network(standard, min(network.steps, horizon - done)).float()
        values = torch.addcmul(mean[..., None], values, deviation[..., None])
        if network.levels:
            values = values.sort(-1).values
            values = _widened(values, passes[-1]) if passes else values
        passes.append(values)
    return torch.cat(passes, -2)[..., :horizon, :]


def _widened(quantiles: Tensor, before: Tensor) -> Tensor:
    return quantiles

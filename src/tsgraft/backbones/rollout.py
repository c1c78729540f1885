"""From one pass of a network on standardised series to any horizon in the series' own units."""

import torch
from torch import Tensor

from tsgraft.backbones.network import Network
from tsgraft.data.missing import carry_forward

_LEAST_VARIANCE = 1e-20  # keeps a constant series, and its gradient, finite


def standardise(series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Series [..., time] with zero mean and unit deviation, and that mean and deviation. Gaps stay NaN."""
    if _known_whole(series):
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


def fill_gaps(series: Tensor) -> Tensor:
    """Give each gap in [series, time] the value before it. What precedes the first value stays NaN."""
    if _known_whole(series):
        return series
    observed = series.isfinite()
    filled = carry_forward(series.where(observed, torch.nan)[..., None])[..., 0]
    return filled.where(observed.cumsum(-1) > 0, torch.nan)


def roll_out(network: Network, series: Tensor, horizon: int) -> Tensor:
    """Forecast [..., time] as [..., horizon, level], feeding the mean back where one pass is too short."""
    if not network.reads_gaps:
        series = fill_gaps(series)
    passes: list[Tensor] = []
    inherited = None
    for done in range(0, horizon, network.steps):
        if passes:
            length = min(network.longest, done + (network.recall or network.longest))
            series = torch.cat([series, passes[-1].mean(-1)], -1)[..., -length:]
        standard, mean, deviation = standardise(series)
        values = network(standard, min(network.steps, horizon - done)).float().contiguous()
        if network.levels:
            values = values.sort(-1).values
            if inherited is not None:
                values = _widened(values, inherited / deviation)
            if done + network.steps < horizon:
                inherited = _width(values)[..., network.steps // 2 :].mean(-1, keepdim=True) * deviation
        passes.append(torch.addcmul(mean[..., None], values, deviation[..., None]))
    return torch.cat(passes, -2)[..., :horizon, :]


def _widened(quantiles: Tensor, inherited: Tensor) -> Tensor:
    """A model takes the smooth mean that it was fed for the truth, so add the variance of that mean."""
    mean, width = quantiles.mean(-1, keepdim=True), _width(quantiles)
    return torch.addcmul(mean, quantiles - mean, (width.hypot(inherited) / width)[..., None])


def _width(quantiles: Tensor) -> Tensor:
    return (quantiles[..., -1] - quantiles[..., 0]).clamp(min=1e-4)


def _known_whole(series: Tensor) -> bool:
    """Whether nothing is missing. Asking a GPU would stall it, so there the answer is no."""
    return series.is_cpu and bool(series.detach().sum().isfinite())

"""Weights that join the members' quantiles level by level, chosen by the pinball loss and shrunk toward a prior."""

import numpy as np
import torch
from torch import Tensor

from tsgraft.core.sampling import spread_keys
from tsgraft.data.windows import Windows

JUDGED = (0.1, 0.3, 0.5, 0.7, 0.9)
_PENALTY = 1.0  # on the divergence from the prior, for one independent window, as a share of the prior's loss
_AMPLE = 12  # independent periods, from which targets and stretches of the horizon get their own weights
_FINER = 4  # times the evidence that such weights need
_LARGEST = 3  # typical windows that one may count for; unless the blend is wary, as many as there are periods
_MOST_CELLS = 12_000
_STRETCHES = 4
_ROUNDS = 30


def blend_weights(quantiles: Tensor, windows: Windows, prior: Tensor, wary: bool = False) -> Tensor:
    """[time, target, member] from quantiles [window, time, target, level in JUDGED, member] and such a prior."""
    _, horizon, targets = windows.target.shape
    if not len(windows):
        return prior
    gaps = (quantiles - windows.target[..., None, None]) / windows.seasonal_error[..., None, None]
    # On few periods, one series that jumps would choose the weights of all.
    periods = windows.independent_periods
    size = (gaps * prior[:, :, None]).sum(-1).abs().mean(-1).nanmean(1, keepdim=True)
    gaps *= (
        (max(_LARGEST, periods * (not wary)) * size.where(size > 0, torch.nan).nanmedian() / size)
        .clamp(max=1)
        .nan_to_num(1)[..., None, None]
    )
    cells = gaps.isfinite().all(-1).all(-1).nonzero()
    cells = cells[torch.from_numpy(spread_keys(np.arange(len(cells)))) < _MOST_CELLS / max(1, len(cells))]
    _, step, target = cells.unbind(1)
    gaps = gaps[cells.unbind(1)].float()
    ids = len(windows) / len(np.unique(windows.ticks))
    stretch = (torch.arange(1, horizon + 1) / horizon).log2().neg().div(1.5).long().clamp(max=_STRETCHES - 1)
    nothing = torch.zeros(horizon, targets, dtype=torch.long)
    # Many series at one time are more evidence than one, though not in proportion: they move together.
    evidence = periods * (ids * targets) ** 0.5
    groupings = [(nothing, evidence)]
    if periods >= _AMPLE:
        groupings.append((nothing + stretch[:, None], evidence / _FINER))
        groupings.append((nothing + torch.arange(targets), evidence / targets**0.5 / _FINER))
    weights = prior
    for groups, evidence in groupings if len(cells) else ():
        groups = groups.to(step.device)
        tilt = _tilts(gaps, weights[step, target], groups[step, target], int(groups.max()) + 1, evidence)
        weights = (weights.log() + tilt[groups]).softmax(-1)
    return weights


def _tilts(gaps: Tensor, prior: Tensor, groups: Tensor, count: int, evidence: float) -> Tensor:
    """[group, member] changes to the log of each cell's weights, by exponentiated gradient descent."""
    # With the cells last, the sums over a few levels and members run on whole vectors.
    gaps, prior = gaps.permute(2, 1, 0).contiguous(), prior.T.contiguous()
    levels, logs = gaps.new_tensor(JUDGED)[:, None], prior.log()

    def summed(values: Tensor) -> Tensor:
        return values.new_zeros(len(values), count).scatter_add_(1, groups.expand_as(values), values).T

    over = (gaps * prior[:, None]).sum(0)
    loss = summed((over * ((over > 0).float() - levels)).sum(0, keepdim=True)).clamp(min=1e-12)
    tilt, before = gaps.new_zeros(2, count, len(gaps))
    pace = gaps.new_full((count, 1), 4.0)
    for turn in range(_ROUNDS):
        over = (gaps * (logs + tilt.T.gather(1, groups.expand_as(logs))).softmax(0)[:, None]).sum(0)
        slope = summed((((over > 0).float() - levels) * gaps).sum(1)) / loss
        rate = (
            pace / (1 + turn / 10) / (slope.amax(1, keepdim=True) - slope.amin(1, keepdim=True)).clamp(min=1)
        )
        step = (tilt - rate * slope) / (1 + rate * _PENALTY / evidence) - tilt
        step -= step.mean(1, keepdim=True)
        pace = pace.where((step * before).sum(1, keepdim=True) >= 0, 0.7 * pace)  # it overshot
        tilt, before = tilt + step, step
    return tilt

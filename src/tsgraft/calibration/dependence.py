"""How the errors of different ids move together, read from their own recent rows."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows

_CYCLES = 4
_CUTOFFS = 256


def factors(batch: Windows, seed: int, count: int, paths: int) -> Tensor:
    """[window, count, paths] standard normals that are independent along `count`, and correlated across windows.

    Each is a random mix of a simple forecaster's past errors, and all series share the mix. That reproduces
    the errors' correlation between any two of them without a matrix of pairs, in any batch. The first factor
    follows the errors' mean over the horizon, and the others what departs from it.
    """
    errors = _past_errors(batch)
    level = errors.mean(-1)
    rest = (errors - level[..., None])[..., errors.shape[-1] // 2] if errors.shape[-1] > 1 else level
    mixes = torch.randn(errors.shape[1], count, paths, generator=torch.Generator().manual_seed(seed))
    parts = zip((level, rest), mixes.tensor_split([1], 1), strict=True)
    drawn = torch.cat([torch.tensordot(normalize(part, dim=1, eps=1e-30), mix, 1) for part, mix in parts], 1)
    for row in np.flatnonzero(
        (level == 0).all(1) | (rest == 0).all(1)
    ):  # nothing is known, so it stands alone
        own = np.random.default_rng([seed, int(batch.panel.scaler.key_offsets[batch.series[row]] * 2**32)])
        drawn[row] = torch.from_numpy(own.standard_normal((count, paths)))
    return drawn


def _past_errors(batch: Windows) -> Tensor:
    """[window, cutoff, step], averaged over the channels, and zero where a series has no rows."""
    task = batch.panel.task
    season, horizon = task.season, min(task.horizon, _CUTOFFS // 4)
    rows = _CUTOFFS + horizon + _CYCLES * season
    values = pad(
        batch.recent(min(rows, task.history)), (0, 0, max(0, rows - task.history), 0), value=torch.nan
    )
    values = (values[..., : task.n_targets] - batch.zero).cpu().float()
    values = torch.where((values <= 1e-4).any(1, keepdim=True), values, values.log())
    changes = values.diff(dim=1, prepend=values[:, :1])
    if season > 1:  # less the change that the same phase has usually brought
        usual = torch.stack(
            [changes[:, cycle * season :][:, : rows - _CYCLES * season] for cycle in range(_CYCLES)]
        )
        changes = changes[:, _CYCLES * season :] - usual.nanmean(0)
    changes = changes[:, -_CUTOFFS - horizon :]
    path = (changes - changes.nanmean(1, keepdim=True)).nan_to_num().cumsum(1)
    # The forecast is the mean of the last few rows: of as many as serve the series best.
    sums, ahead = pad(carry_forward(path).cumsum(1), (0, 0, 1, 0)), path[:, 1:].unfold(1, horizon, 1)
    ends = torch.arange(1, _CUTOFFS + 1)
    starts = [(ends - span).clamp(min=0) for span in (1, 4, 16, 64)]
    levels = torch.stack([(sums[:, ends] - sums[:, start]) / (ends - start)[:, None] for start in starts])
    best = (ahead.mean(-1) - levels).square().sum(2, keepdim=True).argmin(0, keepdim=True)
    errors = ahead - levels.take_along_dim(best, 0)[0, ..., None]
    errors = errors * ~changes[:, :_CUTOFFS, :, None].isnan()
    return (errors / errors.square().mean((1, 3), keepdim=True).sqrt().clamp(min=1e-6)).mean(2)

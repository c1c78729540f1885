"""How the errors of different ids move together, read from their own recent rows."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows

_CYCLES = 4
_CUTOFFS, _HALF_LIFE, _LONGEST_REACH = 128, 32, 64  # rows
_STEPS = 3  # of the horizon, from the first to the last
# A model foresees some of what all series share, and a simple forecaster does not. So a share of each series'
# variance is its own, along a random direction of this many dimensions.
_OWN_SHARE, _OWN_DIMENSIONS = 0.1, 128
_BLOCK_PATHS = 500


def factors(batch: Windows, seed: int, count: int, paths: int) -> Tensor:
    """[window, count, paths] standard normals that are independent along `count`, and correlated across windows.

    Each is a random mix of a simple forecaster's past errors, and all series share the mix. That reproduces
    the errors' correlation between any two of them without a matrix of pairs, in any batch.
    """
    directions, random, blocks = _directions(batch), torch.Generator().manual_seed(seed), []
    mixes = _mixes(size := directions.shape[1], count)
    for start in range(0, paths, _BLOCK_PATHS):
        # Shuffling what is mixed is as good as new mixes, which would take longer to draw than to use.
        signs = torch.randint(2, (size,), generator=random) * 2 - 1
        shuffled = directions[:, torch.randperm(size, generator=random)] * signs
        blocks.append(torch.tensordot(shuffled, mixes[: paths - start], ([1], [2])))
    return torch.cat(blocks, 1).mT


@lru_cache(maxsize=1)
def _mixes(size: int, count: int) -> Tensor:
    return torch.randn(_BLOCK_PATHS, count, size, generator=torch.Generator().manual_seed(0))


def _directions(batch: Windows) -> Tensor:
    """Unit vectors whose products are the windows' correlations. A series of which nothing is known stands alone."""
    errors = _past_errors(batch)
    steps = torch.linspace(0, errors.shape[-1] - 1, _STEPS).long()
    fading = 0.5 ** (torch.arange(_CUTOFFS).flip(0) / _HALF_LIFE)
    shared = normalize((errors[..., steps] * fading.sqrt()[:, None]).flatten(1), eps=1e-30)
    keys = (batch.panel.scaler.key_offsets[batch.series] * 2**32).astype(np.int64)
    own = np.stack([np.random.default_rng(key).standard_normal(_OWN_DIMENSIONS, np.float32) for key in keys])
    parts = (1 - _OWN_SHARE) ** 0.5 * shared, _OWN_SHARE**0.5 * normalize(torch.from_numpy(own))
    return normalize(torch.cat(parts, 1))


def _past_errors(batch: Windows) -> Tensor:
    """[window, cutoff, step], averaged over the channels, and zero where a series has no rows."""
    task = batch.panel.task
    season, horizon = task.season, min(task.horizon, _LONGEST_REACH)
    rows = _CUTOFFS + horizon + _CYCLES * season
    # These rows may reach further back than a short context does.
    values = (batch.earlier(1 - rows, rows)[..., : task.n_targets] - batch.zero).cpu().float()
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

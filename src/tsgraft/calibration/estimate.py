"""From recent error scores to their distribution by horizon step and channel."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from tsgraft.core.forecast import SCORED_LEVELS, interpolate

LEVELS = (0.005, 0.01, 0.025, *SCORED_LEVELS, 0.975, 0.99, 0.995)
_KNOTS = torch.special.ndtri(torch.tensor(LEVELS, dtype=torch.float64))
_MEDIAN = [LEVELS.index(0.5)]
_STEP_GROUPS = 6
_STEPS_A_GROUP = 6  # neighbouring steps say much the same, so no more are read
_PRIOR_ERRORS = 8
_WIDENING = 0.75


class ErrorDistribution:
    """Conformal quantiles and joint paths of the scores."""

    def __init__(self, scores: np.ndarray, paths: np.ndarray, span: int) -> None:
        """`scores` is [window, time, channel]: the latest observed at each step, NaN where there are none.

        Their cutoffs stretch over `span` steps. `paths` holds whole windows, for the correlation.
        """
        self.paths = paths
        self.quantiles = torch.from_numpy(_quantiles(scores, span))  # [time, channel, level]

    def at(self, levels: tuple[float, ...]) -> Tensor:
        return interpolate(
            torch.special.ndtri(torch.tensor(levels, dtype=torch.float64)), _KNOTS, self.quantiles
        )

    def sample(self, count: int, seed: int = 0) -> Tensor:
        """[time, channel, count] scores with these quantiles and the correlation of the observed paths.

        A random mix of the observed paths is Gaussian with their covariance; each cell then gets its own quantiles.
        """
        random = torch.Generator().manual_seed(seed)
        normal = self._unit_paths @ torch.randn(self._unit_paths.shape[-1], count, generator=random)
        return interpolate(normal.double(), _KNOTS, self.quantiles)

    @cached_property
    def _unit_paths(self) -> Tensor:
        paths = torch.from_numpy(self.paths).permute(1, 2, 0)
        # Clipping keeps one wild window from deciding every correlation.
        low, median, high = self.at((0.01, 0.5, 0.99)).float().split(1, -1)
        centred = (paths.clamp(low, high) - median).nan_to_num()
        centred[..., 0] += (centred == 0).all(-1)  # a cell never seen to vary still gets its own distribution
        return torch.nn.functional.normalize(centred, dim=-1, eps=1e-30)


def _quantiles(scores: np.ndarray, span: int) -> np.ndarray:
    """Steps are pooled in groups of growing length, and each step lies between its neighbouring groups."""
    horizon, channels = scores.shape[1:]
    edges = np.unique(np.round(np.geomspace(1, horizon + 1, _STEP_GROUPS + 1)).astype(int)) - 1
    grouped = []
    for first, end in pairwise(edges):
        group = scores[:, first : end : max(1, (end - first) // _STEPS_A_GROUP)]
        # Errors `end` steps ahead overlap for that long, so few of them are independent.
        grouped.append(_steadied(group.reshape(-1, channels).T, min(len(scores), 1 + span / end)))
    centres = (edges[:-1] + edges[1:] - 1) / 2
    weights = np.stack([np.interp(np.arange(horizon), centres, unit) for unit in np.eye(len(centres))], 1)
    return np.sort(np.tensordot(weights, np.stack(grouped), 1), -1)


def _steadied(scores: np.ndarray, independent: float) -> np.ndarray:
    """Each channel's quantiles. The fewer independent errors stand behind them, the more they lean on the
    shape that all channels share, and the wider they are."""
    own, size = _conformal(scores), _conformal(np.abs(scores))[:, _MEDIAN]
    scaled = (scores / np.where(size > 0, size, np.nan)).ravel()
    shared = size * _conformal(scaled[None, :: 1 + scaled.size // 2**16])
    doubt = _PRIOR_ERRORS / (_PRIOR_ERRORS + independent)
    quantiles = np.where(size > 0, own + doubt * (shared - own), own)
    median = quantiles[:, _MEDIAN]
    return median + (quantiles - median) * (1 + _WIDENING / independent)


def _conformal(scores: np.ndarray) -> np.ndarray:
    """[channel, level] quantiles at the ranks level · (n + 1). A channel without errors gets the normal's."""
    ordered = np.sort(scores, -1)
    count = np.count_nonzero(~np.isnan(ordered), axis=-1)[:, None]
    position = np.clip(np.array(LEVELS) * (count + 1) - 1, 0, np.maximum(count - 1, 0))
    low, high = (np.take_along_axis(ordered, side(position).astype(int), -1) for side in (np.floor, np.ceil))
    return np.where(count > 0, low + (high - low) * (position % 1), _KNOTS.numpy())

"""From recent error scores to their distribution by horizon step and channel."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tsgraft.calibration.likeness import Widths
from tsgraft.core.forecast import SCORED_LEVELS, interpolate, normal_scores

LEVELS = (0.005, 0.01, 0.025, *SCORED_LEVELS, 0.975, 0.99, 0.995)
_KNOTS = normal_scores(LEVELS)
_MEDIAN = [LEVELS.index(0.5)]
_STEP_GROUPS = 6
_STEPS_A_GROUP = 6  # neighbouring steps say much the same, so no more are read
_PRIOR_ERRORS = 8
_WIDENING = 0.75
_INNER = slice(LEVELS.index(0.1), LEVELS.index(0.9) + 1)
# The squares that chance explains, on one independent period.
_SHIFT_VARIANCE, _WIDENING_VARIANCE, _NARROWING_VARIANCE = 0.1, 0.35, 0.035
_FACTORS = 48


class Evidence(NamedTuple):
    span: int  # steps from the first cutoff to the last
    cutoffs: int
    breadth: float  # series at a cutoff

    def periods(self, steps: int) -> float:
        """Errors so many steps ahead overlap for that long, so few of them are independent."""
        return min(self.cutoffs, 1 + self.span / steps)


@dataclass
class ErrorDistribution:
    """Quantiles and joint paths of the scores."""

    quantiles: Tensor  # [time, channel, level]
    paths: np.ndarray  # [window, time, channel]: whole windows of scores, for the correlation
    widths: Widths | None = None

    @classmethod
    def normal(cls, horizon: int, channels: int) -> "ErrorDistribution":
        return cls(_KNOTS.expand(horizon, channels, -1), np.zeros((0, horizon, channels), np.float32))

    def at(self, levels: tuple[float, ...]) -> Tensor:
        return self.of(normal_scores(levels))

    def of(self, normal: Tensor) -> Tensor:
        """The scores [..., time, channel, any] that stand where these do in the standard normal."""
        return interpolate(normal.double(), _KNOTS, self.quantiles.expand(*normal.shape[:-3], -1, -1, -1))

    def normal_paths(self, count: int, seed: int) -> Tensor:
        """[time, channel, count]. A random mix of the observed paths is Gaussian with their covariance."""
        random = torch.Generator().manual_seed(seed)
        return self._unit_paths @ torch.randn(self._unit_paths.shape[-1], count, generator=random)

    @cached_property
    def loadings(self) -> Tensor:
        """[time, channel, factor]: the same correlation from few factors, the strongest first."""
        vectors, sizes, _ = torch.linalg.svd(self._unit_paths.flatten(0, 1), full_matrices=False)
        strongest = torch.nn.functional.normalize((vectors * sizes)[:, :_FACTORS], dim=1, eps=1e-30)
        return strongest.unflatten(0, self.quantiles.shape[:2])

    @cached_property
    def _unit_paths(self) -> Tensor:
        paths = torch.from_numpy(self.paths).permute(1, 2, 0)
        # Clipping keeps one wild window from deciding every correlation.
        low, median, high = self.at((0.01, 0.5, 0.99)).float().split(1, -1)
        centred = (paths.clamp(low, high) - median).nan_to_num()
        centred = torch.nn.functional.normalize(centred, dim=-1, eps=1e-30) * centred.shape[-1] ** 0.5
        # With few paths, or none for a cell, lean on errors that are half a lasting shift and half noise.
        random = torch.Generator().manual_seed(0)
        prior = torch.randn(*centred.shape[:2], 64, generator=random) + torch.randn(
            len(low[0]), 64, generator=random
        )
        return torch.nn.functional.normalize(torch.cat([centred, prior / 8], -1), dim=-1)


def estimated(scores: np.ndarray, evidence: Evidence, trust: int) -> Tensor:
    """[time, channel, level] from scores [window, time, channel], NaN where there are none.

    Steps are pooled in groups of growing length, and each step lies between its neighbouring groups.
    """
    horizon, channels = scores.shape[1:]
    edges = np.unique(np.round(np.geomspace(1, horizon + 1, _STEP_GROUPS + 1)).astype(int)) - 1
    grouped = []
    for first, end in pairwise(edges):
        group = scores[:, first : end : max(1, (end - first) // _STEPS_A_GROUP)]
        pooled = group.reshape(-1, channels).T
        periods = evidence.periods(end)
        grouped.append(
            _moved(pooled, periods, evidence.breadth, trust) if trust else _steadied(pooled, periods)
        )
    centres = (edges[:-1] + edges[1:] - 1) / 2
    weights = np.stack([np.interp(np.arange(horizon), centres, unit) for unit in np.eye(len(centres))], 1)
    return torch.from_numpy(np.sort(np.tensordot(weights, np.stack(grouped), 1), -1))


def _moved(scores: np.ndarray, periods: float, breadth: float, trust: int) -> np.ndarray:
    """The normal's quantiles, moved as far as all channels together show, and then as far as each does."""
    seen = ~np.isnan(scores).all(1, keepdims=True)
    together = scores.T.ravel()[None, :: 1 + scores.size // 2**16]
    shared = _toward(together, _KNOTS.numpy(), periods, breadth * max(1, seen.sum()), trust, pooled=True)
    return np.where(seen, _toward(scores, shared, periods, breadth, trust), shared)


def _toward(
    scores: np.ndarray, start: np.ndarray, periods: float, breadth: float, trust: int, pooled: bool = False
) -> np.ndarray:
    """Move quantiles toward those of the scores [channel, time], by James-Stein shrinkage of shift, width and shape.

    One shock moves all series at once, so their number says nothing of a shift, and little of the rest. A shift or
    a widening counts only as far as both the earlier and the later half of the scores show it.
    """
    knots, independent = _KNOTS.numpy(), periods * breadth**0.25
    # Many periods leave little noise to guard against, unless the quantiles were sound to begin with.
    caution = trust**2 if trust > 1 else min(1, _PRIOR_ERRORS / periods)
    middle = scores.shape[1] // 2
    parts = scores, scores[:, : max(1, middle)], scores[:, middle:]
    departures = np.stack([_conformal(part) - start for part in parts])
    shifts = departures[..., _INNER].mean(-1, keepdims=True)
    slopes = departures[..., _INNER] @ knots[_INNER, None] / np.square(knots[_INNER]).sum()
    shape = departures[0] - shifts[0] - slopes[0] * knots

    shift = np.clip(0, shifts[1:].min(0), shifts[1:].max(0))
    shift *= _beyond_chance(shift**2, caution * _SHIFT_VARIANCE / periods)
    growths = np.hypot(1 + slopes, shifts - shift) - 1  # a shift that is not followed is error too
    growth = np.minimum(growths[0], growths[1:].min(0).clip(min=0))
    # Shocks make errors look large for a while, and nothing makes those of all channels look small.
    variance = np.where((growth < 0) & pooled, _NARROWING_VARIANCE, caution * _WIDENING_VARIANCE)
    growth *= _beyond_chance(growth**2, variance / independent)
    shape *= _beyond_chance(np.square(shape[:, _INNER]).mean(1, keepdims=True), caution / independent)
    # Few errors say nothing of the far tails, which therefore move as the levels next to them do.
    first = int(np.searchsorted(LEVELS, np.clip(1 / independent, LEVELS[0], 0.1) - 1e-9))
    return (
        start
        + (shift + growth * knots + shape)[:, np.arange(len(LEVELS)).clip(first, len(LEVELS) - 1 - first)]
    )


def _beyond_chance(square: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return np.clip(1 - variance / (square + 1e-30), 0, 1)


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

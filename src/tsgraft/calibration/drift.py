"""How large errors have been of late, against their usual size."""

import numpy as np
import torch

_MEMORY = 0.3  # of the record's length: the time over which an error's weight falls to 1/e
_PRIOR = 0.1  # the weight of the usual size, as a share of the errors' own
_LARGEST = 10  # usual sizes; one wild error must not set the level


def error_levels(scores: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """[window + 1, channel]: the level known at each window's cutoff, and last the level now.

    `scores` is [window, time, channel], NaN where not observed. Early steps are observed first, and count most.
    """
    windows, horizon, channels = scores.shape
    size = torch.from_numpy(scores).abs()
    observed = ~size.isnan()
    size = (size / size.nanmean(0)).nan_to_num_(1.0).clamp_(max=_LARGEST)
    # A long pause between two windows counts as one horizon, so that old errors never lose all their weight.
    clock = np.concatenate(
        [[0], np.diff(ticks).clip(max=max(horizon, np.median(np.diff(ticks, prepend=ticks[0])) * 4)).cumsum()]
    )
    arrives = clock[:, None] + 1 + np.arange(horizon)
    fade = _MEMORY * max(clock[-1], horizon)
    weight = (
        torch.from_numpy(np.exp(arrives / fade) / np.sqrt(1 + np.arange(horizon))).float()[..., None]
        * observed
    )
    first_known_to = torch.from_numpy(np.searchsorted(clock, arrives.ravel()))
    age = torch.from_numpy(np.exp(-np.append(clock, clock[-1]) / fade)).float()[:, None]
    sums, counts = (
        torch.zeros(windows + 1, channels).index_add_(0, first_known_to, part.flatten(0, 1)).cumsum(0) * age
        for part in (weight * size, weight)
    )
    prior = _PRIOR * counts[:-1].mean() + 1e-12
    levels = (sums + prior) / (counts + prior)
    return (
        (levels * levels.mean(1, keepdim=True)).sqrt().numpy()
    )  # half each channel's own, half all channels'

"""Single wild values, such as a typing error or a sensor's fault code."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d

_LOOK_BACK = 257  # rows; odd, for the filter
_FEWEST_ROWS = 24
_RANGES = 100
_BLOCK_VALUES = 2**22


def blank_spikes(values: np.ndarray, bounds: np.ndarray) -> int:
    """Set to NaN each value that lies a hundred times the range of the rows before it outside that range.

    Only earlier rows decide. A spike widens the range, so of a lasting jump just the first value goes.
    """
    count = 0
    for first, end in pairwise(bounds):
        width = max(1, _BLOCK_VALUES // int(end - first))
        for start in range(0, values.shape[1] if end - first > _FEWEST_ROWS else 0, width):
            part = values[first:end, start : start + width]
            high, low = _highest_before(part), -_highest_before(-part)
            later, span = part[_FEWEST_ROWS:], np.where(high > low, high - low, np.nan)
            wild = (later > high + _RANGES * span) | (later < low - _RANGES * span)
            later[wild] = np.nan
            count += int(wild.sum())
    return count


def _highest_before(values: np.ndarray) -> np.ndarray:
    filled = np.where(np.isnan(values), -np.inf, values)
    return maximum_filter1d(filled, _LOOK_BACK, 0, mode="nearest", origin=_LOOK_BACK // 2)[
        _FEWEST_ROWS - 1 : -1
    ]

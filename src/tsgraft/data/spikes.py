"""Single wild values, such as a typing error or a sensor's fault code."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_FEWEST_ROWS = 24
_RANGES = 2.0
_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Spikes:
    """Values that models take as missing, until a later row shows that the series really goes there."""

    rows: np.ndarray
    channels: np.ndarray
    values: np.ndarray
    confirmed_at: np.ndarray  # a row, or the series' end

    def __len__(self) -> int:
        return len(self.rows)


def blank_spikes(values: np.ndarray, bounds: np.ndarray, observed: int) -> Spikes:
    """Set to NaN each value that lies twice the range of all rows before it outside that range.

    Only the first `observed` channels are judged, and only by earlier rows, so a peak that has come before stays.
    So does one on a row where a later channel, a known covariate, leaves its own range, and any value of a series
    that mostly rests at its lowest, such as intermittent demand.
    """
    series = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    width = max(1, _BLOCK_VALUES // len(values))
    explained = np.zeros(len(values), bool)
    for first in range(observed, values.shape[1], width):
        low, high = _range_before(part := values[:, first : first + width], bounds)
        explained |= ((part > high + (high - low) / 2) | (part < low - (high - low) / 2)).any(1)
    found = []
    for first in range(0, observed, width):
        low, high = _range_before(part := values[:, first : min(observed, first + width)], bounds)
        margin = _RANGES * (high - low)
        wild = ((part > high + margin) | (part < low - margin)) & (margin > 0) & ~explained[:, None]
        for row, channel in np.argwhere(wild):
            start, end, value = bounds[series[row]], bounds[series[row] + 1], part[row, channel]
            before, later = part[start:row, channel], part[row + 1 : end, channel]
            if (before > low[row, channel]).sum() > max(
                _FEWEST_ROWS, (before == low[row, channel]).sum()
            ) - 1:
                edge = np.clip(value, low[row, channel], high[row, channel])
                again = np.append((later - edge) / (value - edge) > 0.5, True)
                found.append((row, first + channel, value, row + 1 + again.argmax()))
    rows, channels, wild_values, confirmed_at = np.array(sorted(found), float).reshape(-1, 4).T
    spikes = Spikes(rows.astype(int), channels.astype(int), wild_values, confirmed_at.astype(int))
    values[spikes.rows, spikes.channels] = np.nan
    return spikes


def _range_before(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    finite = np.where(np.isfinite(values), values, np.nan)
    low, high = np.full((2, *values.shape), np.nan, values.dtype)
    for start, end in pairwise(bounds.tolist()):
        np.fmin.accumulate(finite[start : end - 1], out=low[start + 1 : end])
        np.fmax.accumulate(finite[start : end - 1], out=high[start + 1 : end])
    return low, high

"""Even samples without randomness."""

import numpy as np

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def spread_keys(numbers: np.ndarray, offsets: np.ndarray | float = 0) -> np.ndarray:
    """A key in [0, 1) for each whole number. Those under any bound are evenly spread, and in step with no season."""
    return (numbers * _GOLDEN_RATIO + offsets) % 1

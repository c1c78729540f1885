"""Past forecasts' error scores, in order of their cutoffs."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ErrorRecord:
    ticks: np.ndarray  # [window] cutoffs
    marks: np.ndarray  # [window] fingerprints of the data behind each score
    scores: np.ndarray  # [window, time, channel], float32, NaN where not observed
    labels: np.ndarray  # [window, channel], as `likeness.labels` gives them

    @classmethod
    def empty(cls, horizon: int, channels: int) -> "ErrorRecord":
        none = np.zeros(0, np.int64)
        return cls(
            none, none, np.zeros((0, horizon, channels), np.float32), np.zeros((0, channels), np.int64)
        )

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, rows: np.ndarray | slice) -> "ErrorRecord":
        return ErrorRecord(*(part[rows] for part in vars(self).values()))

    def __add__(self, later: "ErrorRecord") -> "ErrorRecord":
        if not (len(self) and len(later)):
            return self if len(self) else later
        return ErrorRecord(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))

    def observed_by(self, tick: int) -> np.ndarray:
        """For each step, how many of the windows had that step observed by `tick`."""
        return np.searchsorted(self.ticks, tick - 1 - np.arange(self.scores.shape[1]), side="right")

"""The plain network under every method, and how it is run on many windows."""

from collections.abc import Callable

import torch
from torch import nn

from tsgraft.core.distributed import map_sharded
from tsgraft.core.findings import Findings
from tsgraft.core.forecast import Forecast
from tsgraft.core.progress import track
from tsgraft.core.task import Task
from tsgraft.data.missing import masked_mse
from tsgraft.data.windows import Windows

Forward = Callable[[Windows], Forecast]


class Model(nn.Module):
    """Maps windows to the uncalibrated forecast of the targets: each window alone, without randomness."""

    input_dtype = torch.float32

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.findings = Findings()

    def covariates(self) -> tuple[str, ...]:
        """The kinds that can change its forecast: past, known (their future) and static."""
        return "past", "known"

    def trust(self) -> int:
        """By how many standard errors its quantiles must be off before calibration moves them."""
        return 1

    def references(self) -> dict[str, Forward]:
        """Forecasts to score beside this model's, such as the bare backbone's."""
        return {}

    def affordable(self, windows: Windows) -> Windows:
        """The windows of a backtest that nobody asked to be whole."""
        return windows

    def refit_on(self, windows: Windows) -> None:
        """Solve the closed-form parts again on these windows, with every choice as validation made it."""
        raise NotImplementedError


@torch.no_grad()
def forecast(forward: Forward, windows: Windows) -> Forecast:
    """`forward` on any number of windows, shared among the ranks."""

    def compute(part: slice) -> Forecast:
        mine = windows if part == slice(0, len(windows)) else windows[part]
        if len(mine) <= mine.batch_size:
            return forward(mine)
        return Forecast.cat([forward(batch) for batch in track(mine.batches(), "forecasting")])

    return map_sharded(compute, len(windows))


def mse(forward: Forward, windows: Windows) -> float:
    return masked_mse(forecast(forward, windows).mean, windows.target).item()

"""Training an adapter, and then taking it back toward the identity as far as validation leaves doubt."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tsgraft.adapts.adapters import Adapter
from tsgraft.core.forecast import Forecast
from tsgraft.data.missing import errors
from tsgraft.data.windows import Windows
from tsgraft.training.stage import GradientDescent

_PRIOR_PERIODS = 10  # of validation, on which a certain gain earns half
_FEWEST_PARTS, _MOST_PARTS = 3, 12


def earned_share(gains: Tensor, periods: float) -> float:
    """Of a change that made these gains on windows in order of time, which span so many independent periods.

    A gain within its standard error earns nothing. On few periods even a steady one may be a trait of those alone.
    """
    parts = int(min(len(gains), np.clip(periods, _FEWEST_PARTS, _MOST_PARTS)))
    means = torch.stack([part.mean() for part in gains.tensor_split(parts)])
    if parts < 2 or not means.mean() > 0:
        return 0.0
    return max(0.0, 1 - float(means.var() / parts / means.mean() ** 2)) / (
        1 + (_PRIOR_PERIODS / periods) ** 2
    )


class AdapterStage(GradientDescent):
    """An adapter that does not start at the identity has nothing safe to go back to, and stays as trained."""

    adapter: Adapter
    check: Callable[[Windows], Forecast]
    judged: Callable[[], Windows] | None

    def start(self) -> None:
        super().start()
        shrinks = self.judged and self.adapter.is_identity(self.windows.panel.padded)
        self.identity = self._weights() if shrinks else {}

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach().clone() for name, value in self.adapter.named_parameters()}

    @torch.no_grad()
    def finish(self) -> None:
        super().finish()
        if not (self.identity and self.best_step and self.judged):
            return
        windows, trained = self.judged(), self._weights()
        windows = windows[np.argsort(windows.ticks, kind="stable")]

        def move_to(share: float) -> None:
            for name, parameter in self.adapter.named_parameters():
                parameter.copy_(self.identity[name].to(parameter).lerp(trained[name], share))

        def losses(share: float) -> Tensor:
            move_to(share)
            return errors(self.check(windows).mean, windows.target).square().sum((1, 2))

        ids = len(np.unique(windows.series))
        # Half the move has most of the gain, and less of the noise.
        move_to(share := earned_share(losses(0) - losses(0.5), windows.independent_periods * ids**0.5))
        self.findings["stages"][self.name]["kept_share"] = share

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"identity": self.identity}

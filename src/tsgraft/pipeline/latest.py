"""The weights for forecasts past the end of the data. Scores and backtests never use them."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from tsgraft.core.forecast import Forecast
from tsgraft.data.windows import Windows
from tsgraft.training.module import ForecastModule


@dataclass
class Latest:
    """What changes when a model's closed-form parts are solved on all rows, the test part included."""

    tick: int = 0  # the last that they saw
    weights: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    @torch.no_grad()
    def fit(cls, model: ForecastModule, windows: Windows) -> "Latest":
        """The model itself is left as it was."""
        held_out = {name: value.clone() for name, value in model.state_dict().items()}
        model.refit_on(windows)
        changed = {
            name: value.cpu().clone()
            for name, value in model.state_dict().items()
            if not torch.allclose(value, held_out[name], rtol=0, atol=0, equal_nan=True)
        }
        model.load_state_dict(held_out)
        return cls(int(windows.panel.table.ticks.max()), changed)

    def forecast(self, model: ForecastModule, batch: Windows) -> Forecast:
        """A table that ends before they did gets the held-out weights, which have not seen its future."""
        if not self.weights or batch.panel.table.ticks.max() < self.tick:
            return model.forecast(batch)
        weights = {name: value.to(model.device) for name, value in self.weights.items()}
        return model.forecast(batch, partial(torch.func.functional_call, model, weights, tie_weights=False))

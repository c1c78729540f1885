"""All that a fit leaves."""

from dataclasses import dataclass
from typing import Any

from tsgraft.data.scaling import Scaler
from tsgraft.data.splits import Split
from tsgraft.pipeline.recipe import Recipe
from tsgraft.training.calibrated import Calibrated
from tsgraft.training.model import Model


@dataclass(frozen=True)
class Fitted(Calibrated):
    recipe: Recipe
    scaler: Scaler
    split: Split
    data_options: dict[str, Any]  # the `data` config of the fit
    quantiles: list[float]  # the levels of its tables, unless others are asked for
    # Solved on all rows, the test part included. It serves only forecasts from `last_tick` on, and is never scored.
    refitted: Model
    last_tick: int

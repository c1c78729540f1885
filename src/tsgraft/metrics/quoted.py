"""The scores that planners quote, in the data's units. Each is a ratio of sums, so it suits any grouping."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from tsgraft.core.forecast import DECILES, Forecast
from tsgraft.metrics.pinball import pinball

_RATIOS = {
    "wape": ("absolute", "size"),
    "mape": ("relative", "nonzero"),
    "bias": ("signed", "size"),
    "mae": ("absolute", "values"),
    "mase": ("scaled", "with_unit"),
    "pinball": ("loss", "values"),
    "coverage_80": ("covered", "values"),
}
TERMS = sorted({term for pair in _RATIOS.values() for term in pair})


def terms(made: Forecast, actual: Tensor, unit: Tensor) -> Tensor:
    """[..., term] of each value, and zero where the actual is missing. `unit` is the seasonal naive error."""
    over = made.at(DECILES) - actual[..., None]
    error, slack = over[..., DECILES.index(0.5)].abs(), 1e-6 * actual.abs()
    found = {
        "absolute": error,
        "size": actual.abs(),
        "relative": (error / actual.abs()).where(actual != 0, 0),
        "nonzero": actual != 0,
        "signed": made.mean - actual,
        "values": torch.ones_like(actual),
        "scaled": (error / unit).where(unit > 0, 0),
        "with_unit": (unit > 0).expand_as(actual),
        "loss": pinball(made.at(DECILES), actual, DECILES),
        "covered": (over[..., 0] <= slack) & (over[..., -1] >= -slack),
    }
    return torch.stack([found[term].to(actual) for term in TERMS], -1).masked_fill_(
        actual.isnan()[..., None], 0
    )


def ratios(sums: np.ndarray) -> dict[str, np.ndarray]:
    """From sums [..., term]."""
    named = dict(zip(TERMS, np.moveaxis(sums, -1, 0), strict=True))
    scores = {
        key: named[above] / np.where(named[below], named[below], np.nan)
        for key, (above, below) in _RATIOS.items()
    }
    return scores | {"values": named["values"].astype(int)}


class QuotedScores(Metric):
    full_state_update = False
    by_step: Tensor  # [step, channel, term]
    by_series: Tensor

    def __init__(self, horizon: int, channels: int, series: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name, rows in {"by_step": horizon, "by_series": series}.items():
            self.add_state(name, torch.zeros(rows, channels, len(TERMS), dtype=torch.float64), "sum")

    def update(self, made: Forecast, actual: Tensor, unit: Tensor, series: Tensor) -> None:
        found = terms(made, actual, unit)
        self.by_step += found.sum(0)
        self.by_series.index_add_(0, series, found.sum(1))

    def by(self, by: str) -> dict[str, Tensor]:
        """Channels have different units, so a score is each channel's own, then their mean."""
        scores = ratios((self.by_step if by == "step" else self.by_step.sum(0)).numpy())
        named = {key: scores[key] for key in ("wape", "mape", "bias")} | {"seasonal_mase": scores["mase"]}
        return {
            key: torch.tensor(x) if by == "channel" else torch.tensor(x).nanmean(-1)
            for key, x in named.items()
        }

    def compute(self) -> dict[str, Tensor]:
        return self.by("all")

"""The quantiles that all parts of the graft speak in."""

from torch import Tensor

from tsgraft.core.forecast import DECILES, Forecast, mean_weights
from tsgraft.data.windows import Windows

LEVELS = (0.01, 0.05, *DECILES, 0.95, 0.99)


def from_quantiles(quantiles: Tensor, batch: Windows) -> Forecast:
    """Ordered, not below zero where the series never was, and with the mean of that very distribution."""
    quantiles = quantiles.sort(-1).values.maximum(batch.lowest[..., None].to(quantiles))
    return Forecast(quantiles @ mean_weights(LEVELS).to(quantiles), quantiles, LEVELS)

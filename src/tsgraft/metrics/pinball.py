"""The loss by which quantiles are trained and judged."""

from torch import Tensor


def pinball(quantiles: Tensor, target: Tensor, levels: tuple[float, ...]) -> Tensor:
    """Twice the loss, averaged over the levels in the last dimension, and zero where the target is missing."""
    over = quantiles - target.nan_to_num()[..., None]
    loss = over.relu().sum(-1) - (over * over.new_tensor(levels)).sum(-1)
    return (loss * (2 / len(levels))).masked_fill(target.isnan(), 0)

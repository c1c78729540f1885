"""The loss by which quantiles are trained and judged."""

from torch import Tensor

from tsgraft.data.missing import errors


def pinball(quantiles: Tensor, target: Tensor, levels: tuple[float, ...]) -> Tensor:
    """Twice the loss, averaged over the levels in the last dimension, and zero where the target is missing."""
    over = errors(quantiles, target[..., None])
    return 2 * (over * ((over > 0).to(over.dtype) - over.new_tensor(levels))).mean(-1)

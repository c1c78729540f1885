"""Missing cells, for models that cannot take them. Nothing here looks past a window's cutoff."""

import torch
from torch import Tensor


def carry_forward(context: Tensor) -> Tensor:
    """Fill each gap with the value before it, a leading gap with the first value, an empty channel with 0."""
    observed = ~context.isnan()
    if context.device.type == "cpu" and observed.all():
        return context
    steps = torch.arange(context.shape[1], device=context.device)[:, None]
    latest = torch.where(observed, steps, 0).cummax(1).values
    first = observed.byte().argmax(1, keepdim=True)
    return context.gather(1, torch.maximum(latest, first)).nan_to_num()


def errors(forecast: Tensor, target: Tensor) -> Tensor:
    """Forecast minus target, and zero with a zero gradient where the target is missing."""
    return torch.where(target.isnan(), 0.0, forecast - target.nan_to_num())


def masked_mse(forecast: Tensor, target: Tensor) -> Tensor:
    return errors(forecast, target).square().sum() / (~target.isnan()).sum().clamp(min=1)

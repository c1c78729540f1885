"""How blocks learn: an Adam in which every task has its own clock, and the proximal step after it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tsgraft.mal.block import Block
from tsgraft.mal.settings import Growth


class RowAdamW(torch.optim.Optimizer):
    """AdamW, except that a row without gradient sits the step out, and keeps its weights and state exactly."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, group)
        return loss

    def _update(self, parameter: Any, group: dict[str, Any]) -> None:
        weights, gradient = (torch.atleast_2d(x).flatten(1) for x in (parameter.data, parameter.grad))
        if not (state := self.state[parameter]):
            state.update(mean=0 * gradient, square=0 * gradient, steps=0 * gradient[:, :1])
        rows = gradient.any(1).nonzero()[:, 0]
        (first, second), gradient = group["betas"], gradient[rows]
        steps = state["steps"][rows] = state["steps"][rows] + 1
        mean = state["mean"][rows] = state["mean"][rows].lerp_(gradient, 1 - first)
        square = state["square"][rows] = state["square"][rows].lerp_(gradient.square(), 1 - second)
        change = mean.div_(1 - first**steps).div_(square.div_(1 - second**steps).sqrt_().add_(1e-16))
        weights[rows] = (
            weights[rows].mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=group["lr"])
        )


def shrunk(block: Block, old: Tensor, new: Tensor, lr: float, settings: Growth, tuning: bool) -> Tensor:
    """Rows of weights after a step, with soft thresholds on each mask entry and on each connection as a whole."""
    before, parts = block.parts(old), block.parts(new)
    fixed = slice(block.shape.masked.stop if block.shape.masks else 0, None)
    parts["mask"].sub_(lr * settings.mask_l1).clamp_(min=0)[:, fixed] = before["mask"][:, fixed]
    for name in ("mask", "connections") if tuning else ():  # what a settled block has dropped stays dropped
        parts[name] *= before[name] != 0
    if (connections := parts["connections"]).numel():
        shrink = lr * settings.connection_l1 * connections[0, 0].numel() ** 0.5
        connections *= (1 - shrink / connections.norm(dim=(2, 3), keepdim=True).clamp(min=1e-12)).relu()
    return new

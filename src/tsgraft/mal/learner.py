"""Proximal Adam for a block, in which every task has its own clock and its own best weights."""

import torch
from torch import Tensor

from tsgraft.mal.block import Block
from tsgraft.mal.settings import Growth

_MEAN_RATE, _SQUARE_RATE = 0.1, 0.01


class Learner:
    """A task that sits a step out keeps its weights and its optimiser state exactly.

    torch's optimisers cannot do that for single rows of a tensor.
    """

    def __init__(self, block: Block, settings: Growth, loss: Tensor) -> None:
        self.block, self.settings = block, settings
        weights = block.weights.data
        movable = torch.ones_like(weights)
        parts = block.parts(movable)
        # What an earlier block has dropped stays dropped when it is post-tuned.
        parts["mask"] *= (block.parts()["mask"] > 0) & block.shape.masks
        if block.parts()["output"].any():
            parts["connections"] *= block.parts()["connections"] != 0
        self.state = {
            "mean": torch.zeros_like(weights),
            "square": torch.zeros_like(weights),
            "steps": weights.new_zeros(len(weights), 1),
            "movable": movable,
            "best": weights.clone(),
            "best_loss": loss[block.tasks],
        }

    def keep(self, rows: Tensor) -> None:
        self.state = {name: value[rows] for name, value in self.state.items()}

    def update(self, chosen: Tensor, lr: float) -> None:
        """One step for the rows where `chosen` is true."""
        weights, gradient = self.block.weights.data, self.block.weights.grad
        assert gradient is not None
        self.block.weights.grad = None
        state, settings, gate = self.state, self.settings, chosen[:, None].to(weights)
        steps = state["steps"].add_(gate).clamp(min=1)
        mean = state["mean"].lerp_(gradient, gate * _MEAN_RATE) / (1 - (1 - _MEAN_RATE) ** steps)
        square = state["square"].lerp_(gradient.square(), gate * _SQUARE_RATE)
        size = (square / (1 - (1 - _SQUARE_RATE) ** steps)).sqrt_().add_(1e-16)
        rate = gate * lr
        weights.mul_(1 - rate * settings.weight_decay * state["movable"])
        weights.addcdiv_(mean.mul_(state["movable"]).mul_(rate), size, value=-1)
        self._shrink(rate)

    def _shrink(self, rate: Tensor) -> None:
        """Soft thresholds, of each mask entry and of each connection as a whole: both reach exact zeros."""
        parts, settings = self.block.parts(), self.settings
        if self.block.shape.masks:
            parts["mask"].sub_(rate * settings.mask_l1).clamp_(min=0)
        if (connections := parts["connections"]).numel():
            shrink = rate[..., None, None] * settings.connection_l1 * connections[0, 0].numel() ** 0.5
            connections *= (1 - shrink / connections.norm(dim=(2, 3), keepdim=True).clamp(min=1e-12)).relu()

    def remember(self, loss: Tensor, bound: Tensor | None = None) -> bool:
        """Take the present weights as the best where `loss` is under the bound, by default the best so far."""
        better = loss < (self.state["best_loss"] if bound is None else bound)
        self.state["best"][better] = self.block.weights.data[better]
        self.state["best_loss"] = torch.where(better, loss, self.state["best_loss"])
        return bool(better.any())

    def restore(self) -> None:
        self.block.weights.data.copy_(self.state["best"])

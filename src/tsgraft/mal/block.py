"""One block for each of several tasks: mask, embedding, connections, base unit and output layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tsgraft.mal.units import Unit


@dataclass(frozen=True)
class Shape:
    tasks: int
    lags: int
    features: int
    outputs: int
    hidden: int
    embedding: int
    masks: bool
    connections: bool

    @property
    def mask_norm(self) -> float:
        """Of a new mask: it gives the embedding of standardised inputs a variance near one half."""
        return 0.7 * self.embedding**0.5


class Block(nn.Module):
    """The tasks in `tasks` have the same kind of unit at this level, and nothing else in common.

    A task's parameters are one row of `weights`, so updating, saving or dropping a task is a row operation.
    """

    tasks: Tensor
    scale: Tensor  # the size of the residual that each task's block was grown on

    def __init__(self, shape: Shape, unit: Unit, kind: int, level: int, tasks: Tensor) -> None:
        super().__init__()
        self.shape, self.kind, self.level = shape, kind, level
        self.unit = unit.requires_grad_(False).eval()
        parts = {
            "mask": torch.full((shape.features,), shape.mask_norm / shape.features**0.5),
            "embedding": torch.randn(shape.features, shape.embedding) / shape.embedding**0.5,
            "connections": torch.zeros(level * shape.connections, shape.hidden, shape.embedding),
            "output": torch.zeros(shape.hidden + 1, shape.outputs),  # the last row is the bias
        } | {f"unit.{name}": value for name, value in unit.named_parameters()}
        self.layout = {name: value.shape for name, value in parts.items()}
        # All tasks start alike, so a task's result does not depend on which others are trained with it.
        row = torch.cat([value.flatten() for value in parts.values()])
        self.weights = nn.Parameter(row.repeat(len(tasks), 1))
        self.register_buffer("tasks", tasks.clone())
        self.register_buffer("scale", torch.ones(len(tasks)))
        self.register_buffer("place", torch.tensor([kind, level]))

    def train(self, mode: bool = True) -> "Block":
        return super().train(False)

    def parts(self, weights: Tensor | None = None) -> dict[str, Tensor]:
        """Named views of `weights`, by default of the block's own and outside autograd."""
        weights = self.weights.data if weights is None else weights
        pieces = weights.split([size.numel() for size in self.layout.values()], 1)
        return {
            name: piece.view(len(weights), *size)
            for (name, size), piece in zip(self.layout.items(), pieces, strict=True)
        }

    def keep(self, rows: Tensor) -> None:
        self.weights = nn.Parameter(self.weights.data[rows])
        self.tasks, self.scale = self.tasks[rows], self.scale[rows]

    def forward(
        self, inputs: Sequence[Tensor], earlier: Sequence[Tensor], rows: Tensor | slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """The hidden state and output of this block's tasks, from all tasks' inputs and earlier states."""
        tasks, parts = self.tasks[rows], self.parts(self.weights[rows])
        # With directions of unit length, the embedding cannot grow to undo the mask's shrinking.
        matrix = parts["mask"][..., None] * nn.functional.normalize(parts["embedding"], dim=-1)
        pieces = matrix.split([group.shape[-1] for group in inputs], 1)
        first, *others = (
            torch.einsum("nlf,tfe->tnle", group[0], piece)
            if len(group) == 1
            else torch.einsum("tnlf,tfe->tnle", group.index_select(0, tasks), piece)
            for group, piece in zip(inputs, pieces, strict=True)
        )
        embedded = sum(others, first)
        if parts["connections"].shape[1]:
            sources = zip(earlier, parts["connections"].unbind(1), strict=True)
            fed = torch.stack([state.index_select(0, tasks) @ weight for state, weight in sources]).sum(0)
            embedded = embedded + fed[:, :, None]
        hidden = self._run_unit(parts, embedded).to(self.weights.dtype)
        output = parts["output"] * self.scale[rows, None, None]
        return hidden, torch.baddbmm(output[:, -1:], hidden, output[:, :-1]).to(hidden.dtype)

    def _run_unit(self, parts: dict[str, Tensor], embedded: Tensor) -> Tensor:
        def run(weights: dict[str, Tensor], window: Tensor) -> Tensor:
            return torch.func.functional_call(self.unit, weights, (window,), tie_weights=False)

        own = {name.removeprefix("unit."): part for name, part in parts.items() if name.startswith("unit.")}
        if self.unit.vectorised and len(embedded) > 1:
            return torch.vmap(run)(own, embedded)
        return torch.stack([run({k: v[task] for k, v in own.items()}, x) for task, x in enumerate(embedded)])

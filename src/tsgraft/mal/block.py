"""One block for each of several tasks: mask, embedding, connections, base unit and output layer."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.products import affine
from tsgraft.mal.units import Unit

_BY_TASK = ("weights", "scale")
_CACHED_VALUES = 2**19  # of the embedding: on a CPU, many tasks run faster in pieces that fit its cache
_SWAPPING = threading.RLock()  # `functional_call` puts the weights into the unit while it runs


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
    unmasked: int = 0  # the last features, which no mask can drop

    @property
    def masked(self) -> slice:
        return slice(self.features - self.unmasked)

    @property
    def mask_norm(self) -> float:
        """Of a new mask: it gives the embedding of standardised inputs a variance near one half."""
        return 0.7 * self.embedding**0.5


class Block(FittedBuffers):
    """The tasks in `tasks` have the same kind of unit at this level, and nothing else in common.

    `weights` has a row for every task from the outset, so that optimisers and DDP see fixed parameters.
    """

    tasks: Tensor
    scale: Tensor  # the size of the residual that each task's block was grown on

    def __init__(self, shape: Shape, unit: Unit, kind: int, level: int) -> None:
        super().__init__()
        self.shape, self.kind, self.level = shape, kind, level
        self.unit = unit.requires_grad_(False)
        self.layout = {name: value.shape for name, value in self._first_parts().items()}
        self.weights = nn.Parameter(
            torch.zeros(shape.tasks, sum(size.numel() for size in self.layout.values()))
        )
        self.register_buffer("tasks", torch.zeros(0, dtype=torch.long))
        self.register_buffer("scale", torch.ones(shape.tasks))
        self.register_buffer("place", torch.tensor([kind, level]))
        self.eval()

    def start(self, tasks: Tensor, unit: Unit) -> None:
        """All tasks start alike, so a task's result does not depend on which others are trained with it."""
        self.unit.load_state_dict(unit.state_dict())
        self.tasks = tasks
        self.weights.data[tasks] = torch.cat(
            [x.flatten().to(self.weights) for x in self._first_parts().values()]
        )

    def _first_parts(self) -> dict[str, Tensor]:
        shape, level, unit = self.shape, self.level, self.unit
        return {
            "mask": torch.full((shape.features,), shape.mask_norm / shape.features**0.5),
            "embedding": torch.randn(shape.features, shape.embedding) / shape.embedding**0.5,
            "connections": torch.zeros(level * shape.connections, shape.hidden, shape.embedding),
            "output": torch.zeros(shape.hidden + 1, shape.outputs),  # the last row is the bias
        } | {f"unit.{name}": value for name, value in unit.named_parameters()}

    # Only the rows of its own tasks are stored.
    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + name: destination[prefix + name][self.tasks] for name in _BY_TASK})

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name in _BY_TASK:
            whole = getattr(self, name).detach().clone()
            whole[state_dict[f"{prefix}tasks"].to(whole.device)] = state_dict[prefix + name].to(whole)
            state_dict[prefix + name] = whole
        super()._load_from_state_dict(state_dict, prefix, *args)

    def train(self, mode: bool = True) -> "Block":
        """Units never draw noise. But cuDNN differentiates a recurrent layer only in training mode."""
        super().train(False)
        for layer in self.unit.modules():
            if isinstance(layer, nn.RNNBase):
                layer.training, layer.dropout = True, 0.0
        return self

    def parts(self, weights: Tensor | None = None) -> dict[str, Tensor]:
        """Named views of `weights`, by default of the block's own and outside autograd."""
        weights = self.weights.data if weights is None else weights
        pieces = weights.split([size.numel() for size in self.layout.values()], 1)
        return {
            name: piece.view(len(weights), *size)
            for (name, size), piece in zip(self.layout.items(), pieces, strict=True)
        }

    def forward(
        self, inputs: Sequence[Tensor], earlier: Sequence[Tensor], rows: Tensor | slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """The hidden state and output of this block's tasks, from all tasks' inputs and earlier states."""
        tasks, weights = self.tasks[rows], self.weights.index_select(0, self.tasks[rows])
        size = max(1, _CACHED_VALUES // max(1, inputs[0].shape[1] * self.shape.lags * self.shape.embedding))
        if len(tasks) <= size or not weights.is_cpu:
            return self._run(tasks, weights, inputs, earlier)
        pieces = zip(tasks.split(size), weights.split(size), strict=True)
        hidden, output = zip(*(self._run(*piece, inputs, earlier) for piece in pieces), strict=True)
        return torch.cat(hidden), torch.cat(output)

    def _run(
        self, tasks: Tensor, weights: Tensor, inputs: Sequence[Tensor], earlier: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        parts = self.parts(weights)
        # With directions of unit length, the embedding cannot grow to undo the mask's shrinking.
        matrix = parts["mask"][..., None] * nn.functional.normalize(parts["embedding"], dim=-1)
        pieces = matrix.split([group.shape[-1] for group in inputs], 1)
        embedded = _embedded([x if len(x) == 1 else x.index_select(0, tasks) for x in inputs], pieces)
        if parts["connections"].shape[1]:
            sources = zip(earlier, parts["connections"].unbind(1), strict=True)
            fed = torch.stack([state.index_select(0, tasks) @ weight for state, weight in sources]).sum(0)
            embedded = embedded + fed[:, :, None]
        hidden = self._run_unit(parts, embedded).to(self.weights.dtype)
        output = parts["output"] * self.scale[tasks, None, None]
        return hidden, torch.baddbmm(output[:, -1:], hidden, output[:, :-1]).to(hidden.dtype)

    def _run_unit(self, parts: dict[str, Tensor], embedded: Tensor) -> Tensor:
        def run(weights: dict[str, Tensor], window: Tensor) -> Tensor:
            with _SWAPPING:
                return torch.func.functional_call(self.unit, weights, (window,), tie_weights=False)

        own = {name.removeprefix("unit."): part for name, part in parts.items() if name.startswith("unit.")}
        if (states := self.unit.for_tasks(own, embedded)) is not None:
            return states
        if self.unit.vectorised and len(embedded) > 1:
            return torch.vmap(run)(own, embedded)
        return torch.stack([run({k: v[task] for k, v in own.items()}, x) for task, x in enumerate(embedded)])


def _embedded(groups: Sequence[Tensor], matrices: Sequence[Tensor]) -> Tensor:
    """[task, example, lag, width], from groups [task or 1, example, lag, feature] and a matrix for each."""
    rows, tasks = groups[0].shape[1:3], len(matrices[0])
    first, *others = (group.flatten(1, 2) for group in groups)
    if len(first) == 1:  # one product for all tasks is several times faster than one each
        side_by_side = affine(first[0], matrices[0].transpose(0, 1).flatten(1))
        embedded = side_by_side.unflatten(1, (tasks, -1)).transpose(0, 1).contiguous()
    else:
        embedded = first @ matrices[0]
    for group, matrix in zip(others, matrices[1:], strict=True):
        embedded = embedded.baddbmm(group.expand(tasks, -1, -1), matrix)
    return embedded.unflatten(1, rows)

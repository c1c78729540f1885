"""Independent grown networks, one a task, computed together."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.building import build
from tsgraft.core.errors import TsgraftError
from tsgraft.mal.block import Block, Shape
from tsgraft.mal.settings import check_choice, check_number
from tsgraft.mal.units import Unit

# [tasks or 1, example, lag, feature], or several such groups whose features follow one another.
Inputs = Tensor | Sequence[Tensor]
DEFAULT_UNITS = tuple({"_target_": f"tsgraft.mal.units.{name}"} for name in ("MLP", "CNN", "RNN"))


def grouped(inputs: Inputs) -> tuple[Tensor, ...]:
    return (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)


class Network(nn.Module):
    """A sum of blocks, and the moves that change it: grow, lock, prune, reject and settle.

    Blocks stand in levels. A task has at most one block in each settled level; the level above those holds
    the candidates, which take no part in `forward`.
    """

    depth: Tensor  # the number of settled levels
    zero: Tensor  # follows the module's device and precision

    def __init__(
        self,
        tasks: int,
        lags: int,
        features: int,
        outputs: int,
        hidden: int = 16,
        embedding: int = 8,
        units: Sequence[Mapping[str, Any]] = DEFAULT_UNITS,
        masks: bool = True,
        connections: bool = True,
    ) -> None:
        super().__init__()
        for name, size in {"lags": lags, "hidden": hidden, "embedding": embedding}.items():
            check_number(name, size, least=1, whole=True)
        for name, switch in {"masks": masks, "connections": connections}.items():
            check_choice(name, switch, (True, False))
        if not (isinstance(units, Sequence) and units and all(isinstance(u, Mapping) for u in units)):
            raise TsgraftError(f"MAL's units must be a list such as {list(DEFAULT_UNITS)}, not {units!r}.")
        self.shape = Shape(tasks, lags, features, outputs, hidden, embedding, masks, connections)
        self.pool = [dict(unit) for unit in units]
        names = [self._checked_name(kind) for kind in range(len(units))]
        self.unit_names = [n if names.count(n) == 1 else f"{n} {k + 1}" for k, n in enumerate(names)]
        self.blocks = nn.ModuleList()
        self.register_buffer("depth", torch.tensor(0))
        self.register_buffer("zero", torch.zeros(()), persistent=False)

    def _unit(self, kind: int) -> Unit:
        shape = self.shape
        return build(self.pool[kind], Unit, lags=shape.lags, width=shape.embedding, hidden=shape.hidden)

    def _checked_name(self, kind: int) -> str:
        unit = self._unit(kind)
        name, state = type(unit).__name__, unit(torch.zeros(2, self.shape.lags, self.shape.embedding))
        if getattr(state, "shape", None) != (2, self.shape.hidden):
            raise TsgraftError(f"The unit {name} must return one tensor, [example, hidden].")
        return name

    def _add(self, kind: int, level: int, tasks: Tensor) -> Block:
        block = Block(self.shape, self._unit(kind), kind, level, tasks).to(self.zero)
        self.blocks.append(block)
        return block

    def __iter__(self) -> Iterator[Block]:
        return (block for block in self.blocks if isinstance(block, Block))

    def at(self, level: int) -> list[Block]:
        return [block for block in self if block.level == level]

    @property
    def candidates(self) -> list[Block]:
        return self.at(int(self.depth))

    @property
    def chunk(self) -> int:
        """How many examples to compute at once, to bound temporary memory."""
        shape = self.shape
        return max(8, 2**21 // (shape.tasks * (shape.lags * max(shape.hidden, shape.embedding))))

    def level(
        self, level: int, inputs: Inputs, earlier: Sequence[Tensor], among: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """A level's hidden state and output: zero for tasks that lack a block there or are not `among`."""
        groups, shape = grouped(inputs), self.shape
        hidden = self.zero.new_zeros(shape.tasks, groups[0].shape[1], shape.hidden)
        output = self.zero.new_zeros(shape.tasks, groups[0].shape[1], shape.outputs)
        for block in self.at(level):
            rows = slice(None) if among is None else among[block.tasks]
            if len(tasks := block.tasks[rows]):
                hidden[tasks], output[tasks] = block(groups, earlier, rows)
        return hidden, output

    def contributions(self, inputs: Inputs, among: Tensor | None = None) -> list[Tensor]:
        """Each settled level's output."""
        states: list[Tensor] = []
        outputs = []
        for level in range(int(self.depth)):
            state, output = self.level(level, inputs, states, among)
            states.append(state)
            outputs.append(output)
        return outputs

    def forward(self, inputs: Inputs, among: Tensor | None = None) -> Tensor:
        """The sum over blocks: [task, example, output]."""
        nothing = self.zero.new_zeros(self.shape.tasks, grouped(inputs)[0].shape[1], self.shape.outputs)
        return sum(self.contributions(inputs, among), nothing)

    def grow(self, growing: Tensor, scale: Tensor, relevance: Tensor) -> None:
        """Give each growing task one candidate of every unit. Arguments here and below are [task].

        `scale` is the size of the residual. Masks start in proportion to `relevance`, [task, feature].
        """
        mask = nn.functional.normalize(relevance[growing] + 1e-12) * self.shape.mask_norm
        for kind in range(len(self.pool)):
            block = self._add(kind, int(self.depth), growing.nonzero()[:, 0])
            block.scale.copy_(scale[growing])
            if self.shape.masks:
                block.parts()["mask"].copy_(mask)

    def lock(self, winners: Tensor) -> None:
        """Keep only each task's winning unit."""
        for block in self.candidates:
            block.keep(winners[block.tasks] == block.kind)
        self._drop_empty()

    def prune(self, threshold: float) -> None:
        """Cut the connections whose Frobenius norm is under the threshold."""
        for block in self:
            connections = block.parts()["connections"]
            connections *= connections.norm(dim=(2, 3), keepdim=True) >= threshold

    def reject(self, rejected: Tensor) -> None:
        for block in self.candidates:
            block.keep(~rejected[block.tasks])
        self._drop_empty()

    def settle(self) -> None:
        """Make the locked candidates that remain part of the network."""
        self.depth += bool(self.candidates)

    def _drop_empty(self) -> None:
        self.blocks = nn.ModuleList(block for block in self if len(block.tasks))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Regrow the saved structure before torch fills it."""
        self.blocks = nn.ModuleList()
        while f"{(key := f'{prefix}blocks.{len(self.blocks)}')}.place" in state_dict:
            kind, level = state_dict[f"{key}.place"].tolist()
            self._add(kind, level, state_dict[f"{key}.tasks"])
        super()._load_from_state_dict(state_dict, prefix, *args)

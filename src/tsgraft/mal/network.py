"""Independent grown networks, one a task, computed together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.building import build
from tsgraft.core.errors import TsgraftError, require_choice, require_counts
from tsgraft.mal.block import Block, Shape
from tsgraft.mal.units import Unit

# [tasks or 1, example, lag, feature], or several such groups whose features follow one another.
Inputs = Tensor | Sequence[Tensor]
DEFAULT_UNITS = tuple({"_target_": f"tsgraft.mal.units.{name}"} for name in ("MLP", "CNN", "RNN"))
_UNMASKED_WEIGHT = 2.0  # against 1 for all masked features together


def grouped(inputs: Inputs) -> tuple[Tensor, ...]:
    return (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)


class Network(nn.Module):
    """A sum of blocks, and the moves that change it: grow, lock, prune, reject and settle.

    Blocks stand in levels. A task has at most one block in each settled level; the level above those holds
    the candidates, whose mean output counts in `forward` while they train.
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
        unmasked: int = 0,
    ) -> None:
        super().__init__()
        require_counts("MAL's ", lags=lags, hidden=hidden, embedding=embedding)
        for name, switch in {"masks": masks, "connections": connections}.items():
            require_choice(name, switch, (True, False))
        if not (isinstance(units, Sequence) and units and all(isinstance(u, Mapping) for u in units)):
            raise TsgraftError(f"MAL's units must be a list such as {list(DEFAULT_UNITS)}, not {units!r}.")
        self.shape = Shape(tasks, lags, features, outputs, hidden, embedding, masks, connections, unmasked)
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

    @property
    def _all(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def _block(self, kind: int, level: int) -> Block:
        """The block at this place, which is added, without tasks, if there is none."""
        for block in self._all:
            if (block.kind, block.level) == (kind, level):
                return block
        self.blocks.append(block := Block(self.shape, self._unit(kind), kind, level).to(self.zero))
        return block

    def reserve(self, levels: int) -> list[Block]:
        """Allocate every block that so many more levels could need. Returns all blocks."""
        for level, kind in product(range(int(self.depth) + levels), range(len(self.pool))):
            self._block(kind, level)
        return self._all

    def trim(self) -> None:
        """Free the blocks that no task has."""
        self.blocks = nn.ModuleList(self)

    def __iter__(self) -> Iterator[Block]:
        return (block for block in self._all if len(block.tasks))

    def at(self, level: int) -> list[Block]:
        return [block for block in self._all if block.level == level and len(block.tasks)]

    @property
    def candidates(self) -> list[Block]:
        return self.at(int(self.depth))

    @property
    def candidate_counts(self) -> Tensor:
        return torch.cat([block.tasks for block in self.candidates]).bincount(minlength=self.shape.tasks)

    @property
    def is_empty(self) -> bool:
        return not [*self]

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
                hidden[tasks], own = block(groups, earlier, rows)
                output = output.index_add(0, tasks, own)
        return hidden, output

    def contributions(self, inputs: Inputs, among: Tensor | None = None) -> list[Tensor]:
        """Each level's output."""
        states: list[Tensor] = []
        outputs = []
        for level in range(int(self.depth) + bool(self.candidates)):
            state, output = self.level(level, inputs, states, among)
            states.append(state)
            outputs.append(output)
        if self.candidates:
            outputs[-1] = outputs[-1] / self.candidate_counts.clamp(min=1)[:, None, None]
        return outputs

    def forward(self, inputs: Inputs, among: Tensor | None = None) -> Tensor:
        """The sum over blocks: [task, example, output]."""
        nothing = self.zero.new_zeros(self.shape.tasks, grouped(inputs)[0].shape[1], self.shape.outputs)
        return sum(self.contributions(inputs, among), nothing)

    def grow(self, growing: Tensor, scale: Tensor, relevance: Tensor) -> None:
        """Give each growing task one candidate of every unit. Arguments here and below are [task].

        `scale` is the size of the residual. Masks start in proportion to `relevance`, [task, feature].
        """
        mask = nn.functional.normalize(relevance[growing, self.shape.masked] + 1e-12)
        if self.shape.unmasked:
            mask = nn.functional.normalize(
                nn.functional.pad(mask, (0, self.shape.unmasked), value=_UNMASKED_WEIGHT)
            )
        mask = mask * self.shape.mask_norm
        for kind in range(len(self.pool)):
            block = self._block(kind, int(self.depth))
            block.start(growing.nonzero()[:, 0], self._unit(kind))
            block.scale.copy_(scale)
            if self.shape.masks:
                block.parts()["mask"][growing] = mask.to(self.zero)

    def lock(self, winners: Tensor) -> None:
        """Keep only each task's winning unit."""
        for block in self.candidates:
            block.tasks = block.tasks[winners[block.tasks] == block.kind]

    def prune(self, threshold: float) -> None:
        """Cut the connections whose Frobenius norm is under the threshold."""
        for block in self:
            connections = block.parts()["connections"]
            connections *= connections.norm(dim=(2, 3), keepdim=True) >= threshold

    def reject(self, rejected: Tensor) -> None:
        for block in self.candidates:
            block.tasks = block.tasks[~rejected[block.tasks]]

    def settle(self) -> None:
        """Make the locked candidates that remain part of the network."""
        self.depth += bool(self.candidates)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Take the saved structure before torch fills it. Blocks that are there already keep their parameters."""
        blocks: list[Block] = []
        while (place := state_dict.get(f"{prefix}blocks.{len(blocks)}.place")) is not None:
            blocks.append(self._block(*place.tolist()))
        self.blocks = nn.ModuleList(blocks)
        super()._load_from_state_dict(state_dict, prefix, *args)

"""The examples that blocks learn from, with what the frozen blocks have already made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tsgraft.mal.likelihoods import Gaussian
from tsgraft.mal.network import Inputs, Network, grouped


@dataclass(frozen=True)
class Examples:
    """The network is trained so that `offset + network(inputs)` predicts `target`."""

    inputs: Inputs  # finite, and of about unit size
    offset: Tensor  # [task, example, output]
    target: Tensor  # [task, example, output], NaN where missing
    states: tuple[Tensor, ...] = ()  # the hidden states of the levels whose outputs are in `offset`

    def __len__(self) -> int:
        return self.target.shape[1]

    def __getitem__(self, which: slice | Tensor) -> "Examples":
        def pick(tensor: Tensor) -> Tensor:
            return tensor[:, which] if isinstance(which, slice) else tensor.index_select(1, which)

        inputs, states = tuple(map(pick, grouped(self.inputs))), tuple(map(pick, self.states))
        return Examples(inputs, pick(self.offset), pick(self.target), states)

    @staticmethod
    def cat(parts: Sequence["Examples"]) -> "Examples":
        columns = zip(*((*grouped(part.inputs), part.offset, part.target) for part in parts), strict=True)
        *inputs, offset, target = (torch.cat(column, 1) for column in columns)
        return Examples(tuple(inputs), offset, target)

    def chunks(self, size: int) -> Iterator["Examples"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def thinned(self, count: int) -> "Examples":
        """At most `count` examples, evenly spread but in step with no cycle."""
        if len(self) <= count:
            return self
        keys = torch.arange(len(self), dtype=torch.float64) * (5**0.5 - 1) / 2 % 1
        return self[keys.topk(count).indices.sort().values.to(self.target.device)]

    @property
    def observed(self) -> Tensor:
        return ~self.target.isnan()

    def deviance(self, likelihood: Gaussian, output: Tensor | float = 0.0) -> Tensor:
        """[task, example]: the loss with `output` added, summed over the observed outputs."""
        return (likelihood.deviance(self.offset + output, self.target.nan_to_num()) * self.observed).sum(2)

    def residual(self, likelihood: Gaussian) -> Tensor:
        return (self.target - likelihood.mean(self.offset)).nan_to_num()

    def of_tasks(self, tasks: Tensor) -> "Examples":
        """These tasks' offsets and targets. A block picks its own inputs and states."""
        return replace(self, offset=self.offset[tasks], target=self.target[tasks])

    @torch.no_grad()
    def after_level(self, network: Network) -> "Examples":
        """These examples once the next level has been computed and frozen."""
        parts = [network.level(len(self.states), p.inputs, p.states) for p in self.chunks(network.chunk)]
        state, output = (torch.cat(pieces, 1) for pieces in zip(*parts, strict=True))
        return replace(self, offset=self.offset + output, states=(*self.states, state))

    def after(self, network: Network) -> "Examples":
        """These examples once all settled levels have been computed and frozen."""
        examples = self
        while len(examples.states) < network.depth:
            examples = examples.after_level(network)
        return examples

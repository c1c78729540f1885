"""The output layer in closed form, in float64."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from tsgraft.core.distributed import agreed, map_sharded, share, total
from tsgraft.core.ridge import RidgePath
from tsgraft.mal.block import Block
from tsgraft.mal.examples import Examples
from tsgraft.mal.likelihoods import Gaussian
from tsgraft.mal.network import grouped

_PENALTIES = (1e-4, 1e-3, 1e-2, 0.1, 1.0)  # for each example


def with_bias(hidden: Tensor) -> Tensor:
    return torch.nn.functional.pad(hidden.double(), (0, 1), value=1.0)


def through(block: Block, examples: Examples, chunk: int) -> tuple[Tensor, Examples]:
    """A candidate's hidden state, and its tasks' examples with its output in their offset."""

    def compute(tasks: slice) -> Tensor:
        parts = (block(grouped(part.inputs), part.states, tasks) for part in examples.chunks(chunk))
        return torch.cat([torch.cat(part, 2) for part in parts], 1)

    both = map_sharded(compute, len(block.tasks)) if len(block.tasks) > 1 else compute(slice(None))
    hidden, output = both.tensor_split([block.shape.hidden], 2)
    own = examples.of_tasks(block.tasks)
    return hidden, replace(own, offset=own.offset + output)


def refit_output(block: Block, train: Examples, val: Examples, likelihood: Gaussian, chunk: int) -> None:
    """Correct a block's output layer by ridge regression; for Poisson, this is one Newton step."""
    hidden, train = through(block, train, chunk)
    mine = share(len(train))
    design, train = with_bias(hidden[:, mine]), train[mine]
    curvature = (likelihood.curvature(train.offset) * train.observed).mean(2, keepdim=True)
    mass = total(curvature.sum(1, keepdim=True)).clamp(min=1e-12)
    gram = total(design.mT @ (design * curvature)) / mass
    path = RidgePath(gram, total(design.mT @ train.residual(likelihood).double()) / mass)
    hidden, val = through(block, val, chunk)
    changes = torch.stack([path.weights(penalty) for penalty in _PENALTIES])
    losses = torch.stack([val.deviance(likelihood, with_bias(hidden) @ change).sum(1) for change in changes])
    best = agreed(changes[agreed(losses).argmin(0), torch.arange(len(hidden))])
    block.parts()["output"][block.tasks] += (best / block.scale[block.tasks, None, None]).to(hidden)


class JointRidge:
    """Ridge regression on all blocks' hidden states at once, each block with a penalty of its own.

    It is Gram-Schmidt, block by block, so a new block costs its own columns and not a fresh solve. A Cholesky
    factor of the states' products would cost half as much, but breaks down at the penalties that chaos needs.
    """

    def __init__(self) -> None:
        self.levels: list[
            tuple[Tensor, Tensor, RidgePath, float]
        ] = []  # what `joined_by` gave, and the penalty

    def solve(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """The weights [feature, output] of all levels' states, and what they leave of `target`."""
        weights, target = target[:0], target.clone()
        for novel, projection, path, penalty in self.levels:
            own = path.weights(
                penalty, _mean_products(novel, target) + projection.T @ self._penalised(weights)
            )
            weights = torch.cat([weights - projection @ own, own])
            target.addmm_(novel, own, alpha=-1)
        return weights, target

    def joined_by(self, hidden: Tensor, target: Tensor) -> tuple[Tensor, Tensor, RidgePath]:
        """What is new in a state, its regression on the earlier ones, and its ridge on what they left."""
        both, sizes = self.solve(torch.cat([hidden, target], 1)), [hidden.shape[1], target.shape[1]]
        (projection, weights), (novel, left) = (part.split(sizes, 1) for part in both)
        gram = _mean_products(novel, novel) + projection.T @ self._penalised(projection)
        cross = _mean_products(novel, left) + projection.T @ self._penalised(weights)
        return novel, projection, RidgePath(gram, cross)

    def _penalised(self, weights: Tensor) -> Tensor:
        penalties = [penalty for novel, *_, penalty in self.levels for _ in range(novel.shape[1])]
        return weights * weights.new_tensor(penalties[: len(weights)])[:, None]


def explained(states: Sequence[Tensor], weights: Tensor) -> Tensor | int:
    """The product of the joined states, each [1, example, hidden], with `weights`."""
    parts = weights.split([state.shape[2] for state in states])
    return sum(state[0] @ part for state, part in zip(states, parts, strict=True))


def _mean_products(first: Tensor, second: Tensor) -> Tensor:
    mine = share(len(first))
    return total(first[mine].T @ second[mine]) / len(first)

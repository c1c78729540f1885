"""The output layer in closed form, in float64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tsgraft.core.distributed import share, total, world_size
from tsgraft.core.ridge import RidgePath
from tsgraft.mal.block import Block
from tsgraft.mal.examples import Examples
from tsgraft.mal.likelihoods import Gaussian
from tsgraft.mal.network import grouped

_PENALTIES = (1e-4, 1e-3, 1e-2, 0.1, 1.0)  # for each example


def agreed(tensor: Tensor) -> Tensor:
    """A figure that every rank has computed, made equal to the last bit so that all decide alike."""
    return total(tensor) / world_size()


def with_bias(hidden: Tensor) -> Tensor:
    return torch.nn.functional.pad(hidden.double(), (0, 1), value=1.0)


def through(block: Block, examples: Examples, chunk: int) -> tuple[Tensor, Examples]:
    """A candidate's hidden state, and its tasks' examples with its output in their offset."""
    parts = [block(grouped(part.inputs), part.states) for part in examples.chunks(chunk)]
    hidden, output = (torch.cat(pieces, 1) for pieces in zip(*parts, strict=True))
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
    block.parts()["output"] += (best / block.scale[:, None, None]).to(hidden)


@dataclass(frozen=True)
class Joined:
    """The ridge problem of a new hidden state, with all that the earlier states can explain taken out."""

    path: RidgePath
    coupling: Tensor
    projection: Tensor  # [earlier feature, new feature]: the new state regressed on the earlier ones

    def explained(self, states: Sequence[Tensor]) -> Tensor | int:
        pieces = self.projection.split(self.projection.shape[1])
        return sum(state[0] @ piece for state, piece in zip(states, pieces, strict=False))

    def extension(self, penalty: float) -> tuple[Tensor, Tensor]:
        """The new columns of the Cholesky factor. QR finds them where rounding would defeat Cholesky."""
        root = (self.path.values + penalty).sqrt()[:, None] * self.path.vectors.mT
        return self.coupling, torch.linalg.qr(root, mode="r").R


class JointRidge:
    """Ridge regression on all blocks' hidden states at once, each block with a penalty of its own.

    It extends one Cholesky factor, so a new block costs its own columns and not a fresh solve.
    """

    def __init__(self) -> None:
        self.factor = torch.zeros(0, 0, dtype=torch.float64)  # upper triangular

    @classmethod
    def of(cls, states: Sequence[Tensor], penalties: Sequence[float]) -> "JointRidge":
        ridge = cls()
        for level, (state, penalty) in enumerate(zip(states, penalties, strict=True)):
            ridge.extend(*ridge.joined_by(state[0], states[:level], state[0, :, :0]).extension(penalty))
        return ridge

    def solve(self, states: Sequence[Tensor], target: Tensor) -> Tensor:
        cross = torch.cat([state[0].T @ target for state in states]) / len(target)
        return torch.cholesky_solve(cross, self.factor, upper=True)

    def joined_by(self, hidden: Tensor, states: Sequence[Tensor], residual: Tensor) -> Joined:
        """`residual` is what the ridge fit on `states`, each [1, example, hidden], has left."""
        mine, count, width = share(len(hidden)), len(hidden), hidden.shape[1]
        columns = [*(state[0] for state in states), hidden, residual]
        products = total(torch.cat([column[mine].T @ hidden[mine] for column in columns])) / count
        overlap, gram, cross = products.split([len(self.factor), width, residual.shape[1]])
        self.factor = self.factor.to(hidden)
        coupling = torch.linalg.solve_triangular(self.factor.T, overlap, upper=False)
        projection = torch.linalg.solve_triangular(self.factor, coupling, upper=True)
        return Joined(RidgePath(gram - coupling.T @ coupling, cross.T), coupling, projection)

    def extend(self, coupling: Tensor, corner: Tensor) -> None:
        below = torch.nn.functional.pad(self.factor, (0, 0, 0, len(corner)))
        self.factor = torch.cat([below, torch.cat([coupling, corner])], 1)

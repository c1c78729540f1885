"""The output layer in closed form, in float64."""

from dataclasses import replace

import torch
from torch import Tensor

from tsgraft.mal.block import Block
from tsgraft.mal.examples import Examples
from tsgraft.mal.likelihoods import Gaussian
from tsgraft.mal.network import grouped
from tsgraft.ridge import RidgePath
from tsgraft.training.distributed import share, total, world_size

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

"""Tools for reading a network: saliency, error by block count, and the information capacity of units."""

from copy import deepcopy
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from tsgraft.mal.examples import Examples
from tsgraft.mal.information import linear_capacity
from tsgraft.mal.likelihoods import LIKELIHOODS
from tsgraft.mal.network import Inputs, Network, grouped
from tsgraft.mal.units import Unit


def saliency(network: Network, inputs: Inputs, task: int) -> Tensor:
    """[level, lag, feature]: the mean size of each block's gradient in its input, the largest being 1.

    Lags are oldest first. What a block reads through its connections counts as its own.
    """
    groups = grouped(inputs)
    among = torch.arange(network.shape.tasks, device=groups[0].device) == task
    with torch.enable_grad():
        window = torch.cat([group[task % len(group)] for group in groups], -1)[None].requires_grad_()
        maps = [
            torch.autograd.grad(output.sum(), window, retain_graph=True)[0][0].abs().mean(0)
            if output.requires_grad
            else torch.zeros_like(window[0, 0])
            for output in network.contributions(window, among)
        ]
    sizes = torch.stack(maps) if maps else window.new_zeros(0, *window.shape[2:])
    return sizes / sizes.amax((1, 2), keepdim=True).clamp(min=1e-30)


def error_by_level(network: Network, examples: Examples, likelihood: str = "gaussian") -> Tensor:
    """[1 + level, task]: the root mean loss with no block, and as each level of blocks is added."""
    steps = [examples]
    for _ in range(int(network.depth)):
        steps.append(steps[-1].after_level(network))
        steps[-2] = replace(steps[-2], states=())
    losses = torch.stack([step.deviance(LIKELIHOODS[likelihood]).sum(1) for step in steps])
    return (losses / examples.observed.sum((1, 2))).sqrt()


def information_capacity(unit: Unit, lags: int, width: int) -> Tensor:
    """[lag], oldest first: I(hidden unit; that lag) by Lemma 1, for the unit linearised at zero.

    It is the mean over the hidden units. Divide by the parameter count for the capacity a parameter.
    """
    zero = next(unit.parameters()).new_zeros(1, lags, width)
    slopes = torch.func.jacrev(unit)(zero)[0, :, 0].detach()
    return linear_capacity(slopes.norm(dim=-1)).mean(0)


def block_capacities(network: Network, task: int) -> dict[str, Tensor]:
    """`information_capacity` of the trained unit in each of a task's blocks, by the block's name."""
    capacities: dict[str, Tensor] = {}
    for block in sorted((block for block in network if task in block.tasks), key=lambda block: block.level):
        unit, parts = deepcopy(block.unit), block.parts()
        for name, parameter in unit.named_parameters():
            parameter.copy_(parts[f"unit.{name}"][task])
        name = f"Block {len(capacities) + 1}, trained {network.unit_names[block.kind]}"
        capacities[name] = information_capacity(unit, network.shape.lags, network.shape.embedding)
    return capacities


def example_capacities(layers: int = 4) -> dict[str, Tensor]:
    """[lag], oldest first: Lemma 1 for the four linear units of the paper's Fig. 3, each with one hidden unit."""
    lags, random = 2**layers, torch.Generator().manual_seed(0)
    dense = torch.rand(lags, generator=random)
    weights = {
        "CNN, left 0.4, right 0.6": reduce(torch.kron, [torch.tensor([0.4, 0.6])] * layers),
        "RNN, recurrence 0.95": 0.95 ** torch.arange(lags).flip(0),
        "MLP, sparse weights": dense * (dense >= dense.quantile(0.75)),
        "MLP, random weights": dense,
    }
    return {name: linear_capacity(slopes) for name, slopes in weights.items()}


def normalised_error(errors: Tensor) -> Tensor:
    """[block count, task]: each task's errors as shares of the way from its least to its most (Fig. 6)."""
    least, most = errors.aminmax(dim=0)
    return (errors - least) / (most - least).clamp(min=1e-30)

"""Information measures for jointly Gaussian variables, in nats. Leading dimensions are independent."""

import torch
from torch import Tensor

_JITTER = 1e-6  # of a correlation matrix: keeps constant and duplicated columns finite
_SPREAD_HINT = 0.5  # a feature that moves the residual's size may move only its noise


def gaussian_information(covariance: Tensor, first: int, second: int) -> Tensor:
    """I(a; b | c), where the covariance holds `first` columns of a, `second` of b, and then any of c."""
    deviation = covariance.diagonal(dim1=-2, dim2=-1).double().sqrt().clamp(min=1e-30)
    correlation = covariance / deviation[..., None] / deviation[..., None, :]
    columns = torch.arange(covariance.shape[-1], device=covariance.device)
    correlation = correlation + _JITTER * (columns[:, None] == columns)
    a, b, c = columns.tensor_split([first, first + second])

    def entropy(*groups: Tensor) -> Tensor:
        chosen = torch.cat(groups)
        return torch.linalg.slogdet(correlation[..., chosen[:, None], chosen]).logabsdet / 2

    return entropy(a, c) + entropy(b, c) - entropy(a, b, c) - entropy(c)


def mutual_information(
    a: Tensor, b: Tensor, given: Tensor | None = None, observed: Tensor | None = None
) -> Tensor:
    """I(a; b | given) from samples [..., sample, dimension], less what chance alone would show.

    `observed` is [..., sample], and false for samples to leave out.
    """
    samples = torch.cat([a, b] if given is None else [a, b, given], -1).double()
    weight = torch.ones_like(samples[..., :1]) if observed is None else observed[..., None].double()
    count = weight.sum(-2, keepdim=True).clamp(min=1)
    centred = (samples - (samples * weight).sum(-2, keepdim=True) / count) * weight
    first, second = a.shape[-1], b.shape[-1]
    # Bartlett's degrees of freedom: for independent variables, twice their product with I is chi-squared.
    freedom = count[..., 0, 0] - 1 - (samples.shape[-1] - first - second) - (first + second + 1) / 2
    chance = first * second / (2 * freedom.clamp(min=1e-9))
    return (gaussian_information(centred.mT @ centred, first, second) - chance).clamp(min=0)


def relevance(inputs: Tensor, residual: Tensor) -> Tensor:
    """[task, feature]: the largest squared correlation, over the lags, that hints at a dependence.

    `inputs` is [task or 1, example, lag, feature] and `residual` is [task, example]. Beside the linear
    correlation, absolute values reveal an even effect and a part in a product, which have none.
    """

    def unit(values: Tensor) -> Tensor:
        return torch.nn.functional.normalize(values - values.mean(1, keepdim=True), dim=1)

    def shared(probes: Tensor, signal: Tensor) -> Tensor:
        return torch.einsum("tnlf,tn->tlf", probes, unit(signal)).square().amax(1)

    sizes = unit(inputs.abs())
    hints = (
        shared(unit(inputs), residual),
        shared(sizes, residual),
        shared(sizes, residual.abs()) * _SPREAD_HINT,
    )
    return torch.stack(hints).amax(0)


def synergy_gain(target: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """I(second; target | first) − I(second; target): what two sources tell only together."""
    return mutual_information(second, target, given=first) - mutual_information(second, target)


def linear_capacity(weights: Tensor, variances: Tensor | float = 1.0) -> Tensor:
    """Lemma 1: I(z; x_i) for each i, where z = Σ weights_i x_i and the x_i are independent."""
    shares = weights.double().square() * variances
    return -torch.log1p(-shares / shares.sum(-1, keepdim=True)) / 2

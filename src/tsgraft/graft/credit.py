"""Which channel helps which."""

from typing import Any

import torch
from torch import Tensor

from tsgraft.core.findings import Helper
from tsgraft.data.missing import errors
from tsgraft.graft.features import StepFeatures
from tsgraft.mal.examples import Examples
from tsgraft.mal.network import Network, grouped

_EXAMPLES = 4096
_LEAST_WEIGHT = 0.02


@torch.no_grad()
def helpers(
    network: Network, features: StepFeatures, val: Examples, summary: list[dict[str, Any]]
) -> dict[str, list[Helper]]:
    """For each target, the channels that its masks keep and that validation would miss, strongest first.

    A channel's weight is the share by which the target's squared error grows when it is withheld.
    """
    val, schema = val.thinned(_EXAMPLES), features.task.schema
    channels, lags = features.origins()

    def squared_error(withheld: Tensor) -> Tensor:
        total = val.target.new_zeros(len(withheld))
        for part in val.chunks(network.chunk):
            inputs = grouped(part.inputs)[0].masked_fill(withheld[:, None, None], 0)
            gaps = errors(part.offset + network(inputs), part.target)
            total += (
                gaps[..., gaps.shape[-1] // 2].square().sum(1)
            )  # of the median, where there are quantiles
        return total

    whole = squared_error(torch.zeros_like(channels, dtype=torch.bool))
    kept = {feature for grown in summary for feature in grown["features"] if channels[0, feature] >= 0}
    weights = {f: (squared_error(channels == channels[:, f, None]) / whole - 1).tolist() for f in kept}
    found = {}
    for target, grown in enumerate(summary):
        leads: dict[str, Helper] = {}
        for feature in grown["features"]:  # strongest first, so a channel gets its best lag
            if feature in weights and weights[feature][target] >= _LEAST_WEIGHT:
                name, lag = schema.channels[int(channels[target, feature])], int(lags[target, feature])
                leads.setdefault(name, {"channel": name, "lag": lag, "weight": weights[feature][target]})
        if leads:
            found[schema.targets[target]] = sorted(leads.values(), key=lambda lead: -lead["weight"])
    return found

"""What a MAL fit tells its reader: `findings["mal"]`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tsgraft.mal.network import Network

_DETAILED_TARGETS = 32


def describe(
    network: Network,
    summary: list[dict[str, Any]],
    targets: Sequence[str],
    features: Sequence[str],
    **extra: Any,
) -> dict[str, Any]:
    """The growth of every target's network, as JSON.

    features      the names that feature numbers refer to
    lags, units   the length of a block's window, and the names of the units in the pool
    totals        over all targets: targets, blocks, rejected, post_tuned, connections_kept,
                  connections_pruned, mask_zeros (the mean share; null without blocks), and blocks_by_unit
                  and wins_by_unit ({name: count}; wins count rejected blocks' too)
    targets       for the 32 targets that gained most, in the data's order: `name`, and the fields that
                  `History.summary` lists (validation_loss, features, blocks, rejected). `mal_reservoir`
                  grows one network for all targets, so it has one entry
    block_counts  {name: blocks} for every target
    likelihood    what validation_loss is the mean deviance of: "gaussian" (standardised MSE) or "poisson"
    start         `mal` only: the closed-form start's members, [{"harmonics", "logs", "weight"}, ...]
    wide          `mal` only: each wide block's name, its cross-validated gain, folds_won, and whether it was kept
    penalties     `mal_reservoir` only: each block's ridge penalty
    """
    left = [task["validation_loss"][-1] / (task["validation_loss"][0] or 1) for task in summary]
    detailed = sorted(sorted(range(len(summary)), key=left.__getitem__)[:_DETAILED_TARGETS])
    return {
        "features": list(features),
        "lags": network.shape.lags,
        "units": network.unit_names,
        "totals": totals_of(network, summary),
        "targets": [{"name": targets[task]} | summary[task] for task in detailed],
        "block_counts": {name: len(task["blocks"]) for name, task in zip(targets, summary, strict=True)},
        **extra,
    }


def totals_of(network: Network, summary: list[dict[str, Any]]) -> dict[str, Any]:
    blocks = [block for task in summary for block in task["blocks"]]
    rejected = [block for task in summary for block in task["rejected"]]
    pruned = [link["pruned"] for block in blocks for link in block["connections"]]
    units, names = Counter(block["unit"] for block in blocks), network.unit_names
    return {
        "targets": len(summary),
        "blocks": len(blocks),
        "rejected": len(rejected),
        "post_tuned": sum(len(block["post_tuned"]) for block in blocks),
        "connections_kept": pruned.count(False),
        "connections_pruned": pruned.count(True),
        "mask_zeros": sum(block["mask_zeros"] for block in blocks) / len(blocks) if blocks else None,
        "blocks_by_unit": {name: units[name] for name in names},
        "wins_by_unit": {name: sum(block["wins"][name] for block in blocks + rejected) for name in names},
    }

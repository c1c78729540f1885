"""What happened while a network grew, as plain values."""

from typing import Any

from torch import Tensor

from tsgraft.mal.analysis import saliency
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import totals_of
from tsgraft.mal.network import Network

SALIENT_TASKS = 8  # saliency is recorded for this many tasks: the first ones that grow
_SALIENT_CELLS = 40
_SALIENT_EXAMPLES = 64
_LISTED_FEATURES = 64


def _rounded(value: Tensor | float) -> float:
    return float(f"{float(value):.5g}")


def _largest(values: Tensor, count: int, floor: float) -> list[tuple[int, float]]:
    top = values.flatten().topk(min(count, values.numel()))
    pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
    return [(index, _rounded(value)) for index, value in pairs if value > floor]


class History:
    """Every block that each task has tried."""

    def __init__(self, network: Network, first_loss: Tensor, attempts: list[list[dict[str, Any]]]) -> None:
        """`attempts` is empty, or holds those of earlier fits. It is added to."""
        self.network, self.first_loss, self.attempts = network, first_loss, attempts
        attempts += [[] for _ in range(network.shape.tasks - len(attempts))]

    def _kept(self, task: int) -> list[dict[str, Any]]:
        return [attempt for attempt in self.attempts[task] if attempt["kept"]]

    def note_verdict(self, kept: Tensor, wins: Tensor, evidence: dict[str, Tensor]) -> None:
        names = self.network.unit_names
        for block in self.network.candidates:
            for task in block.tasks.tolist():
                attempt = {"kept": bool(kept[task]), "level": block.level, "unit": names[block.kind]}
                attempt["wins"] = dict(zip(names, wins[:, task].tolist(), strict=True))
                self.attempts[task].append(attempt | {k: _rounded(v[task]) for k, v in evidence.items()})

    def note_tuning(self, shared: Tensor, related: Tensor) -> None:
        for task in range(len(self.attempts)):
            *earlier, newest = self._kept(task) or [{"level": None}]
            if newest["level"] == len(shared):
                levels = [block["level"] for block in earlier]
                newest["shared_information"] = [_rounded(shared[level, task]) for level in levels]
                newest["post_tuned"] = [n for n, level in enumerate(levels, 1) if related[level, task]]

    def note_outcome(self, loss: Tensor, val: Examples) -> None:
        """Close an iteration, for the tasks that it gave a block."""
        grown = [(task, blocks) for task in range(len(self.attempts)) if (blocks := self._kept(task))]
        shape = self.network.shape
        for rank, (task, blocks) in enumerate(grown):
            if "validation_loss" in blocks[-1]:
                continue
            blocks[-1]["validation_loss"] = _rounded(loss[task])
            if rank >= SALIENT_TASKS:
                continue
            maps = saliency(self.network, val.thinned(_SALIENT_EXAMPLES).inputs, task)
            for block in blocks:
                cells = _largest(maps[block["level"]], _SALIENT_CELLS, floor=0.1)
                block.setdefault("saliency", []).append(
                    [[shape.lags - i // shape.features, i % shape.features, value] for i, value in cells]
                )

    def figures(self, loss: Tensor) -> dict[str, float]:
        """Where growth stands: means over the tasks, and the winners and wins of the latest contest."""
        totals = totals_of(self.network, self.summary(loss))
        figures = {"val_loss": float(loss.mean()), "blocks": totals["blocks"] / totals["targets"]}
        figures |= {
            name: totals[name] or 0 for name in ("mask_zeros", "connections_kept", "connections_pruned")
        }
        number = max(map(len, self.attempts))
        latest = [attempts[-1] for attempts in self.attempts if len(attempts) == number]
        for unit in self.network.unit_names:
            figures[f"winners/{unit}"] = sum(attempt["unit"] == unit for attempt in latest)
            figures[f"wins/{unit}"] = sum(attempt["wins"][unit] for attempt in latest)
        return figures | {"block": number}

    def summary(self, last_loss: Tensor) -> list[dict[str, Any]]:
        """One JSON object a task. Blocks are numbered from 1, features from 0, and lag 1 is the latest.

        validation_loss   the mean deviance with 0, 1, 2... blocks
        features          the features that any of its masks keeps, strongest first (at most 64)
        rejected          for each rejected block: unit, wins, gain, t, folds_won and information
        blocks            for each kept block, in order:
            unit, wins          the locked unit's name, and {name: batches won}
            gain, folds_won     the shares of the validation loss removed, and of the folds improved
            t                   the gain in standard errors
            information         nats about the target, given the forecast before it
            mask                [[feature, value], ...], largest first (at most 64)
            mask_zeros          the share of the mask's entries that are exactly zero
            connections         [{"source": block, "norm": Frobenius norm, "pruned": bool}, ...]
            shared_information  nats a hidden dimension shared with each earlier block
            post_tuned          the earlier blocks that were tuned with it
            saliency            one [[lag, feature, value above 0.1], ...] for each iteration since it was
                                grown (at most 40 cells); empty except for the first 8 tasks that grew
        """
        parts = {
            (task, block.level): block.parts() for block in self.network for task in block.tasks.tolist()
        }
        summary = []
        for task, attempts in enumerate(self.attempts):
            kept = self._kept(task)
            blocks, masks = [], self.network.zero.new_zeros(self.network.shape.features)
            for number, attempt in enumerate(kept):
                part = parts[task, attempt["level"]]
                mask, norms = part["mask"][task], part["connections"][task].norm(dim=(1, 2)).tolist()
                sources = [norms[source["level"]] for source in kept[:number] if norms]
                masks = masks.maximum(mask)
                blocks.append(
                    {"shared_information": [], "post_tuned": [], "saliency": []}
                    | _public(attempt)
                    | {
                        "mask": [list(pair) for pair in _largest(mask, _LISTED_FEATURES, floor=0)],
                        "mask_zeros": _rounded((mask == 0).float().mean()),
                        "connections": [
                            {"source": source, "norm": _rounded(norm), "pruned": norm == 0}
                            for source, norm in enumerate(sources, 1)
                        ],
                    }
                )
            losses = [block.get("validation_loss", _rounded(last_loss[task])) for block in kept]
            summary.append(
                {
                    "validation_loss": [_rounded(self.first_loss[task]), *losses],
                    "features": [feature for feature, _ in _largest(masks, _LISTED_FEATURES, floor=0)],
                    "blocks": blocks,
                    "rejected": [_public(attempt) for attempt in attempts if not attempt["kept"]],
                }
            )
        return summary


def _public(attempt: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attempt.items() if key not in ("kept", "level", "validation_loss")}

"""Finished runs, averaged over seeds and ranked by a validation score. Only like is ranked against like."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tsgraft.core.errors import require, unknown

OBJECTIVES = ("val/mse", "val/mae", "val/pinball", "val/crps", "val/ece", "val/rmse_raw", "val/mae_raw")
_SHOWN = ("test/mse", "test/mae", "test/pinball", "test/coverage_80", "time/fit_cpu_s")


@dataclass(frozen=True)
class Run:
    path: Path
    seed: int
    options: dict[str, str]  # all that decides the result, except the seed
    typed: list[str]  # the keys that were overridden
    problem: Hashable  # equal where runs are scored on the same values and windows
    objective: str
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class Board:
    title: str
    keys: list[str]  # the options in which its entries differ
    by: str
    entries: list[list[Run]]  # best first, each with one run a seed

    def records(self) -> list[dict[str, Any]]:
        records = []
        for rank, runs in enumerate(self.entries, 1):
            record: dict[str, Any] = {"board": self.title, "rank": rank}
            record |= {key: runs[0].options.get(key, "") for key in self.keys} | {"seeds": len(runs)}
            for name in (self.by, *_SHOWN):
                record[name], record[f"{name}_se"] = mean_and_error([run.metrics.get(name) for run in runs])
            records.append(record | {"runs": " ".join(str(run.path) for run in runs)})
        return records

    def cells(self) -> list[list[str]]:
        """The header and the rows, as text."""
        plain, scores = ["rank", *self.keys, "seeds"], [self.by, *_SHOWN]
        rows = [
            [
                *(_shortened(record[key]) for key in plain),
                *(with_error(record[name], record[f"{name}_se"]) for name in scores),
                " ".join(run.path.name for run in runs),
            ]
            for record, runs in zip(self.records(), self.entries, strict=True)
        ]
        return [[*plain, *scores, "runs"], *rows]


def require_objective(key: str, name: Any) -> None:
    require(name in OBJECTIVES, unknown(f"{key}={name} is not a validation score", str(name), OBJECTIVES))


def leaderboards(runs: Sequence[Run], by: str | None = None) -> list[Board]:
    """One board for each data set, horizon and split."""
    objectives = {run.objective for run in runs}
    by = by or (objectives.pop() if len(objectives) == 1 else OBJECTIVES[0])
    require_objective("by", by)
    groups = _grouped(runs, lambda run: run.problem)
    apart = [key for key in _differing(runs) if key.startswith(("data.", "stride"))]
    titles = [_title(group, apart) for group in groups]
    boards = []
    for number, (title, group) in enumerate(zip(titles, groups, strict=True)):
        entries = entries_of(group, by)
        if titles.count(title) > 1:
            title += f", version {titles[: number + 1].count(title)} of the data"
        boards.append(Board(title, list(dict.fromkeys(["model", *_differing(group)])), by, entries))
    return boards


def entries_of(runs: Sequence[Run], by: str) -> list[list[Run]]:
    """Runs that differ only in their seed, best first."""
    alike = _grouped(runs, lambda run: tuple(sorted(run.options.items())))
    # A repeated seed is no new evidence, and would shrink the standard error.
    entries = [list({run.seed: run for run in entry}.values()) for entry in alike]
    return sorted(entries, key=lambda entry: _order(entry, by))


def score_of_best(runs: Sequence[Run], score: str, by: str) -> tuple[float | None, float | None]:
    """The mean over seeds and its error. Of several settings, those of the one which `by` ranks first."""
    return mean_and_error([run.metrics.get(score) for run in entries_of(runs, by)[0]] if runs else [None])


def mean_and_error(values: Sequence[float | None]) -> tuple[float | None, float | None]:
    """A seed without a score leaves no mean, and one seed no error."""
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return None, None
    error = statistics.stdev(known) / math.sqrt(len(known)) if len(known) > 1 else None
    return statistics.fmean(known), error


def _order(entry: list[Run], by: str) -> float:
    mean, _ = mean_and_error([run.metrics.get(by) for run in entry])
    return math.inf if mean is None else mean


def _grouped(runs: Sequence[Run], key: Callable[[Run], Hashable]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _differing(runs: Sequence[Run]) -> list[str]:
    """The keys that tell runs apart. What merely follows from a choice, such as of the model, is left out."""

    def varies(key: str, among: Sequence[Run]) -> bool:
        return len({run.options.get(key) for run in among}) > 1

    def tells_apart(key: str) -> bool:
        group = key.partition(".")[0]
        if group == key or any(key in run.typed for run in runs):
            return varies(key, runs)
        return any(varies(key, same) for same in _grouped(runs, lambda run: run.options.get(group)))

    return [key for key in dict.fromkeys(key for run in runs for key in run.options) if tells_apart(key)]


def _title(runs: list[Run], apart: list[str]) -> str:
    options = runs[0].options
    source = Path(options["data.path"]).name if "data.path" in options else options.get("data", "data")
    shared = [
        key for key in apart if key in options and key not in ("data.horizon", "data.path", *_differing(runs))
    ]
    return ", ".join(
        [source, f"horizon {options.get('data.horizon')}", *(f"{key}={options[key]}" for key in shared)]
    )


def _shortened(value: Any) -> str:
    """A searched value has 17 digits. The CSV keeps them."""
    try:
        return f"{float(value):.4g}" if "." in str(value) else str(value)
    except ValueError:
        return str(value)


def with_error(mean: float | None, error: float | None) -> str:
    return "" if mean is None else f"{mean:.4g}" + ("" if error is None else f" ± {error:.2g}")

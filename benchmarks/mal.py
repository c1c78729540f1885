"""MAL against its paper's Tables II and III, what it costs, and what each of its parts is worth.

Run `python -m benchmarks.mal [PART ...]`, with parts from `PARTS`; by default all. It updates
benchmarks/results/mal.json. `table2` and `table3` run their recipes in outputs/mal, where finished runs are not
repeated. `table2=FOLDER` reads the runs of a folder instead.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
import torch

import tsgraft
from benchmarks.accuracy import MAL_DATA
from benchmarks.common import TSGRAFT, cost_of, processor, save, saved, table, train
from tsgraft.commands.compare import run_of
from tsgraft.launch.folder import RunFolder
from tsgraft.tracking.paper_tables import PAPER_TABLES

SEEDS = (0, 1, 2)
GROWING = ("mal_paper", "mal", "mal_reservoir")
DRIVERS = ("x3", "x7", "x20")
ABLATIONS = {
    "all parts": (),
    "no masks": ("model.masks=false",),
    "one fixed unit (RNN)": ("model.units=[{_target_: tsgraft.mal.units.RNN}]",),
    "no connections": ("model.connections=false",),
    "no post-tuning": ("model.growth.tune_steps=0",),
    "no wide blocks": ("model.wide=0",),
    "one block": ("model.growth.max_blocks=1",),
    "no blocks (the start alone)": ("model.growth.max_blocks=0",),
}


def driven_frame(rows: int = 4000, seed: int = 0) -> pd.DataFrame:
    """A target `y` that 3 of 50 channels drive, two of them nonlinearly. Its noise has deviation 0.3."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows + 3, 50))).add_prefix("x")
    first, second, third = (frame[name].shift(lag) for lag, name in enumerate(DRIVERS, 1))
    y = first + second.abs() - np.sin(2 * third) + 0.3 * random.normal(size=rows + 3)
    return frame.assign(y=y).dropna().reset_index(drop=True)


def fit_driven(*overrides: str) -> Any:
    frame = driven_frame()
    return tsgraft.fit(
        frame, *overrides, targets=["y"], past_covariates=list(frame.columns[:-1]), horizon=1, context=32
    )


@cache
def measured(data: str, model: str, seed: int, *overrides: str) -> dict[str, Any]:
    started = time.process_time()
    common = f"model={model}", f"seed={seed}", *overrides
    fitted = fit_driven(*common) if data == "drivers" else tsgraft.fit(None, f"data={data}", *common)
    cpu, scores = time.process_time() - started, fitted.score()
    result = {"rmse": scores["test/rmse_raw"], "mae": scores["test/mae_raw"], "cpu": cpu}
    findings = fitted.model.findings.get("mal")
    print(data, *common, result, findings and findings["totals"], flush=True)
    return result | {"findings": findings}


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def over_seeds(title: str, folders: list[RunFolder]) -> dict[str, Any]:
    rows = []
    for model in GROWING:
        for data in MAL_DATA:
            runs = [f for f in folders if (f.job.choices["model"], f.job.choices["data"]) == (model, data)]
            if not runs:
                continue
            rmse = [run.metrics["test/rmse_raw"] for run in runs]
            start = "test/start/rmse_raw" if model == "mal" else "test/persistence/rmse_raw"
            before = mean(run.metrics[start] for run in runs)
            grown = [
                json.loads((run.path / "model/model.json").read_text())["findings"]["mal"] for run in runs
            ]
            own = mean(found["totals"]["blocks"] / found["totals"]["targets"] for found in grown)
            wide = mean(sum(block["kept"] for block in found.get("wide", ())) for found in grown)
            scores = map(rounded, (mean(rmse), min(rmse), max(rmse), before))
            rest = f"{1 - mean(rmse) / before:.1%}", round(own, 1), round(wide, 1)
            cpu = round(mean(run.metrics["time/fit_cpu_s"] for run in runs), 1)
            rows.append([f"`{model}`", data, len(runs), *scores, *rest, cpu])
    columns = ["model", "data", "seeds", "RMSE", "best seed", "worst seed", "without blocks"]
    return table(title, [*columns, "blocks' gain", "blocks a network", "wide blocks", "fit, CPU s"], rows)


def paper_tables(recipe: str, models: str, folder: str = "") -> list[dict[str, Any]]:
    """The whole recipe with one seed, and MAL's own `models` with three."""
    place = Path(folder or f"outputs/mal/{recipe}")
    for more in () if folder else ((), (f"model={models}", "seed=1,2")):
        cost_of(*TSGRAFT, "train", f"experiment={recipe}", *more, f"hydra.sweep.dir={place}")
    folders, paper = [run for run in RunFolder.all_under(place) if run.finished], PAPER_TABLES[recipe]
    header, *rows = paper.cells([run_of(run) for run in folders])
    return [
        table(paper.title, header, rows),
        over_seeds("MAL's test RMSE by seed, and its blocks' share", folders),
    ]


def costs() -> dict[str, Any]:
    rows = []
    for model, data, locations in (
        ("mal_paper", "google_flu", 29),
        ("mal", "google_flu", 29),
        ("mal", "us_climate", 129),
    ):
        cost = train(f"model={model} data={data} data.all_locations=true").cost
        rows.append(
            [f"`{model}`", data, locations, cost.cpu_s, round(cost.cpu_s / locations, 2), cost.peak_mb]
        )
    columns = ["model", "data", "locations", "CPU s", "CPU s a location", "peak MB"]
    return table("The whole `tsgraft train` command", columns, rows)


def masks() -> dict[str, Any]:
    rows = []
    for seed in SEEDS:
        run = measured("drivers", "mal", seed)
        findings, totals = run["findings"], run["findings"]["totals"]
        kept = {findings["features"][i].removeprefix("Δ ") for i in findings["targets"][0]["features"]}
        others = {name for name in kept if name.startswith("x")} - {*DRIVERS}
        counts = [totals[name] for name in ("blocks", "connections_kept", "connections_pruned")]
        rows.append([seed, len(kept & {*DRIVERS}), 47 - len(others), *counts, rounded(run["rmse"])])
    columns = ["seed", "drivers kept, of 3", "others zero in every block, of 47", "blocks"]
    columns += ["connections kept", "connections pruned", "RMSE (noise: 0.3)"]
    return table("Three drivers among 50 generated channels", columns, rows)


def ablation() -> dict[str, Any]:
    seeds = {"drivers": SEEDS, "google_flu": SEEDS[:1]}
    rows = [
        [name, *(rounded(mean(measured(d, "mal", s, *changes)["rmse"] for s in seeds[d])) for d in seeds)]
        for name, changes in ABLATIONS.items()
    ]
    columns = ["variant", "generated drivers, 3 seeds", "google_flu, seed 0"]
    return table("Ablation: test RMSE", columns, rows)


PARTS: dict[str, Callable[..., list[dict[str, Any]]]] = {
    "table2": partial(paper_tables, "mal_table2", "mal_paper,mal"),
    "table3": partial(paper_tables, "mal_table3", "mal_reservoir"),
    # Before any fit in this process: a child's peak memory starts from its parent's.
    "costs": lambda: [costs()],
    "masks": lambda: [masks()],
    "ablation": lambda: [ablation()],
}


def main() -> None:
    torch.set_num_threads(1)
    for argument in sys.argv[1:] or PARTS:
        part, *folder = argument.split("=", 1)
        measurement = {"hardware": processor(), "tables": PARTS[part](*folder)}
        save("mal", saved("mal") | {part: measurement})


if __name__ == "__main__":
    main()

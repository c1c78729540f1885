"""MAL against its paper's Tables II and III, what it costs, and what each of its parts is worth.

Run `python -m benchmarks.mal`. It writes benchmarks/results/mal.json.
"""

import tempfile
import time
from functools import cache
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
import torch

import tsgraft
from benchmarks.common import TSGRAFT, cost_of, save_tables, table

SEEDS = (0, 1, 2)
TABLE_II = {"sh_traffic": (1.112, 0.84), "google_flu": (40.910, 29), "us_climate": (3.498, 3.25)}
TABLE_III = {"lorenz": (0.964, 1e-4), "double_pendulum": (0.290, 0.030), "triple_pendulum": (0.495, 0.16)}
DRIVERS = ("x3", "x7", "x20")
ABLATIONS = {
    "all parts": (),
    "no masks": ("model.masks=false",),
    "one fixed unit (RNN)": ("model.units=[{_target_: tsgraft.mal.units.RNN}]",),
    "no connections": ("model.connections=false",),
    "no post-tuning": ("model.growth.tune_steps=0",),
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


def paper_table(title: str, model: str, goals: dict[str, tuple[float, float]]) -> dict[str, Any]:
    rows = []
    for data, (paper, target) in goals.items():
        runs = [measured(data, model, seed) for seed in SEEDS]
        rmse = [run["rmse"] for run in runs]
        totals = [run["findings"]["totals"] for run in runs]
        figures = [mean(rmse), min(rmse), max(rmse), mean(run["mae"] for run in runs)]
        figures += [mean(total["blocks"] / total["targets"] for total in totals)]
        cpu = round(mean(run["cpu"] for run in runs), 1)
        rows.append([data, paper, target, *map(rounded, figures), cpu])
    columns = ["data", "paper's RMSE", "target", "RMSE", "best seed", "worst seed", "MAE"]
    return table(title, [*columns, "blocks a network", "fit, CPU s"], rows)


def whole_command(*overrides: str) -> list[float]:
    """CPU seconds and peak megabytes of `tsgraft train`, from start-up to the report."""
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of(*TSGRAFT, "train", "model=mal", *overrides, f"hydra.run.dir={folder}/run")
    return [cost.cpu_s, cost.peak_mb]


def costs() -> dict[str, Any]:
    rows = []
    for data, locations, everywhere in (
        ("google_flu", 6, False),
        ("google_flu", 29, True),
        ("us_climate", 129, True),
    ):
        cpu, memory = whole_command(f"data={data}", f"data.all_locations={everywhere}")
        rows.append([data, locations, cpu, round(cpu / locations, 2), memory])
        print(rows[-1], flush=True)
    columns = ["data", "locations", "CPU s", "CPU s a location", "peak MB"]
    return table("The whole `tsgraft train model=mal` command", columns, rows)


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


def main() -> None:
    torch.set_num_threads(1)
    cost = costs()  # first: a child's peak memory starts from its parent's
    tables = [
        paper_table("Table II: `model=mal`, test scores over 3 seeds", "mal", TABLE_II),
        paper_table("Table III: `model=mal_reservoir`, test scores over 3 seeds", "mal_reservoir", TABLE_III),
        cost,
        masks(),
        ablation(),
    ]
    save_tables("mal", tables)


if __name__ == "__main__":
    main()

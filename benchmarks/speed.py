"""tsgraft beside its peers, through each interface, and as the data grows.

Run `python -m benchmarks.speed [PART ...]`, on an idle machine. Every job is a new process on one thread, with
the disk cache off. PEER_PYTHON names the interpreter that has the `peers` dependency group.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import accuracy
from benchmarks.common import TSGRAFT, Cost, cost_of, processor, save, saved, table

COSTS = ["wall s", "CPU s", "peak MB"]


def costs(cost: Cost) -> list[float]:
    return [cost.wall_s, cost.cpu_s, cost.peak_mb]


def train(overrides: str, keep_scores: bool = False) -> tuple[Cost, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        cost = cost_of(*TSGRAFT, "train", *overrides.split(), f"hydra.run.dir={run}")
        metrics, details, model = (
            json.loads((run / name).read_text())
            for name in ("metrics.json", "scores.json", "model/model.json")
        )
    if keep_scores:
        accuracy.record(overrides, metrics, details, model["findings"])
    print(overrides, costs(cost), metrics["test/mse"], flush=True)
    return cost, metrics


def measured(module: str, *arguments: str, python: str = sys.executable) -> tuple[Cost, Any]:
    cost = cost_of(python, "-m", f"benchmarks.{module}", *arguments)
    result = json.loads([line for line in cost.output.splitlines() if line.startswith(("{", "["))][-1])
    print(arguments, costs(cost), result, flush=True)
    return cost, result


def jobs() -> dict[str, Any]:
    rows = []
    for name, how in {"NHITS": "defaults", "DLinear": "500 steps at rate 0.001"}.items():
        cost, result = measured("peers", name, python=os.environ.get("PEER_PYTHON", sys.executable))
        rows.append([f"neuralforecast {name}, {how}", *costs(cost), result["mse"], ""])
    for label, overrides, target in (
        ("graft", "seed=0", 2),
        ("experiment=fast", "experiment=fast", 8),
        ("model=ridge", "model=ridge", ""),
    ):
        cost, metrics = train(f"setting=etth1_96 {overrides}", keep_scores=True)
        rows.append([f"tsgraft {label}", *costs(cost), metrics["test/mse"], target])
    rows = [[*row[:-1], rows[0][2] / row[2], row[-1]] for row in rows]
    columns = ["job", *COSTS, "test MSE", "times as fast as NHITS", "target"]
    return table("The whole job on ETTh1-96: start-up, fit, and all 2,785 test windows", columns, rows)


def adapter() -> dict[str, Any]:
    plain = measured("peers", "plain_recipe")[1]
    cost, metrics = train("setting=etth1_96 model=linear_vae", keep_scores=True)
    whole, fit = plain["fit_cpu_s"] + plain["test_cpu_s"], metrics["time/fit_cpu_s"]
    rows = [
        ["fit", plain["fit_cpu_s"], fit, plain["fit_cpu_s"] / fit, 20, ""],
        ["whole job, with a 25-sample test", whole, cost.cpu_s, whole / cost.cpu_s, 10, cost.peak_mb],
    ]
    columns = [
        "work",
        "authors' recipe, CPU s (scaled up from a slice)",
        "ours, CPU s",
        "ratio",
        "target",
        "our peak MB",
    ]
    return table("`linear_vae` on TTM, ETTh1-96", columns, rows)


def start_up() -> dict[str, Any]:
    commands = {"--help": (0, 0.5), "train data.horizn=3": (2, 1.5)}
    rows = [
        [
            f"`tsgraft {text}`",
            min(cost_of(*TSGRAFT, *text.split(), status=status).cpu_s for _ in range(3)),
            target,
        ]
        for text, (status, target) in commands.items()
    ]
    return table("Help and refusals", ["command", "CPU s", "target"], rows)


def interfaces() -> dict[str, Any]:
    columns = [
        "overrides",
        "data",
        "Python: fit, CPU s",
        "backtest, CPU s",
        "one forecast, ms",
        "command: forecast, CPU s",
    ]
    with tempfile.TemporaryDirectory() as folder:
        rows = measured("interfaces", folder)[1]
        for index, row in enumerate(rows):
            place = Path(folder, str(index))
            command = "forecast", f"run={place}", f"data.path={place / 'data.csv'}"
            row.append(cost_of(*TSGRAFT, *command).cpu_s if "ETTh1" in row[1] else "")
    return table("Each family on generated data, and one forecast on ETTh1", columns, rows)


def scaling() -> dict[str, Any]:
    # The horizon is short so that the million-row job ends in minutes; each pair differs in one size only.
    sizes = {
        "17,420 rows × 7": "data.rows=17420 data.channels=7",
        "174,200 rows × 7": "data.rows=174200 data.channels=7",
        "1,000,000 rows × 1": "data.rows=1000000 data.channels=1",
        "86 channels × 700 rows": "data.rows=700 data.channels=86",
        "321 channels × 700 rows": "data.rows=700 data.channels=321",
        "862 channels × 700 rows": "data.rows=700 data.channels=862",
        "5,000 ids × 150 rows": "data.rows=150 data.channels=1 data.ids=5000 data.context=64",
    }
    rows = []
    for label, size in sizes.items():
        cost, metrics = train(f"experiment=fast {size}")
        rows.append(
            [
                label,
                int(metrics["test/windows"]),
                *costs(cost),
                metrics["test/mse"],
                metrics["test/persistence/mse"],
            ]
        )
    columns = ["generated data", "test windows", *COSTS, "test MSE", "persistence"]
    return table("`tsgraft train experiment=fast` as the data grows, horizon 24", columns, rows)


PARTS = {part.__name__: part for part in (jobs, adapter, start_up, interfaces, scaling)}


def main() -> None:
    for name in sys.argv[1:] or PARTS:
        result = PARTS[name]()
        parts = saved("speed").get("parts", {}) | {name: result}
        ordered = {key: parts[key] for key in PARTS if key in parts}
        save(
            "speed",
            {
                "command": "python -m benchmarks.speed",
                "hardware": f"{processor()}, one thread",
                "parts": ordered,
            },
        )


if __name__ == "__main__":
    main()

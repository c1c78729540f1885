"""Whole jobs beside their peers: `python -m benchmarks.speed [PART ...]`.

Every job is a new process on one thread. PEER_PYTHON names the interpreter that has the `peers` dependency group.
"""

import json
import os
import sys
from typing import Any

from benchmarks.common import TSGRAFT, Cost, cost_of, processor, save, saved, table, train

COSTS = ["wall s", "CPU s", "peak MB"]


def costs(cost: Cost) -> list[float]:
    return [cost.wall_s, cost.cpu_s, cost.peak_mb]


def measured(module: str, *arguments: str, python: str = sys.executable) -> tuple[Cost, Any]:
    cost = cost_of(python, "-m", f"benchmarks.{module}", *arguments)
    result = json.loads([line for line in cost.output.splitlines() if line.startswith(("{", "["))][-1])
    print(arguments, costs(cost), result, flush=True)
    return cost, result


def jobs() -> dict[str, Any]:
    rows = []
    for name, how in {"NHITS": "defaults", "DLinear": "500 steps at rate 0.001"}.items():
        cost, result = measured("peers", name, python=os.environ.get("PEER_PYTHON", sys.executable))
        rows.append([f"neuralforecast {name}, {how}", *costs(cost), result["mse"]])
    for overrides in ("model=graft", "experiment=fast", "model=ridge"):
        _, run, _ = sorted(
            (train(f"setting=etth1_96 {overrides}") for _ in range(3)), key=lambda r: r.cost.cpu_s
        )
        rows.append([f"tsgraft `{overrides}`", *costs(run.cost), run.metrics["test/mse"]])
    rows = [[*row, rows[0][2] / row[2]] for row in rows]
    columns = ["job", *COSTS, "test MSE", "times as fast as NHITS"]
    return table("The whole job on ETTh1-96: start-up, fit, and all 2,785 test windows", columns, rows)


def adapter() -> dict[str, Any]:
    plain = measured("peers", "plain_recipe")[1]
    run = train("setting=etth1_96 model=linear_vae")
    whole, fit = plain["fit_cpu_s"] + plain["test_cpu_s"], run.metrics["time/fit_cpu_s"]
    rows = [
        ["fit", plain["fit_cpu_s"], fit, plain["fit_cpu_s"] / fit],
        ["whole job, with the test", whole, run.cost.cpu_s, whole / run.cost.cpu_s],
    ]
    columns = ["work", "authors' recipe, CPU s (scaled up from a slice)", "ours", "ratio"]
    return table("`linear_vae` on TTM, ETTh1-96", columns, rows)


def start_up() -> dict[str, Any]:
    commands = {"the help": ("--help", 0), "a mistyped option": ("train data.horizn=3", 2)}
    rows = [
        [label, min(cost_of(*TSGRAFT, *text.split(), status=status).cpu_s for _ in range(3))]
        for label, (text, status) in commands.items()
    ]
    rows.append(["`make demo`, after its set-up", train("").cost.cpu_s])
    return table("First steps", ["command", "CPU s"], rows)


PARTS = {part.__name__: part for part in (jobs, adapter, start_up)}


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

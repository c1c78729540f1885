"""Times a sweep of six grafts against the same six as cold runs, each in a new process with an empty cache.

    python -m benchmarks.sweep

The jobs differ only in the blocks that follow the backbones. The adapter is off: it comes before a backbone,
so its passes cannot be shared.
"""

import json
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.common import TSGRAFT, cost_of, save_tables

FIXED = ["model=graft", "model.adapt=[]", "data=demo", "data.rows=1500", "accelerator=cpu"]
GRID = {"model.network.hidden": ("8", "16"), "model.growth.max_blocks": ("1", "2", "3")}


def cpu_seconds(cache: Path, *overrides: str) -> float:
    return cost_of(*TSGRAFT, "train", *FIXED, *overrides, cache=str(cache)).cpu_s


def error_on_test(folder: Path) -> float:
    return json.loads((folder / "metrics.json").read_text())["test/mse"]


def main() -> None:
    jobs = list(product(*([f"{key}={value}" for value in values] for key, values in GRID.items())))
    grid = [f"{key}={','.join(values)}" for key, values in GRID.items()]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        cold = sum(
            cpu_seconds(root / f"cache{number}", *job, f"hydra.run.dir={root}/cold/{number}")
            for number, job in enumerate(jobs)
        )
        sweep = cpu_seconds(root / "cache", "-m", *grid, f"hydra.sweep.dir={root}/sweep")
        gap = max(
            abs(error_on_test(root / f"cold/{n}") - error_on_test(root / f"sweep/{n}"))
            for n in range(len(jobs))
        )
    costs = {"six cold runs": cold, "one sweep, from an empty cache": sweep}
    table = {
        "title": f"A sweep against cold runs: {' '.join(FIXED + grid)}. Test MSEs differ by at most {gap:.1g}",
        "columns": ["", "CPU s", "share of the cold runs"],
        "rows": [[name, round(cost, 1), round(cost / cold, 2)] for name, cost in costs.items()],
    }
    save_tables("sweep", [table])
    print(*table["rows"], sep="\n")


if __name__ == "__main__":
    main()

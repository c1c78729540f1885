"""One CPU rank against two, each on one thread: `python -m benchmarks.ranks [JOB ...]`, on an idle machine."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import TSGRAFT, cost_of, save_tables, saved, table

JOBS = {
    "adapter": "model=linear_vae setting=etth1_96",
    "mal": "model=mal data=us_climate data.all_locations=true",
    "graft": "data.ids=2000 data.rows=150 data.channels=1 accelerator.precision=fp32",
}
PRODUCTS = "import torch; x = torch.rand(768, 768); [x @ x is None for _ in range(1000)]"
COLUMNS = [
    "job",
    "1 rank, wall s",
    "2 ranks",
    "ratio",
    "test MSE, 1 rank",
    "2 ranks",
    "windows, 1 rank",
    "2 ranks",
]


def train(overrides: str) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        cost = cost_of(*TSGRAFT, "train", *overrides.split(), f"hydra.run.dir={run}", cache="")
        metrics = json.loads((run / "metrics.json").read_text())
    return cost.wall_s, metrics["test/mse"], metrics["test/windows"]


def ceiling() -> float:
    """How much more two processes do than one. Two virtual cores may share one real core."""

    def seconds(_: int) -> float:
        return cost_of(sys.executable, "-c", PRODUCTS).wall_s

    with ThreadPoolExecutor(2) as pool:
        return 2 * seconds(0) / max(pool.map(seconds, range(2)))


def main() -> None:
    rows = {row[0]: row for found in saved("ranks").get("tables", []) for row in found["rows"]}
    for name in sys.argv[1:] or JOBS:
        walls, errors, windows = zip(
            *(train(f"{JOBS[name]} accelerator={on}") for on in ("cpu", "ddp_cpu")), strict=True
        )
        label = f"`{JOBS[name]}`"
        rows[label] = [label, *walls, walls[0] / walls[1], *errors, *windows]
        print(rows[label], flush=True)
    title = f"Whole commands. Two independent processes multiply matrices {ceiling():.2f} times as fast as one here"
    save_tables("ranks", [table(title, COLUMNS, [*rows.values()])])


if __name__ == "__main__":
    main()

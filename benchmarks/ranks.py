"""One CPU rank against two, each on one thread: `python -m benchmarks.ranks [JOB ...]`, on an idle machine."""

import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import Run, cost_of, save_tables, saved, table, train

JOBS = {
    "adapter": "model=linear_vae setting=etth1_96",
    "mal": "model=mal data=us_climate data.all_locations=true",
    "wide": "model=mal data.rows=700 data.channels=200",
    "graft": "data.ids=2000 data.rows=150 data.channels=1 accelerator.precision=fp32",
}
SHORT_S = 60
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


def ceiling() -> float:
    """How much more two processes do than one. Two virtual cores may share one real core."""

    def seconds(_: int) -> float:
        return cost_of(sys.executable, "-c", PRODUCTS).wall_s

    with ThreadPoolExecutor(2) as pool:
        return 2 * seconds(0) / max(pool.map(seconds, range(2)))


def pair(job: str) -> list[Run]:
    return [train(f"{job} accelerator={on}") for on in ("cpu", "ddp_cpu")]


def main() -> None:
    rows = {row[0]: row for found in saved("ranks").get("tables", []) for row in found["rows"]}
    for name in sys.argv[1:] or JOBS:
        pairs = [pair(JOBS[name])]
        if pairs[0][0].cost.wall_s < SHORT_S:
            pairs += [pair(JOBS[name]) for _ in range(2)]
        runs = sorted(pairs, key=lambda own: own[0].cost.wall_s / own[1].cost.wall_s)[len(pairs) // 2]
        walls = [run.cost.wall_s for run in runs]
        errors, windows = ([run.metrics[key] for run in runs] for key in ("test/mse", "test/windows"))
        label = f"`{JOBS[name]}`"
        rows[label] = [label, *walls, walls[0] / walls[1], *errors, *windows]
    title = f"Whole commands. Two independent processes multiply matrices {ceiling():.2f} times as fast as one here"
    save_tables("ranks", [table(title, COLUMNS, [*rows.values()])])


if __name__ == "__main__":
    main()

"""How often the 80% intervals of totals hold: `python -m benchmarks.totals FOLDER [OVERRIDES ...]`.

FOLDER is that of `benchmarks.suite`. The model is fitted once on Australia's retail sales, and its test part is
backtested at every fourth month, counted back from the last whole horizon.
"""

import argparse
import json
import os
import tempfile
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.common import processor, save, table

TASK, MONTHS_APART = "aus_retail", 4
TOTALS = {
    "each series": {},
    "each state": {"by": ["state"]},
    "each industry": {"by": ["industry"]},
    "all series": {"by": []},
    "each state, over the horizon": {"by": ["state"], "period": "horizon"},
}


def measure(folder, overrides):
    import tsgraft

    task = json.loads((folder / "tasks.json").read_text())[TASK]
    frame = pd.read_parquet(folder / f"{TASK}.parquet")
    roles = {"id_column": "id", "targets": task["targets"], "static_covariates": task["static"]}
    model = tsgraft.fit(frame, *overrides, horizon=task["horizon"], **roles)
    windows = model.test_windows()
    cutoffs = windows.panel.table.times(range(windows.ticks.max(), windows.ticks.min() - 1, -MONTHS_APART))
    for name, options in TOTALS.items():
        (scores,) = tsgraft.score(model.backtest(cutoffs=cutoffs, **options)).to_dict("records")
        yield [name, scores["values"], f"{scores['coverage_80']:.1%}", f"{scores['wape']:.2%}"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:  # so that the backbones run once for all totals
        os.environ.setdefault("TSGRAFT_CACHE", cache)
        rows = [*measure(options.folder, options.overrides)]
    columns = ["total", "values", "inside the 80% interval", "WAPE"]
    print(pd.DataFrame(rows, columns=columns).to_string(index=False))
    command = " ".join(["python -m benchmarks.totals FOLDER", *options.overrides])
    save(
        "totals",
        {"command": command, "hardware": processor(), "tables": [table(f"Totals of {TASK}", columns, rows)]},
    )


if __name__ == "__main__":
    main()

"""Fit, backtest and one forecast through the Python API. `benchmarks.speed` runs it."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

import tsgraft
from tsgraft.data.demo import DemoDataModule

FAMILIES = ("model=ridge", "model=linear_ae", "model=mal", "experiment=fast", "model=graft")


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def generated(rows: int) -> pd.DataFrame:
    table = DemoDataModule(rows=rows, channels=7, seed=7).load_table()
    return pd.DataFrame(
        table.values, table.times(table.ticks).rename("time"), table.schema.channels
    ).reset_index()


def row(overrides: str, label: str, frame: pd.DataFrame, horizon: int, folder: Path) -> list[Any]:
    """The last 48 rows arrive one at a time after the fit, so that no forecast repeats another."""
    known = frame[:-48]
    fit, model = timed(lambda: tsgraft.fit(known, overrides, horizon=horizon))
    backtest, _ = timed(lambda: model.backtest(known))
    model.save(folder)
    known.to_csv(folder / "data.csv", index=False)
    loaded = tsgraft.load(folder)
    latest = [frame[:end].tail(600) for end in range(len(known), len(frame))]
    return [
        f"`{overrides}`",
        label,
        fit,
        backtest,
        1000 * median(timed(partial(loaded.predict, part))[0] for part in latest),
    ]


def main() -> None:
    etth1 = pd.read_csv(Path(os.environ["TSGRAFT_DATA"], "ETT-small/ETTh1.csv"), parse_dates=["date"])
    cases = [(family, "150 rows × 7, horizon 12", generated(198), 12) for family in FAMILIES]
    cases += [(family, "2,000 rows × 7, horizon 40", generated(2048), 40) for family in FAMILIES]
    cases += [("experiment=fast", "ETTh1, horizon 96", etth1, 96)]
    print(json.dumps([row(*case, Path(sys.argv[1], str(index))) for index, case in enumerate(cases)]))


if __name__ == "__main__":
    main()

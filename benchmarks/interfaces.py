"""Each feature through Python and through the command: `python -m benchmarks.interfaces`."""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

import tsgraft
from benchmarks.common import TSGRAFT, cost_of, save_tables, table
from tsgraft.data.demo import DemoDataModule
from tsgraft.data.retail import retail_frame

FAMILIES = ("model=graft", "experiment=fast", "model=linear_ae", "model=mal", "model=ridge")
LATER = 24  # rows that arrive one at a time after the fit, so that no forecast repeats another


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def generated(rows: int) -> pd.DataFrame:
    made = DemoDataModule(rows=rows + LATER, channels=7, seed=7).load_table()
    return pd.DataFrame(
        made.values, made.times(made.ticks).rename("time"), made.schema.channels
    ).reset_index()


def family_row(overrides: str, label: str, frame: pd.DataFrame, horizon: int, folder: Path) -> list[Any]:
    known = frame[:-LATER]
    fit, model = timed(lambda: tsgraft.fit(known, overrides, horizon=horizon))
    backtest, _ = timed(lambda: model.backtest(known, stride=horizon))
    model.save(folder)
    known.to_csv(folder / "data.csv", index=False)
    loaded, latest = tsgraft.load(folder), [frame[:end].tail(600) for end in range(len(known), len(frame))]
    forecast = 1000 * median(timed(partial(loaded.predict, part))[0] for part in latest)
    command = (*TSGRAFT, "forecast", f"run={folder}", f"data.path={folder / 'data.csv'}")
    pairs = [(cost_of(*command).cpu_s, cost_of(sys.executable, "-c", "import torch").cpu_s) for _ in range(2)]
    cold, torch = map(min, zip(*pairs, strict=True))
    print(row := [f"`{overrides}`", label, fit, backtest, forecast, cold, cold / torch], flush=True)
    return row


def planner_rows(folder: Path) -> list[list[Any]]:
    frame, path, run = retail_frame(), folder / "sales.csv", folder / "run"
    roles = {"id_column": "sku", "static_covariates": ["region"], "known_covariates": ["price", "promotion"]}
    frame.to_csv(path, index=False)
    data, options = f"data.path={path}", [f"data.{key}={value}" for key, value in roles.items()]
    fit, model = timed(lambda: tsgraft.fit(frame, horizon=28, **roles))
    model.save(run)
    issued = model.backtest(stride=28).drop(columns="actual")
    issued.to_csv(folder / "issued.csv", index=False)
    works = {
        "fit, backtest and report": (
            lambda: model.report(folder / "report.html"),
            ["train", "data=file", data, "data.horizon=28", *options, f"hydra.run.dir={folder / 'whole'}"],
        ),
        "totals by region": (
            lambda: model.predict(by=["region"]),
            ["forecast", f"run={run}", data, "by=[region]"],
        ),
        "cross-validation, 3 fits": (
            lambda: tsgraft.cross_validate(frame, horizon=28, **roles),
            ["cross-validate", data, "data.horizon=28", *options],
        ),
        "scores by id": (
            lambda: tsgraft.score(issued, frame.dropna(), by="id"),
            ["score", f"forecast={folder / 'issued.csv'}", data, "by=id"],
        ),
        "export": (
            lambda: model.save(folder / "bundle", offline=True),
            ["export", f"run={run}", f"output={folder / 'exported'}"],
        ),
    }
    rows = [[name, timed(call)[0], cost_of(*TSGRAFT, *words).cpu_s] for name, (call, words) in works.items()]
    rows[0][1] += fit
    return rows


def main() -> None:
    warnings.simplefilter("ignore")
    etth1 = pd.read_csv(Path(os.environ["TSGRAFT_DATA"], "ETT-small/ETTh1.csv"), parse_dates=["date"])
    frames = [("40 rows × 7, horizon 4", generated(40), 4), ("ETTh1, horizon 96", etth1, 96)]
    tsgraft.fit(generated(40), model="naive", horizon=4)  # so that no row pays for the imports
    with tempfile.TemporaryDirectory() as folder:
        families = [
            family_row(family, *case, Path(folder, f"{family}{case[2]}".replace("=", "")))
            for case in frames
            for family in FAMILIES
        ]
        planner = planner_rows(Path(folder))
    columns = ["model", "data", "fit, CPU s", "backtest, a horizon apart", "one forecast, ms"]
    columns += ["`tsgraft forecast`, CPU s", "over `import torch`"]
    tables = [
        table("Each family in Python, and a forecast from cold", columns, families),
        table(
            "The planner's week, on `retail` with the default model",
            ["work", "Python, CPU s", "command"],
            planner,
        ),
    ]
    save_tables("interfaces", tables)


if __name__ == "__main__":
    main()

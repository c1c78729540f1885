"""Scores and costs on a suite of real tasks: `python -m benchmarks.suite FOLDER [NAME=OVERRIDES ...] [--tasks ...]`.

FOLDER holds tasks.json, peers.json and a Parquet file a task. A model is fitted once, on the rows before the
first window, and then sees each window's past. The score is the scaled quantile loss: twice the pinball loss over
the deciles, divided by the series' own seasonal naive error, and averaged over series and windows.
"""

import argparse
import json
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import processor, save, saved
from tsgraft.backbones import cache

LEVELS = np.arange(1, 10) / 10
COLUMNS = [f"{level:g}" for level in LEVELS]


def windows(frame, task):
    """Each window's past and future, counted back from every series' last row."""
    remaining = frame.groupby("id").cumcount(ascending=False)
    for skipped in range((task["windows"] - 1) * task["step"], -1, -task["step"]):
        ahead = remaining - skipped
        yield frame[ahead >= task["horizon"]], frame[(ahead >= 0) & (ahead < task["horizon"])]


def by_series(table, past, future, task):
    """The loss and the coverage of the 80% interval, for each series of one window."""
    values = past.set_index("id")[task["targets"]]
    unit = values.groupby("id").diff(task["season"]).abs().groupby("id").mean().stack()
    cells = future.melt(["id", "time"], task["targets"], "channel", "actual").dropna()
    cells = cells.merge(table.astype({"time": cells["time"].dtype}), "left", ["id", "time", "channel"])
    under = cells[["actual"]].to_numpy() - cells[COLUMNS].to_numpy()
    assert np.isfinite(under).all()
    cells["loss"] = 2 * (under * (LEVELS - (under < 0))).mean(1)
    cells["coverage"] = (under[:, 0] >= 0) & (under[:, -1] <= 0)
    scores = cells.groupby(["id", "channel"])[["loss", "coverage"]].mean()
    unit = unit.reindex(scores.index)
    return scores.assign(loss=scores["loss"] / unit)[unit > 0]


def ours(first, task, overrides):
    import tsgraft

    roles = {f"{role}_covariates": task[role] for role in ("known", "past", "static") if role in task}
    model = tsgraft.fit(
        first, *overrides, horizon=task["horizon"], id_column="id", targets=task["targets"], **roles
    )

    def predict(past, future, calibrated=True):
        model.fitted.calibrator.enabled = calibrated
        return model.predict(pd.concat([past, future]) if "known" in task else past)

    return predict, {key: model.model.findings.get(key) for key in ("weights", "gains")}


def pipeline(first, task, _):
    from chronos import Chronos2Pipeline

    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    options = {"id_column": "id", "timestamp_column": "time", "target": task["targets"], "batch_size": 64}
    options |= {"prediction_length": task["horizon"], "quantile_levels": [*LEVELS], "context_length": 2048}

    def predict(past, future):
        known = future[["id", "time", *task["known"]]] if "known" in task else None
        made = model.predict_df(past.drop(columns=task.get("static", [])), known, **options)
        return made.rename(columns={"target_name": "channel"})

    return predict, {}


def measure(frame, task, overrides):
    pairs, hidden = [*windows(frame, task)], [*task["targets"], *task.get("past", [])]

    def forecasts(**options):
        return [predict(past, future.drop(columns=hidden), **options) for past, future in pairs]

    def scored(tables):
        return pd.concat(
            by_series(table, *pair, task) for table, pair in zip(tables, pairs, strict=True)
        ).mean()

    # The cache starts empty, and spares only the second round, which is not timed.
    with tempfile.TemporaryDirectory() as folder, cache.kept_in(Path(folder)):
        started = time.process_time()
        predict, found = (pipeline if overrides == ["pipeline"] else ours)(pairs[0][0], task, overrides)
        fitted, tables = time.process_time(), forecasts()
        spent = {"fit_cpu_s": fitted - started, "cpu_s": time.process_time() - started}
        scores = scored(tables)
        if found:
            scores["uncalibrated"] = scored(forecasts(calibrated=False))["loss"]
    return json.loads(
        json.dumps({**scores, **spent, **found}), parse_float=lambda x: float(f"{float(x):.4g}")
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "methods", nargs="*", default=["default="], help="NAME=OVERRIDES, or chronos2=pipeline"
    )
    parser.add_argument("--tasks", nargs="*", help="only these, without saving the results")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks, peers = (json.loads((options.folder / name).read_text()) for name in ("tasks.json", "peers.json"))
    methods = dict(method.partition("=")[::2] for method in options.methods)
    results = {label: {} for label in methods}
    # Methods take turns, so that they meet the same load on the machine.
    for name, (label, overrides) in product(options.tasks or tasks, methods.items()):
        result = measure(pd.read_parquet(options.folder / f"{name}.parquet"), tasks[name], overrides.split())
        results[label][name] = result | {"share": round(result["loss"] / peers[name]["seasonal_naive"], 4)}
        shown = (
            f"{key} {results[label][name][key]:.3g}" for key in ("share", "coverage", "fit_cpu_s", "cpu_s")
        )
        print(
            name, label, *shown, f"of Chronos-2's {result['loss'] / peers[name]['chronos2']:.3f}", flush=True
        )
    for label, own in results.items():
        mean = np.exp(np.mean([np.log(result["share"]) for result in own.values()]))
        print(f"{label}: {mean:.4f} in {sum(result['cpu_s'] for result in own.values()):.0f} CPU s")
        if options.tasks is None:
            measured = {"overrides": methods[label], "hardware": processor(), "tasks": own}
            save("suite", saved("suite") | {"peers": peers, label: measured})


if __name__ == "__main__":
    main()

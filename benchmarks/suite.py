"""Scores and costs on a suite of real tasks: `python -m benchmarks.suite FOLDER [NAME=OVERRIDES ...] [--tasks ...]`.

FOLDER holds tasks.json, peers.json and a Parquet file a task. A model is fitted once, on the rows before the
first window, and then sees each window's past. The score is the scaled quantile loss: twice the pinball loss over
the deciles, divided by the series' own seasonal naive error, and averaged over series and windows.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import processor, save, saved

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
    found = {key: model.model.findings.get(key) for key in ("weights", "gains")}
    return lambda past, future: model.predict(pd.concat([past, future]) if "known" in task else past), found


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
    started = time.process_time()
    predict, found = (pipeline if overrides == ["pipeline"] else ours)(pairs[0][0], task, overrides)
    fitted = time.process_time()
    tables = [predict(past, future.drop(columns=hidden)) for past, future in pairs]
    spent = {"fit_cpu_s": fitted - started, "cpu_s": time.process_time() - started}
    scores = pd.concat(
        by_series(table, *pair, task) for table, pair in zip(tables, pairs, strict=True)
    ).mean()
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
    for method in options.methods:
        label, _, overrides = method.partition("=")
        results = {}
        for name in options.tasks or tasks:
            result = measure(
                pd.read_parquet(options.folder / f"{name}.parquet"), tasks[name], overrides.split()
            )
            result["share"] = round(result["loss"] / peers[name]["seasonal_naive"], 4)
            results[name] = result
            weights = {member: round(w, 2) for member, w in (result.get("weights") or {}).items() if w}
            shown = " ".join(
                f"{key} {result[key]:.3g}" for key in ("share", "coverage", "fit_cpu_s", "cpu_s")
            )
            print(
                f"{name:16} {shown} of Chronos-2's {result['loss'] / peers[name]['chronos2']:.3f}",
                weights,
                flush=True,
            )
        mean = np.exp(np.mean([np.log(result["share"]) for result in results.values()]))
        print(
            f"{label}: {mean:.4f} in {sum(result['cpu_s'] for result in results.values()):.0f} CPU s",
            flush=True,
        )
        if options.tasks is None:
            measured = {"overrides": overrides, "hardware": processor(), "tasks": results}
            save("suite", saved("suite") | {"peers": peers, label: measured})


if __name__ == "__main__":
    main()

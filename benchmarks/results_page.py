"""Writes docs/results.md from benchmarks/results/ and the prose in benchmarks/results.md.jinja.

Run `python -m benchmarks.results_page`.
"""

from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any

import jinja2
from matplotlib.figure import Figure

from benchmarks import accuracy
from benchmarks.accuracy import (
    BACKBONES,
    LATENTS,
    LEARNED,
    MAL_DATA,
    SETTINGS,
    SUITES,
    result,
    seeds,
    thinned,
)
from benchmarks.common import saved, table

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
PUBLISHED = {
    "Poster: MOMENT-small alone (published)": (0.411, 0.431, 2.902, 3.000, 0.177, 0.202),
    "Poster: its best adapter (published)": (0.395, 0.431, 2.461, 2.752, 0.156, 0.198),
    "TTM-r2 zero-shot (published by IBM)": (0.363, 0.387, None, None, 0.150, 0.195),
    "FSCA (published)": (0.349, 0.390, 1.206, 1.495, 0.146, 0.193),
}
STAGES = ("adapter on ttm", "blend", "grown blocks", "with chronos2")
HEADINGS = [
    setting.replace("etth1", "ETTh1").replace("ill", "Ill").replace("wea", "Wea").replace("_", " ")
    for setting in SETTINGS
]


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "–" if value in (None, "") else f"{value:,}" if isinstance(value, int) else str(value)


def markdown(content: dict[str, Any]) -> str:
    rows = [content["columns"], ["---"] * len(content["columns"]), *content["rows"]]
    lines = "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)
    return f"**{content['title']}**\n\n{lines}\n"


def score(runs: list[str], key: str) -> Any:
    """The mean over the runs, which must have been made."""
    found = [result(overrides) for overrides in runs]
    return mean(run[key] for run in found) if found and key in found[0] else None


def across(suite: str, key: str) -> list[Any]:
    return [score([run for run in SUITES[suite] if f"={setting} " in run], key) for setting in SETTINGS]


def graft_tables() -> list[dict[str, Any]]:
    mse = [[name, *figures] for name, figures in PUBLISHED.items()]
    mse += [["Persistence", *across("graft", "test/persistence/mse")]]
    intervals = []
    for suite, label in {"graft": "`graft`", "best": "`experiment=best`"}.items():
        mse += [[f"**{label}**", *across(suite, "test/mse")]]
        for key, name in {
            "coverage_80": "80% interval covers",
            "ece": "ECE",
            "pinball": "pinball loss",
        }.items():
            intervals.append([f"{label}: {name}", *across(suite, f"test/{key}")])
    mse.append(["seeds of `graft`", *(len(seeds(setting)) for setting in SETTINGS)])
    weights = [result(f"setting={setting} seed=0") for setting in SETTINGS]
    members = dict.fromkeys(name for run in weights for name in run["weights"])
    return [
        table("Test MSE, all windows", ["model", *HEADINGS], mse),
        table("Intervals, all windows", ["score", *HEADINGS], intervals),
        table(
            "The default graft's mean weights, seed 0",
            ["member", *HEADINGS],
            [[m, *(run["weights"].get(m) for run in weights)] for m in members],
        ),
    ]


def suite_tables() -> list[dict[str, Any]]:
    measured, peers = saved("suite"), saved("suite")["peers"]
    runs = {name: measured[name]["tasks"] for name in ("chronos2", "default", "fast", "best")}
    shares = {
        "AutoGluon": [peers[task]["autogluon"] / peers[task]["seasonal_naive"] for task in runs["default"]]
    }
    shares |= {name: [own["share"] for own in run.values()] for name, run in runs.items()}
    covered = [own["coverage"] for own in runs["default"].values()]
    calibrated = [own["loss"] / own["uncalibrated"] for own in runs["default"].values()]
    columns = [
        *([round(share, 3) for share in own] for own in shares.values()),
        [f"{x:.3f}" for x in calibrated],
        [f"{x:.0%}" for x in covered],
    ]
    rows: list[list[Any]] = [[*row] for row in zip(runs["default"], *columns, strict=True)]
    means = [round(geometric_mean(own), 3) for own in shares.values()]
    rows.append(
        ["**geometric mean**; median", *means, f"{geometric_mean(calibrated):.3f}", f"{median(covered):.1%}"]
    )
    costs = [sum(own["cpu_s"] for own in run.values()) for run in runs.values()]
    rows.append(
        ["CPU time, in Chronos-2 pipelines", None, *(round(cost / costs[0], 2) for cost in costs), None, None]
    )
    stages = {task: {gain["stage"]: gain for gain in own["gains"]} for task, own in runs["default"].items()}

    def gain(found: dict[str, Any] | None) -> str | None:
        return found and (f"{found['gain']:.1%}" if found["kept"] else "rejected")

    gains = [
        [
            task,
            round(runs["default"][task]["weights"]["chronos2"], 2),
            *(gain(own.get(stage)) for stage in STAGES),
        ]
        for task, own in stages.items()
    ]
    return [
        table(
            "Scaled quantile loss, as a share of the seasonal naive's",
            ["task", *shares, "the default, over itself uncalibrated", "its 80% covers"],
            rows,
        ),
        table(
            "Each stage's gain on validation, over the best before it",
            ["task", "Chronos-2's weight", *STAGES],
            gains,
        ),
    ]


def held_to_avx2() -> dict[str, float]:
    ours, theirs = ([*saved("suite")[name]["tasks"].values()] for name in ("default_avx2", "chronos2"))
    seconds = [sum(task["cpu_s"] for task in tasks) for tasks in (ours, theirs)]
    return {"share": geometric_mean(task["share"] for task in ours), "pipelines": seconds[0] / seconds[1]}


def poster_table(backbone: str) -> dict[str, Any]:
    def column(setting: str) -> list[Any]:
        runs = {model: result(thinned(setting, backbone, model)) for model in ("pca", *LEARNED)}
        changes = {model: run["test/mse"] / run["test/backbone/mse"] - 1 for model, run in runs.items()}
        chosen = min(LEARNED, key=lambda model: runs[model]["val/mse"])
        shown = (f"{round(x, 3) + 0:+.1%}" for x in (*changes.values(), changes[chosen]))
        return [runs["pca"]["test/backbone/mse"], *shown]

    labels = [
        "bare MSE",
        *(f"`{model}`" for model in ("pca", *LEARNED)),
        "**the learned one that validation picks**",
    ]
    rows = [[*row] for row in zip(labels, *map(column, SETTINGS), strict=True)]
    return table(
        f"Adapters on `{backbone}`: test MSE against the bare backbone's", ["model", *HEADINGS], rows
    )


def adapter_tables() -> list[dict[str, Any]]:
    keys = "mse", "backbone/mse", "uncalibrated/ece", "ece", "coverage_80"
    headline = [[f"`{run}`", *(score([run], f"test/{key}") for key in keys)] for run in SUITES["adapts"]]
    latents = [
        [
            f"`{model}`",
            *(
                score([thinned("illness_24", "ttm", model, f"model.latents={k}")], "test/mse")
                for k in LATENTS
            ),
        ]
        for model in accuracy.REDUCING
    ]
    return [
        table(
            "Default settings, all test windows",
            ["overrides", "MSE", "bare backbone", "ECE, raw", "ECE, calibrated", "80% covers"],
            headline,
        ),
        *map(poster_table, BACKBONES),
        table("Test MSE by latent size, TTM on Illness 24", ["latents", *map(str, LATENTS)], latents),
    ]


def ridge_table() -> dict[str, Any]:
    row = ["`ridge`", *(score([run], "test/rmse_raw") for run in SUITES["ridge"])]
    return table("Our linear baseline: test RMSE", ["model", *MAL_DATA], [row])


def draw_adapter_figure(latents: dict[str, Any]) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, *scores in latents["rows"]:
        left.plot(LATENTS, scores, "o-", label=name.strip("`"))
    left.set(xlabel="latents", ylabel="test MSE", title="TTM on Illness 24")
    curves = result(SUITES["adapts"][0])["reliability"]
    right.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for key, label in {"uncalibrated": "raw", "observed": "calibrated"}.items():
        right.plot(curves["nominal"], curves[key], "o-", label=label)
    right.set(xlabel="nominal level", ylabel="observed share", title="linear_vae on ETTh1 96")
    for axes in (left, right):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "adapters.png", dpi=100)


def main() -> None:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["tables"] = lambda tables: "\n".join(map(markdown, tables))
    adapters = adapter_tables()
    page = environment.from_string((HERE / "results.md.jinja").read_text()).render(
        suite=suite_tables(),
        graft=graft_tables(),
        adapters=adapters,
        avx2=held_to_avx2(),
        ridge=ridge_table(),
        saved=saved,
    )
    (DOCS / "results.md").write_text(page)
    draw_adapter_figure(adapters[-1])


if __name__ == "__main__":
    main()

"""Writes docs/results.md from benchmarks/results/ and the prose in benchmarks/results.md.jinja.

Run `python -m benchmarks.results_page`.
"""

from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any

import jinja2
from matplotlib.figure import Figure

from benchmarks import accuracy
from benchmarks.accuracy import ADAPTERS, LATENTS, MAL_DATA, SETTINGS, SUITES, result, seeds, thinned
from benchmarks.common import saved, table

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
NOT_RUN = "not run"
PUBLISHED = {
    "Poster: MOMENT-small alone (published)": (0.411, 0.431, 2.902, 3.000, 0.177, 0.202),
    "Poster: its best adapter (published)": (0.395, 0.431, 2.461, 2.752, 0.156, 0.198),
    "TTM-r2 zero-shot (published by IBM)": (0.363, 0.387, None, None, 0.150, 0.195),
    "FSCA (published)": (0.349, 0.390, 1.206, 1.495, 0.146, 0.193),
}
TARGETS = {"graft": (0.345, 0.385, 1.5, 2.05, 0.140, 0.186), "best": (0.340, None, 1.03, 1.70, None, None)}
STAGES = ("adapter on ttm", "blend", "grown blocks", "with chronos2")
ADAPTER_TARGETS = (0.365, 0.145, 2.25)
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
    """The mean over the runs, if all were made."""
    found = [result(overrides) for overrides in runs]
    if not found:
        return None
    return (
        mean(run[key] for run in found) if all(found) and key in found[0] else None if all(found) else NOT_RUN
    )


def across(suite: str, key: str) -> list[Any]:
    return [score([run for run in SUITES[suite] if f"={setting} " in run], key) for setting in SETTINGS]


def graft_tables() -> list[dict[str, Any]]:
    mse = [[name, *figures] for name, figures in PUBLISHED.items()]
    mse += [["Persistence", *across("graft", "test/persistence/mse")]]
    intervals = []
    for suite, label in {"graft": "`graft`", "best": "`experiment=best`"}.items():
        mse += [[f"**{label}**", *across(suite, "test/mse")], ["its target", *TARGETS[suite]]]
        for key, name in {
            "coverage_80": "80% interval covers",
            "ece": "ECE",
            "pinball": "pinball loss",
        }.items():
            intervals.append([f"{label}: {name}", *across(suite, f"test/{key}")])
    mse.append(["seeds of `graft`", *(len(seeds(setting)) for setting in SETTINGS)])
    weights = [result(f"setting={setting} seed=0") or {"weights": {}} for setting in SETTINGS]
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
    columns = [
        *([round(share, 3) for share in own] for own in shares.values()),
        [f"{x:.0%}" for x in covered],
    ]
    rows: list[list[Any]] = [[*row] for row in zip(runs["default"], *columns, strict=True)]
    means = [round(geometric_mean(own), 3) for own in shares.values()]
    rows.append(["**geometric mean**; median", *means, f"{median(covered):.1%}"])
    costs = [sum(own["cpu_s"] for own in run.values()) for run in runs.values()]
    rows.append(
        ["CPU time, in Chronos-2 pipelines", None, *(round(cost / costs[0], 2) for cost in costs), None]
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
            ["task", *shares, "the default's 80% covers"],
            rows,
        ),
        table(
            "Each stage's gain on validation, over the best before it",
            ["task", "Chronos-2's weight", *STAGES],
            gains,
        ),
    ]


def adapter_tables() -> list[dict[str, Any]]:
    keys = "mse", "backbone/mse", "uncalibrated/ece", "ece", "coverage_80"
    headline = [
        [f"`{run}`", target, *(score([run], f"test/{key}") for key in keys)]
        for run, target in zip(SUITES["adapts"], ADAPTER_TARGETS, strict=True)
    ]
    poster = [
        [f"`{model}`", *(score([thinned(s, model)], "test/mse") for s in SETTINGS)] for model in ADAPTERS
    ]
    poster.append(["test windows", *(score([thinned(s, "identity")], "test/windows") for s in SETTINGS)])
    latents = [
        [
            f"`{model}`",
            *(score([thinned("illness_24", model, f"model.latents={k}")], "test/mse") for k in LATENTS),
        ]
        for model in accuracy.REDUCING
    ]
    return [
        table(
            "Default settings, all test windows",
            ["overrides", "target", "MSE", "bare backbone", "ECE, raw", "ECE, calibrated", "80% covers"],
            headline,
        ),
        table("Every adapter on TTM: test MSE on a sample of the windows", ["model", *HEADINGS], poster),
        table("Test MSE by latent size, TTM on Illness 24", ["latents", *map(str, LATENTS)], latents),
    ]


def baseline_table() -> dict[str, Any]:
    rows = [
        [f"`{model}`", *(score([f"data={data} model={model}"], "test/rmse_raw") for data in MAL_DATA)]
        for model in accuracy.BASELINES
    ]
    rows.append(["LSTM (published; the better of two)", 1.526, 47.871, 6.039, 9.285, 0.861, 1.049])
    rows.append(["RC-ESN (published)", None, None, None, 1.475, 0.525, 0.624])
    return table("Baselines: test RMSE, one seed", ["model", *MAL_DATA], rows)


def backbone_table() -> dict[str, Any]:
    columns = {
        "work": "work",
        "peer": "peer",
        "peer_cpu_s": "peer, CPU s",
        "ours_cpu_s": "ours, CPU s",
        "ratio": "ratio",
        "target": "target",
    }
    columns |= {"peer_mse": "peer's MSE", "ours_mse": "our MSE", "share_of_peak": "share of matmul peak"}
    return table(
        "Backbones, on ETTh1's validation windows",
        [*columns.values()],
        [[row[key] for key in columns] for row in saved("backbones")["rows"]],
    )


def draw_adapter_figure(latents: dict[str, Any]) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, *scores in latents["rows"]:
        if NOT_RUN not in scores:
            left.plot(LATENTS, scores, "o-", label=name.strip("`"))
    left.set(xlabel="latents", ylabel="test MSE", title="TTM on Illness 24")
    curves = (result(SUITES["adapts"][0]) or {}).get("reliability", {})
    right.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for key, label in {"uncalibrated": "raw", "observed": "calibrated"}.items():
        right.plot(curves.get("nominal", []), curves.get(key, []), "o-", label=label)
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
        baselines=baseline_table(),
        backbones=backbone_table(),
        saved=saved,
    )
    (DOCS / "results.md").write_text(page)
    draw_adapter_figure(adapters[-1])


if __name__ == "__main__":
    main()

"""What the commands print when they finish."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from tsgraft.pipeline.fit import Outcome

_COLUMNS = {
    "MSE": "mse",
    "MAE": "mae",
    "RMSE (raw)": "rmse_raw",
    "pinball": "pinball",
    "80% covers": "coverage_80",
    "ECE": "ece",
}
_ROWS = {
    "model": "",
    "uncalibrated": "uncalibrated/",
    "bare backbone": "backbone/",
    "without blocks": "start/",
    "last season": "seasonal/",
    "persistence": "persistence/",
}


def print_scores(metrics: dict[str, float]) -> None:
    if "test/windows" not in metrics:
        return
    table = _table(f"test, {metrics['test/windows']:,} windows", *_COLUMNS)
    for label, prefix in _ROWS.items():
        cells = [metrics.get(f"test/{prefix}{key}") for key in _COLUMNS.values()]
        if any(cell is not None for cell in cells):
            table.add_row(label, *("" if cell is None else f"{cell:.4g}" for cell in cells))
    Console().print(table)


def print_run(outcome: "Outcome", folder: Path) -> None:
    for note in outcome.notes:
        print(note)
    if gains := outcome.forecaster.model.findings.get("gains"):
        table = _table("stage", "validation loss", "MSE", "gain", "kept")
        for stage in gains:
            gain = "" if stage["gain"] is None else f"{stage['gain']:.1%}"
            loss = stage["val_loss"]  # format 1 has none
            scores = ("" if loss is None else f"{loss:.4g}", f"{stage['val_mse']:.4g}")
            table.add_row(stage["stage"], *scores, gain, "yes" if stage["kept"] else "no")
        Console(markup=False).print(table)
    print_scores(outcome.metrics)
    print(f"Run folder: {folder}")
    for label, name in {"Forecast": "forecast.csv", "Report": "report.html"}.items():
        if (folder / name).exists():
            print(f"{label + ':':<11} {folder / name}")


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in others:
        table.add_column(name, justify="right")
    return table

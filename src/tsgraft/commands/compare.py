"""`tsgraft compare`: a leaderboard of the runs in some folders."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from tsgraft.commands.paper import draw_figures, recipe_of, save_figure
from tsgraft.core.errors import require
from tsgraft.core.files import output_path, user_path, write_table, write_text
from tsgraft.launch.config import options_of
from tsgraft.launch.folder import RunFolder
from tsgraft.tracking.leaderboard import Run, leaderboards
from tsgraft.tracking.paper_tables import PAPER_TABLES
from tsgraft.tracking.poster import PosterTable, latent_curves

_TABLES: dict[str, Any] = PAPER_TABLES | {"adapts_table": PosterTable()}
_GROUPS = ("model", "backbone", "data", "trainer")
_UNBOUNDED = 1000  # columns: a wrapped table hides digits


def compare(arguments: list[str]) -> None:
    roots = [text for text in arguments if "=" not in text or user_path(text).is_dir()]
    options = options_of("compare", [text for text in arguments if text not in roots])
    require(roots, "Say which runs to compare: tsgraft compare FOLDER")
    found: dict[Path, RunFolder] = {}
    for root in roots:
        require(user_path(root).is_dir(), f"{root} is not a folder. Give a sweep's, or any that holds runs.")
        found |= {folder.path.resolve(): folder for folder in RunFolder.all_under(Path(root).expanduser())}
    for folder in found.values():
        if not folder.finished:
            print(f"Left out {folder.path}: {folder.error or 'it is not finished.'}")
    finished = [folder for folder in found.values() if folder.finished]
    require(finished, f"There is no finished run in {', '.join(roots)}.")
    publish(finished, user_path(options["output"] or roots[0]), options["by"])


def publish(folders: Sequence[RunFolder], place: Path, by: str | None = None) -> None:
    """Print the boards, and write them to `place` as CSV and Markdown."""
    boards = leaderboards([run_of(folder) for folder in folders], by)
    reads = [run.options.get("data.path") for board in boards for entry in board.entries for run in entry]
    csv, markdown = (output_path(place / f"leaderboard.{suffix}", reads) for suffix in ("csv", "md"))
    tables = [(board.title, board.cells()) for board in boards]
    for recipe, paper in _TABLES.items():
        if runs := [run_of(folder) for folder in folders if recipe_of(folder) == recipe]:
            tables.append((paper.title, paper.cells(runs)))
    console = Console(markup=False, emoji=False, highlight=False, width=_UNBOUNDED)
    for title, (header, *rows) in tables:
        table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*row)
        console.print(f"\n{title}", table, sep="\n")

    import pandas as pd

    frame = pd.DataFrame([record for board in boards for record in board.records()], dtype=object)
    write_table(frame, csv)
    write_text("\n".join(_markdown(*content) for content in tables), markdown)
    print(f"Leaderboard: {csv} and {markdown.name}")
    draw_figures(folders, place)
    if curves := latent_curves(
        [run_of(folder) for folder in folders if recipe_of(folder) == "adapts_latents"]
    ):
        from tsgraft.report.latent_curve import latent_curve_figure

        save_figure(latent_curve_figure(curves), place / "adapts_latents.png")


def run_of(folder: RunFolder) -> Run:
    job, record = folder.job, folder.record
    shown = (*_GROUPS, *record.get("swept", []))
    choices = {group: name for group, name in job.choices.items() if group in shown}
    options = {key: _text(value) for key, value in (choices | job.identity).items() if key != "seed"}
    config, problem = job.config, (record.get("problem"), job.config["stride"])
    return Run(folder.path, config["seed"], options, job.typed, problem, config["objective"], folder.metrics)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _markdown(title: str, cells: list[list[str]]) -> str:
    header, *rows = ([_escaped(cell) for cell in row] for row in cells)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {_escaped(title)}", "", *lines, ""])


def _escaped(text: str) -> str:
    # An underscore inside a word is no markup.
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))

"""The figures of the papers' recipes, from their finished runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tsgraft.core.errors import TsgraftError
from tsgraft.core.files import output_path, replacing
from tsgraft.launch.folder import RunFolder


def recipe_of(folder: RunFolder) -> str:
    return folder.job.choices.get("experiment", "")


def draw_figures(folders: Sequence[RunFolder], place: Path) -> None:
    if not (recipes := sorted({name for name in map(recipe_of, folders) if name.startswith("mal_fig")})):
        return  # without importing torch

    from tsgraft.pipeline import store
    from tsgraft.pipeline.forecaster import Forecaster
    from tsgraft.report.paper_figures import PAPER_FIGURES

    for recipe in filter(PAPER_FIGURES.__contains__, recipes):
        try:
            figure = PAPER_FIGURES[recipe](
                [Forecaster(store.load(f.path)) for f in folders if recipe_of(f) == recipe]
            )
        except TsgraftError as error:
            print(f"There is no figure for {recipe}. {error}")
            continue
        save_figure(figure, place / f"{recipe}.png")


def save_figure(figure: Any, path: Path) -> None:
    with replacing(path := output_path(path)) as temporary:
        figure.savefig(temporary, format="png", dpi=130)
    print(f"Figure: {path}")

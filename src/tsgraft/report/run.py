"""A run's figures, and its report as one HTML file."""

from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from tsgraft.report.contents import Contents
from tsgraft.report.fans import chosen_fans, fan_figure, total_fans
from tsgraft.report.page import write_page, write_untested_page

if TYPE_CHECKING:
    from tsgraft.pipeline.fit import Outcome


def write_report(outcome: "Outcome", path: Path) -> None:
    if contents := _contents(outcome):
        write_page(contents, path, "scores_by_series.csv")
    else:
        write_untested_page(figures(outcome), outcome.overview, outcome.notes, path)


def figures(outcome: "Outcome") -> dict[str, Figure]:
    """Those that apply to the run, by name. They belong to no pyplot window, so nothing needs closing.

    total, forecast, test_forecasts, worst_series, error_by_step, error_by_channel, reliability, latents,
    architecture, masks and saliency.
    """
    if contents := _contents(outcome):
        return contents.figures()
    table, forecast, overview = outcome.data.panel.table, outcome.forecast, outcome.overview
    drawn = {} if forecast is None else {"forecast": fan_figure(chosen_fans(table, forecast))}
    return drawn | ({"total": fan_figure(total_fans(table, overview.by_step))} if overview else {})


def _contents(outcome: "Outcome") -> Contents | None:
    if outcome.evaluation is None:
        return None
    return Contents(outcome.forecaster, outcome.evaluation, outcome.forecast, outcome.overview, outcome.notes)

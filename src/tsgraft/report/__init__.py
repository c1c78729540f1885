"""A run's figures, and its report as one HTML file."""

from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from tsgraft.report.contents import Contents
from tsgraft.report.fans import chosen_fans, fan_figure
from tsgraft.report.page import write_page, write_untested_page

if TYPE_CHECKING:
    from tsgraft.pipeline.fit import Outcome


def write_report(outcome: "Outcome", path: Path) -> None:
    if outcome.evaluation is None:
        write_untested_page(figures(outcome), outcome.notes, path)
    else:
        write_page(Contents(outcome.forecaster, outcome.evaluation, outcome.forecast, outcome.notes), path)


def figures(outcome: "Outcome") -> dict[str, Figure]:
    """Those that apply to the run, by name. They belong to no pyplot window, so nothing needs closing.

    forecast, test_forecasts, worst_series, error_by_step, error_by_channel, reliability, latents,
    architecture, masks and saliency.
    """
    if outcome.evaluation is not None:
        return Contents(outcome.forecaster, outcome.evaluation, outcome.forecast, outcome.notes).figures()
    table, forecast = outcome.data.panel.table, outcome.forecast
    return {} if forecast is None else {"forecast": fan_figure(chosen_fans(table, forecast))}

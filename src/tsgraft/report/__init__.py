"""A run's figures, and its report as one HTML file."""

from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from tsgraft.report.contents import Contents
from tsgraft.report.page import write_page

if TYPE_CHECKING:
    from tsgraft.pipeline.fit import Outcome


def write_report(outcome: "Outcome", path: Path) -> None:
    write_page(Contents.of(outcome), path)


def figures(outcome: "Outcome") -> dict[str, Figure]:
    """Those that apply to the run, by name. They belong to no pyplot window, so nothing needs closing.

    forecast, test_forecasts, error_by_step, error_by_channel, reliability, latents, architecture, masks
    and saliency.
    """
    return Contents.of(outcome).figures()

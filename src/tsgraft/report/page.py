"""report.html: one file, with no script and nothing to fetch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from tsgraft.core import __version__
from tsgraft.core.files import replacing
from tsgraft.pipeline.overview import Overview
from tsgraft.report.accuracy import (
    best_first,
    channel_coverage,
    channel_ratios,
    error_ratio,
    overall_coverage,
)
from tsgraft.report.contents import Contents
from tsgraft.report.style import as_svg, shortened
from tsgraft.report.verdict import judge

_LISTED_CHANNELS = 300


def write_page(contents: Contents, path: Path, scores_file: str) -> None:
    scores, ratios = contents.scores, channel_ratios(contents.details)
    _write(
        path,
        "page.html",
        title=_title(contents),
        verdict=judge(scores, contents.details, contents.stretches, contents.has_intervals),
        contents=contents,
        overview=contents.overview,
        scores_file=scores_file,
        task=contents.forecaster.task,
        ratio=float(error_ratio(scores["test/mse"], scores["test/naive/mse"])),
        ratios=ratios,
        coverage=overall_coverage(scores, contents.details),
        coverages=channel_coverage(contents.details),
        channels_ahead=int((ratios < 1).sum()),
        listed_channels=best_first(ratios)[::-1][:_LISTED_CHANNELS],
        figures=contents.figures(),
        findings=contents.forecaster.model.findings,
        facts=_facts(contents),
    )


def write_untested_page(
    figures: dict[str, Figure], overview: Overview | None, notes: Sequence[str], path: Path
) -> None:
    _write(path, "untested.html", figures, overview=overview, notes=notes)


def _write(path: Path, template: str, figures: dict[str, Figure], **values: Any) -> None:
    values["figures"] = {name: Markup(as_svg(figure)) for name, figure in figures.items()}
    pages = Environment(
        loader=PackageLoader("tsgraft.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": _number, "percent": _percent, "short": shortened}
    pages.filters |= {"signed": _signed, "label": _label, "listed": _listed}
    with replacing(path) as temporary:
        temporary.write_text(
            pages.get_template(template).render(**values), encoding="utf-8", errors="replace"
        )


def _number(value: float | None) -> str:
    """Four significant digits, or all those of a whole part that is longer."""
    if value is None or not np.isfinite(value):
        return "–"
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e12 else f"{value:#.4g}"


def _percent(value: float | None, decimals: int = 0) -> str:
    if value is None or np.isnan(value):
        return "–"
    return f"{value:.{decimals}%}".replace("-", "−") if value < 10 else "over 10×"


def _signed(number: str) -> str:
    return f"+{number}" if number[0].isdigit() else number.replace("-", "−", number[0] == "-")


def _label(value: Any) -> str:
    """A cell of the user's, among words."""
    if pd.isna(value) or value == "":
        return "none"
    if isinstance(value, float):
        return _number(value if value % 1 else int(value))
    return f"“{shortened(value, 40)}”"


def _listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(map(shortened, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _title(contents: Contents) -> str:
    task, ids = contents.forecaster.task, contents.table.ids
    what = shortened(task.schema.targets[0], 60) if task.n_targets == 1 else f"{task.n_targets:,} channels"
    series = f" in {len(ids):,} series" if ids else ""
    return f"Forecast of {what}{series}, {_counted(task.horizon, 'step')} ahead"


def _span(times: pd.Index) -> str:
    if isinstance(times, pd.DatetimeIndex):
        whole_days = not (times.hour | times.minute | times.second).any()
        times = times.strftime(
            "%Y-%m-%d" if whole_days else "%Y-%m-%d %H:%M:%S" if times.second.any() else "%Y-%m-%d %H:%M"
        )
    return f"{times[0]} to {times[1]}"


def _facts(contents: Contents) -> dict[str, Any]:
    fitted, task, table = contents.forecaster.fitted, contents.forecaster.task, contents.table
    first, last = contents.test_cutoffs
    parts = {"Data": (table.ticks.min(), table.ticks.max())}
    if table.ticks.min() < fitted.split.val < fitted.split.test <= first + 1:
        parts["Training part"] = (table.ticks.min(), fitted.split.val - 1)
        parts["Validation part"] = (fitted.split.val, fitted.split.test - 1)
    parts["Test part"] = (first + 1, last + task.horizon)
    names = {"MSE": "mse", "MAE": "mae", "pinball": "pinball", "CRPS": "crps", "ECE": "ece"}
    facts = {
        "Model": fitted.recipe["model"]["_target_"].rpartition(".")[2],
        "Backbone": ", ".join(Path(str(options.get("name"))).name for options in fitted.recipe["backbones"]),
        "Context": _counted(task.context, "step"),
        "Covariates": _listed(task.schema.past + task.schema.known + task.schema.static),
        **{name: _span(table.times(np.array(ticks))) for name, ticks in parts.items()},
        "Test scores, standardised": ", ".join(
            f"{name} {_number(contents.scores[f'test/{key}'])}" for name, key in names.items()
        ),
        "Made by": f"tsgraft {__version__}",
    }
    return {name: value for name, value in facts.items() if value}

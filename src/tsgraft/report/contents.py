"""What a report is made from, and the figures that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tsgraft.data.splits import cutoffs_between
from tsgraft.data.table import Table
from tsgraft.data.windows import Windows
from tsgraft.pipeline.effects import Effects, covariate_effects
from tsgraft.pipeline.misses import EvaluationWithMisses
from tsgraft.pipeline.overview import Overview
from tsgraft.pipeline.tables import forecast_table
from tsgraft.report import accuracy, growth
from tsgraft.report.fans import MOST_FANS, Fan, fan_ahead, fan_figure, paired, total_fans
from tsgraft.report.latents import latent_figure

if TYPE_CHECKING:
    from tsgraft.pipeline.forecaster import Forecaster

_WORST, _WORST_DRAWN = 5, 3  # by each score


@dataclass
class Contents:
    """Nothing here talks to other ranks, so rank 0 can use it alone."""

    forecaster: "Forecaster"
    evaluation: EvaluationWithMisses  # of the test part
    forecast: pd.DataFrame | None
    overview: Overview | None
    notes: Sequence[str]

    @cached_property
    def details(self) -> dict[str, Any]:
        details = self.evaluation.details()
        return details | {key: self._with_naive(details[key]) for key in ("by_step", "by_channel")}

    @cached_property
    def naive(self) -> str:
        """The forecast to beat: the last season, unless the last value did better."""
        scores = self.evaluation.scores("test")
        return (
            "seasonal"
            if scores.get("test/seasonal/mse", np.inf) < scores["test/persistence/mse"]
            else "persistence"
        )

    def _with_naive(self, scores: dict[str, Any]) -> dict[str, Any]:
        return scores | {key.replace(f"{self.naive}/", "naive/"): value for key, value in scores.items()}

    @cached_property
    def worst(self) -> dict[str, pd.DataFrame]:
        """The series with the largest error, and those whose intervals fell shortest."""
        if self.table.ids is None and self.forecaster.task.n_targets <= MOST_FANS:
            return {}
        scores = self.evaluation.by_series()
        # Channels may lie around zero, where a share of the actuals means nothing.
        error = "mase" if self.table.ids is None else "wape"
        narrow = scores[(scores["coverage_80"].round(2) < 0.8) & self.has_intervals]
        found = {
            "error": scores.dropna(subset=error).nlargest(_WORST, error),
            "coverage": narrow.nsmallest(_WORST, "coverage_80"),
        }
        return {reason: rows for reason, rows in found.items() if len(rows)}

    @cached_property
    def effects(self) -> Effects:
        """Of the weights that make the forecasts to come."""
        return covariate_effects(self.forecaster.fitted.refitted, self.evaluation.tested_windows)

    @property
    def first_window(self) -> Windows:
        return self.evaluation.examples[0][0]

    @property
    def table(self) -> Table:
        return self.first_window.panel.table

    @property
    def test_cutoffs(self) -> tuple[int, int]:
        """The ticks of the first and the last."""
        return int(self.first_window.ticks[0]), int(self.evaluation.examples[-1][0].ticks[0])

    @property
    def stretches(self) -> int:
        """How many test periods of one horizon do not overlap."""
        first, last = self.test_cutoffs
        return min(self.evaluation.windows, 1 + (last - first) // self.forecaster.task.horizon)

    @cached_property
    def scores(self) -> dict[str, float]:
        return self._with_naive(self.evaluation.scores("test"))

    @property
    def has_intervals(self) -> bool:
        return self.forecaster.fitted.calibrator.enabled or self.scores["test/width_80"] > 0

    @cached_property
    def grown(self) -> growth.Findings | None:
        """None unless a block was kept."""
        grown = self.forecaster.model.findings.get("mal")
        return grown if grown and grown["totals"]["blocks"] else None

    def figures(self) -> dict[str, Figure]:
        drawn = {
            "total": fan_figure(total_fans(self.table, self.overview.by_step)) if self.overview else None,
            "forecast": self._forecast_figure(),
            "test_forecasts": self._test_figure(),
            "worst_series": self._worst_figure(),
            "error_by_step": accuracy.step_figure(self.details),
            "error_by_channel": accuracy.channel_figure(self.details),
            "reliability": accuracy.reliability_figure(self.details) if self.has_intervals else None,
            "latents": self._latent_figure(),
        }
        if grown := self.grown:
            drawn["architecture"] = growth.architecture_figure(grown)
            drawn |= {"masks": growth.mask_figure(grown), "saliency": growth.saliency_figure(grown)}
        return {name: figure for name, figure in drawn.items() if figure is not None}

    def _choice(self, forecasts: int) -> list[tuple[int, int, str]]:
        """Forecast, channel and remark of each fan. Where not all channels fit, they go from best to worst."""
        channels, remarks = list(range(self.forecaster.task.n_targets)), {}
        ratios = np.where(accuracy.are_flat(self.details), np.nan, accuracy.channel_ratios(self.details))
        if len(channels) > MOST_FANS and len(ranked := accuracy.best_first(ratios)) > 1:
            channels, remarks = ranked, {ranked[0]: "best", ranked[-1]: "worst"}
        return [(which, channel, remarks.get(channel, "")) for which, channel in paired(forecasts, channels)]

    def _forecast_figure(self) -> Figure | None:
        if self.forecast is None:
            return None
        choice = self._choice(len(self.table.bounds) - 1)
        return fan_figure([fan_ahead(self.table, self.forecast, *fan) for fan in choice])

    def _worst_figure(self) -> Figure | None:
        reasons: dict[int, list[str]] = {}
        for reason, rows in self.worst.items():
            for place in rows.index[:_WORST_DRAWN]:
                reasons.setdefault(place, []).append(reason)
        fans = []
        for place, own in reasons.items():
            cutoff, rows = self.evaluation.largest_miss(place)
            fans.append(Fan(self.table, cutoff, place % self.forecaster.task.n_targets, rows, ", ".join(own)))
        return fan_figure(fans) if fans else None

    def _test_figure(self) -> Figure:
        examples, targets = self.evaluation.examples, self.forecaster.task.n_targets
        tables = [forecast_table(batch, drawn, drawn.levels, backtest=True) for batch, drawn in examples]
        return fan_figure(
            [
                Fan(
                    self.table,
                    examples[which][0].cutoffs[0],
                    channel,
                    tables[which][channel::targets],
                    remark,
                )
                for which, channel, remark in self._choice(len(examples))
            ]
        )

    def _latent_figure(self) -> Figure | None:
        # The graft holds an adapter for each backbone, and uses those that proved themselves.
        model: Any = self.forecaster.model
        used = (
            [model.members[name] for name in model.in_use()] if hasattr(model, "in_use") else model.modules()
        )
        parts = (part for part in used if getattr(part, "adapted", True))
        encode = next((part.latents for part in parts if callable(getattr(part, "latents", None))), None)
        if not callable(encode):
            return None
        panel, split = self.first_window.panel, self.forecaster.fitted.split
        ticks, (first, last) = self.table.ticks, self.test_cutoffs
        history = min(panel.task.context, max(2, int(np.median(split.training_rows(self.table))) // 2))
        train = cutoffs_between(self.table, panel.task.horizon, None, split.val, history)
        test = np.flatnonzero((ticks > first) & (ticks <= last + panel.task.horizon))
        if not len(train):  # later data, without the rows of the fit
            return None
        return latent_figure(encode, Windows.at(panel, train), Windows.at(panel, test))

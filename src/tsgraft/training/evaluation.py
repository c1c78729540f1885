"""Scoring a model along a split."""

from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from tsgraft.core.forecast import DECILES, SCORED_LEVELS, Forecast
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.metrics.quoted import QuotedScores, ratios
from tsgraft.metrics.scores import By, EnergyScore, PointScores, QuantileScores
from tsgraft.training.calibrated import Calibrated
from tsgraft.training.model import forecast

_ENERGY_PATHS = 16
_EXAMPLES = 4


def persistence(batch: Windows) -> Forecast:
    """The last observed value, repeated."""
    task = batch.panel.task
    last = carry_forward(batch.context[..., : task.n_targets])[:, -1:]
    return Forecast(last.expand(-1, task.horizon, -1))


def seasonal_naive(batch: Windows) -> Forecast:
    """The last season, repeated; the last value where that has a gap."""
    task = batch.panel.task
    last = batch.recent(task.season)[:, torch.arange(task.horizon) % task.season, : task.n_targets]
    return Forecast(last.where(~last.isnan(), persistence(batch).mean))


class Evaluation:
    """Takes batches of `windows` in order of time, and scores the model and its references on them.

    Ranks share the model's work and then all hold every forecast, so each window counts once.
    """

    def __init__(
        self, tested: Calibrated, windows: Windows, scored_step: int | None = None, compare: bool = True
    ) -> None:
        model = self.model = tested.model
        self.rolling, self.scored_step, self.compare = tested.rolling(windows), scored_step, compare
        self.references = {"persistence": persistence} | (model.references() if compare else {})
        if compare and 1 < model.task.season <= model.task.history:
            self.references["seasonal"] = seasonal_naive
        self.table, shape = windows.panel.table, (model.task.horizon, model.task.n_targets)
        self.quoted = QuotedScores(*shape, len(self.table.bounds) - 1, sync_on_compute=False)
        self.points = {name: PointScores(*shape, sync_on_compute=False) for name in ("", *self.references)}
        self.quantiles, self.uncalibrated = (QuantileScores(*shape, sync_on_compute=False) for _ in range(2))
        self.energy = EnergyScore(sync_on_compute=False)
        self.windows = 0
        self.examples: list[tuple[Windows, Forecast]] = []  # a few windows, spread over the split, to draw
        self._example_rows = windows.cutoffs[torch.linspace(0, len(windows) - 1, _EXAMPLES).long().numpy()]

    @torch.no_grad()
    def update(self, batch: Windows, levels: tuple[float, ...] = (), raw: Forecast | None = None) -> Forecast:
        """Score a batch, and return its calibrated forecast at the scored levels and at `levels`."""
        raw = raw or forecast(self.model, batch)
        made = self.rolling(batch, tuple(sorted({*SCORED_LEVELS, *levels})), _ENERGY_PATHS, raw)
        target = batch.actual
        if self.scored_step is not None:
            target = torch.full_like(target, torch.nan)
            target[:, self.scored_step - 1] = batch.actual[:, self.scored_step - 1]
        targets = slice(target.shape[-1])
        naive_error = torch.from_numpy(batch.panel.scaler.naive_error[batch.series, None, targets])
        means = {"": made.mean} | {name: forecast(f, batch).mean for name, f in self.references.items()}
        if raw.backbone is not None and self.compare:
            means["backbone"] = raw.backbone
            self.points.setdefault("backbone", PointScores(*target.shape[1:], sync_on_compute=False))
        for name, mean in means.items():
            self.points[name].update(mean, target, batch.scale[..., targets], naive_error)
        self.quantiles.update(made, target)
        self._quote(batch, made, target.isnan().cpu())
        if raw.quantiles is not None and self.rolling.calibrator.enabled:
            self.uncalibrated.update(raw, target)
        if made.samples is not None:
            self.energy.update(made.samples, target)
        self.windows += len(batch)
        made = replace(made, samples=None)
        for row in (row for row, cutoff in enumerate(batch.cutoffs) if cutoff in self._example_rows):
            self.examples.append((batch[row : row + 1], made[row : row + 1].map(torch.clone)))
        return made

    def _quote(self, batch: Windows, made: Forecast, unscored: Tensor) -> None:
        loc, scale = (part[..., : unscored.shape[-1], None] for part in (batch.loc, batch.scale))
        deciles = Forecast(made.mean, made.at(DECILES), DECILES)
        raw = deciles.map(lambda values: torch.addcmul(loc, values.cpu().double(), scale))
        actual = torch.from_numpy(batch.raw_target).masked_fill(unscored, torch.nan)
        unit = torch.from_numpy(self.table.seasonal_errors[batch.cutoffs, None])
        self.quoted.update(raw, actual, unit, torch.from_numpy(batch.series))

    def by_series(self) -> pd.DataFrame:
        """A row for each series and channel that was scored, in the data's units."""
        sums, targets = self.quoted.by_series.flatten(0, 1).numpy(), self.model.task.schema.targets
        ids = {} if self.table.ids is None else {"id": self.table.id_labels.repeat(len(targets))}
        table = pd.DataFrame(ids | {"channel": targets * (len(sums) // len(targets))} | ratios(sums))
        return table[table["values"] > 0]

    def scores(self, prefix: str) -> dict[str, float]:
        """Flat, such as `test/mse` and `test/persistence/mse`."""
        flat = self._scores("all")
        if self.energy.update_count:
            flat["energy"] = self.energy.compute().item()
        return {f"{prefix}/{name}": value for name, value in (flat | {"windows": self.windows}).items()}

    def details(self) -> dict[str, Any]:
        """Every score by step and by channel, and the points of the reliability diagram."""
        reliability = {"nominal": list(DECILES), "observed": self.quantiles.reliability().tolist()}
        if self.uncalibrated.update_count:
            reliability["uncalibrated"] = self.uncalibrated.reliability().tolist()
        return {
            "channels": list(self.model.task.schema.targets),
            "by_step": self._scores("step"),
            "by_channel": self._scores("channel"),
            "reliability": reliability,
        }

    def _scores(self, by: By) -> dict[str, Any]:
        scores = self.points[""].by(by) | self.quantiles.by(by) | self.quoted.by(by)
        others: dict[str, Any] = {name: metric for name, metric in self.points.items() if name}
        if self.uncalibrated.update_count:
            others["uncalibrated"] = self.uncalibrated
        for name, metric in others.items():
            scores |= {f"{name}/{key}": value for key, value in metric.by(by).items()}
        return {key: value.tolist() for key, value in scores.items()}

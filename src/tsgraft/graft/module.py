"""The graft: frozen backbones, a blend with simple forecasts, and MAL's blocks on what they still get wrong."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tsgraft.backbones.base import Backbone
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import errors, masked_mse
from tsgraft.data.windows import Windows
from tsgraft.graft.blend import Blend
from tsgraft.graft.credit import helpers
from tsgraft.graft.features import StepFeatures
from tsgraft.graft.members import SPREAD_LEVELS, Rootstock, assemble
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import describe
from tsgraft.mal.growing import GrowingModule
from tsgraft.mal.network import Network
from tsgraft.mal.settings import Growth
from tsgraft.mal.stage import GrowthStage
from tsgraft.training.stage import ClosedForm, Stage

_FEATURE_VALUES = 2**25  # held for the blocks' training, and as many for their validation
_MOST_EXAMPLES = 32_768
_CHUNK_VALUES = 2**22


class Graft(GrowingModule):
    weights: Tensor  # [time, target, member]
    pull: Tensor  # how far the intervals' centre lies from the graft's mean toward the backbones' own

    def __init__(
        self,
        task: Task,
        backbones: Sequence[Backbone],
        adapt: Sequence[str] = ("ttm",),
        descent: Mapping[str, Any] | None = None,
        folds: int = 3,
        min_weight: float = 0.05,
        leads: int = 3,
        residual_series: int = 2048,
        network: Mapping[str, Any] | None = None,
        growth: Mapping[str, Any] | None = None,
        refit: bool = True,
    ) -> None:
        super().__init__(task, refit)
        require(folds >= 2, f"model.folds must be at least 2, not {folds}.")
        self.folds, self.min_weight, self.residual_series = folds, min_weight, residual_series
        self._members = assemble(task, backbones, adapt, descent or {})
        self.members = nn.ModuleDict(self._members)
        self.register_buffer("weights", torch.zeros(task.horizon, task.n_targets, len(self.members)))
        self.register_buffer("pull", torch.zeros(()))
        options = {"lags": 2, **(network or {})}
        self.features = StepFeatures(task, [*self.members], leads, options["lags"])
        self.network = Network(task.n_targets, features=len(self.features), outputs=1, **options)
        self.growth = Growth.of({"folds": folds, **(growth or {})})
        self._validated: dict[str, Forecast] = {}

    def forward(self, batch: Windows) -> Forecast:
        return self._joined(batch, {name: self._members[name](batch) for name in self._in_use()})

    def references(self) -> dict[str, Callable[[Windows], Forecast]]:
        name, first = next(iter(self._members.items()))
        return first.references() if name in self._in_use() else {}

    def _in_use(self) -> list[str]:
        used = self.weights.flatten(0, 1).amax(0).tolist()
        return [name for name, weight in zip(self.members, used, strict=True) if weight > 0]

    def _blended(self, forecasts: Mapping[str, Forecast]) -> tuple[Tensor, Tensor]:
        """The members' means [batch, time, target, member], with the blend for any not in use, and the blend."""
        weights = dict(zip(self.members, self.weights.unbind(-1), strict=True))
        blend = torch.stack([weights[name] * forecast.mean for name, forecast in forecasts.items()]).sum(0)
        return torch.stack(
            [forecasts[name].mean if name in forecasts else blend for name in weights], -1
        ), blend

    def _joined(self, batch: Windows, forecasts: Mapping[str, Forecast]) -> Forecast:
        members, mean = self._blended(forecasts)
        if self.network.depth:
            grown = [self.network(self.features(batch[p], members[p], mean[p])) for p in self._chunks(batch)]
            mean = mean + torch.cat(grown, 1).view(self.task.n_targets, len(batch), -1).permute(1, 2, 0)
        spread = [forecast for forecast in forecasts.values() if forecast.quantiles is not None]
        if not spread:
            return Forecast(mean)
        shifted = [f.at(SPREAD_LEVELS) + ((1 - self.pull) * (mean - f.mean))[..., None] for f in spread]
        return Forecast(mean, torch.stack(shifted).mean(0), SPREAD_LEVELS)

    def _chunks(self, windows: Windows) -> list[slice]:
        values = self.task.horizon * self.task.n_targets * self.features.steps * len(self.features)
        return windows.slices(max(1, _CHUNK_VALUES // values))

    def stages(self, data: WindowDataModule) -> list[Stage]:
        self._validated, self._sample = {}, data.val_sample
        # Neighbouring windows overlap, so validation holds far fewer independent ones.
        self._independent = len(data.val) / self.task.horizon + len(np.unique(data.val.series))
        stages: list[Stage] = []
        for name, member in self._members.items():
            member.schedule = self.schedule
            stages += member.stages(data)
            if isinstance(member, Rootstock) and member.tries_adapter:
                stages.append(ClosedForm("adapter verdict", partial(self._judge_adapter, name, member)))
        stages.append(ClosedForm("blend", self._fit_blend))
        if self.growth.max_blocks:
            # A gain on few independent windows is mostly luck, so short data must show more.
            growth = replace(self.growth, min_gain=max(self.growth.min_gain, min(0.4, 2 / self._independent)))
            stages.append(
                GrowthStage(
                    self.network, partial(self._examples, data), growth, self.schedule, self._note_growth
                )
            )
        return [*stages, ClosedForm("interval centre", self._fit_pull)]

    def _validation(self, names: Sequence[str]) -> dict[str, Forecast]:
        """The members' forecasts of the validation sample, each computed once."""
        for name in names:
            if name not in self._validated:
                self._validated[name] = self.forecast(self._sample, self._members[name])
        return {name: self._validated[name] for name in names}

    @torch.no_grad()
    def validation_forecast(self) -> Forecast:
        forecasts, sample = self._validation(self._in_use()), self._sample
        parts = [self._joined(sample[p], {k: f[p] for k, f in forecasts.items()}) for p in sample.slices()]
        return Forecast.cat(parts)

    def refit_on(self, windows: Windows) -> None:
        self._members["ridge"].refit_on(windows)

    def on_fit_end(self) -> None:
        self._validated = {}

    def _fit_pull(self) -> None:
        """The blend aims at the mean, and a backbone's quantiles are often better placed about the median."""
        medians = []
        for pull in (0, 1):
            self.pull.fill_(pull)
            medians.append(self.validation_forecast().at((0.5,))[..., 0])
        pulls = (0.0, 0.25, 0.5, 0.75)
        losses = [
            errors(medians[0].lerp(medians[1], pull), self._sample.target).abs().sum().item()
            for pull in pulls
        ]
        self.pull.fill_(pulls[int(np.argmin(losses))])

    def _note(self, stage: str, forecast: Tensor, before: float | None, kept: bool) -> float:
        score = masked_mse(forecast, self._sample.target).item()
        gain = 1 - score / before if before else None
        self.findings.setdefault("gains", []).append(
            {"stage": stage, "val_mse": score, "gain": gain, "kept": kept}
        )
        return score

    def _judge_adapter(self, name: str, member: Rootstock) -> None:
        bare = self._validation([name])[name]
        adapted = self.forecast(self._sample, member.through_adapter) if member.adapter_has_moved() else bare
        before, after = (errors(f.mean, self._sample.target).square().sum((1, 2)) for f in (bare, adapted))
        won = sum(bool(fold.sum() > 0) for fold in (before - after).tensor_split(self.folds))
        kept = won > self.folds / 2 and bool(after.sum() < before.sum() * (1 - 0.25 / self._independent))
        member.adapted.fill_(kept)
        self._validated[name] = adapted if kept else bare
        self._note(
            f"adapter on {name}", adapted.mean, masked_mse(bare.mean, self._sample.target).item(), kept
        )

    def _fit_blend(self) -> None:
        names = [*self.members]
        forecasts = self._validation(names)
        gaps = torch.stack(
            [errors(forecast.mean, self._sample.target) for forecast in forecasts.values()], -1
        )
        blend, kept = Blend(gaps, self._independent, self.folds), list(range(len(names)))
        while True:
            overall = blend.overall(kept)
            costly = [
                (overall[i], m) for i, m in enumerate(kept) if isinstance(self._members[names[m]], Rootstock)
            ]
            if not costly or min(costly)[0] >= self.min_weight or len(kept) == 1:
                break
            kept.remove(min(costly)[1])
        self.weights.zero_()[..., kept] = blend.weights(kept).to(self.weights)
        used = self._in_use()
        for stage in self.findings.get("gains", ()):  # an adapter goes with its backbone
            stage["kept"] &= stage["stage"].removeprefix("adapter on ") in used
        best = min(self._note(name, f.mean, None, name in used) for name, f in forecasts.items())
        self._note("blend", self._blended(forecasts)[1], best, True)
        self.findings["weights"] = dict(zip(names, self.weights.mean((0, 1)).tolist(), strict=True))

    @torch.no_grad()
    def _examples(self, data: WindowDataModule) -> tuple[Examples, Examples]:
        windows = data.train.thinned(int(np.clip(self.residual_series // self.task.n_targets, 64, 1024)))
        train = self._blended({name: self.forecast(windows, self._members[name]) for name in self._in_use()})
        self.features.fit(windows, *train)
        return self._cells(windows, *train), self._validation_cells()

    def _validation_cells(self) -> Examples:
        return self._cells(self._sample, *self._blended(self._validation(self._in_use())))

    def _cells(self, windows: Windows, members: Tensor, blend: Tensor) -> Examples:
        room = min(
            _MOST_EXAMPLES,
            _FEATURE_VALUES // (self.task.n_targets * self.features.steps * len(self.features)),
        )
        parts = []
        for part in self._chunks(windows):
            batch = windows[part]
            offset, target = (x.permute(2, 0, 1).flatten(1)[..., None] for x in (blend[part], batch.target))
            examples = Examples(self.features(batch, members[part], blend[part]), offset, target)
            parts.append(examples.thinned(max(1, room * len(batch) // len(windows))))
        return Examples.cat(parts)

    def _note_growth(self, summary: list[dict[str, Any]]) -> None:
        val = self._validation_cells() if self.network.depth else None
        self.findings["helpers"] = helpers(self.network, self.features, val, summary) if val else {}
        named = [grown | {"feature_names": self.features.names(n)} for n, grown in enumerate(summary)]
        self.findings["mal"] = describe(self.network, named, self.task.schema.targets, features=())
        forecast = self.validation_forecast()
        self._note(
            "grown blocks", forecast.mean, self.findings["gains"][-1]["val_mse"], bool(self.network.depth)
        )

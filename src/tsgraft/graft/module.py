"""Fitting the graft: adapters, the blend, grown blocks and the intervals' centre."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tsgraft.adapts.fitting import adapter_stage, initialise
from tsgraft.backbones.base import Backbone
from tsgraft.core.errors import require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import errors, masked_mse
from tsgraft.data.windows import Windows
from tsgraft.graft.blend import Blend
from tsgraft.graft.credit import helpers
from tsgraft.graft.members import Rootstock, assemble
from tsgraft.graft.model import Grafted
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import describe
from tsgraft.mal.growing import GrowingModule
from tsgraft.mal.settings import Growth
from tsgraft.training.model import forecast
from tsgraft.training.stage import ClosedForm, OptimizerSettings, Stage

_FEATURE_VALUES = 2**25  # held for the blocks' training, and as many for their validation
_MOST_EXAMPLES = 32_768


class Graft(GrowingModule):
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
        **training: Any,
    ) -> None:
        require_counts("model.", 2, folds=folds)
        super().__init__(task, Growth.of({"folds": folds, **(growth or {})}), refit, **training)
        self.folds, self.min_weight, self.residual_series = folds, min_weight, residual_series
        self.descent, self.least_gain = OptimizerSettings.of(descent), self.growth.min_gain
        self.check_windows = max(32, self.descent.check_series // task.n_channels)
        self.model = Grafted(task, assemble(task, backbones, adapt), leads, **(network or {}))
        self.model.network.reserve(self.growth.max_blocks)

    def setup(self, stage: str) -> None:
        self._validated: dict[str, Forecast] = {}
        super().setup(stage)

    def stages(self, data: WindowDataModule) -> list[Stage]:
        self._sample = data.val_sample
        # Neighbouring windows overlap, so validation holds far fewer independent ones.
        self._independent = len(data.val) / self.task.horizon + len(np.unique(data.val.series))
        # A gain on few independent windows is mostly luck, so short data must show more.
        self.growth = replace(self.growth, min_gain=max(self.least_gain, min(0.4, 2 / self._independent)))
        stages: list[Stage] = [ClosedForm("afresh", lambda: self.findings.update({"gains": []}))]
        for name, member in self.model.members.items():
            if isinstance(member, Rootstock):
                stages.append(ClosedForm("start", partial(self._start, name, member)))
            if isinstance(member, Rootstock) and member.tries_adapter:
                stages.append(adapter_stage(self, member, member.loss, self.descent, "adapter"))
                stages.append(ClosedForm("adapter verdict", partial(self._judge_adapter, name, member)))
        stages.append(ClosedForm("ridge", lambda: self.model.members["ridge"].fit(data)))
        stages.append(ClosedForm("blend", self._fit_blend))
        if self.growth.max_blocks:
            stages = self.then_growth(stages, partial(self._examples, data))
        return [*stages, ClosedForm("interval centre", self._fit_pull)]

    def _start(self, name: str, member: Rootstock) -> None:
        """Until the blend is fitted, the graft is the backbone whose adapter trains."""
        initialise(member, self.data, self.schedule)
        member.adapted.fill_(member.tries_adapter)
        self.model.weights.zero_()[..., [*self.model.members].index(name)] = 1
        self._validated.pop(name, None)

    def _validation(self, names: Sequence[str]) -> dict[str, Forecast]:
        """The members' forecasts of the validation sample, each computed once."""
        for name in names:
            if name not in self._validated:
                self._validated[name] = forecast(self.model.members[name], self._sample)
        return {name: self._validated[name] for name in names}

    @torch.no_grad()
    def validation_forecast(self, windows: Windows) -> Forecast:
        if not {*self.model.in_use()} <= {*self._validated}:
            return super().validation_forecast(windows)
        parts = []
        for batch in windows.batches():
            rows = np.searchsorted(self._sample.index, batch.index)
            parts.append(self.model.joined(batch, {k: self._validated[k][rows] for k in self.model.in_use()}))
        return Forecast.cat(parts)

    def _fit_pull(self) -> None:
        """The blend aims at the mean, and a backbone's quantiles are often better placed about the median."""
        self._validation(self.model.in_use())
        medians = []
        for pull in (0, 1):
            self.model.pull.fill_(pull)
            medians.append(self.validation_forecast(self._sample).at((0.5,))[..., 0])
        pulls = (0.0, 0.25, 0.5, 0.75)
        losses = [
            errors(medians[0].lerp(medians[1], pull), self._sample.target).abs().sum().item()
            for pull in pulls
        ]
        self.model.pull.fill_(pulls[int(np.argmin(losses))])

    def _note(self, stage: str, mean: Tensor, before: float | None, kept: bool) -> float:
        score = masked_mse(mean, self._sample.target).item()
        gain = 1 - score / before if before else None
        self.findings.setdefault("gains", []).append(
            {"stage": stage, "val_mse": score, "gain": gain, "kept": kept}
        )
        return score

    def _judge_adapter(self, name: str, member: Rootstock) -> None:
        member.adapted.fill_(False)
        bare = self._validation([name])[name]
        adapted = forecast(member.at_mean, self._sample) if member.adapter_has_moved() else bare
        before, after = (errors(f.mean, self._sample.target).square().sum((1, 2)) for f in (bare, adapted))
        won = sum(bool(fold.sum() > 0) for fold in (before - after).tensor_split(self.folds))
        kept = won > self.folds / 2 and bool(after.sum() < before.sum() * (1 - 0.25 / self._independent))
        member.adapted.fill_(kept)
        self._validated[name] = adapted if kept else bare
        self._note(
            f"adapter on {name}", adapted.mean, masked_mse(bare.mean, self._sample.target).item(), kept
        )

    def _fit_blend(self) -> None:
        names = [*self.model.members]
        forecasts = self._validation(names)
        gaps = torch.stack([errors(f.mean, self._sample.target) for f in forecasts.values()], -1)
        blend, kept = Blend(gaps, self._independent, self.folds), list(range(len(names)))
        while True:
            overall = blend.overall(kept)
            costly = [
                (overall[i], m)
                for i, m in enumerate(kept)
                if isinstance(self.model.members[names[m]], Rootstock)
            ]
            if not costly or min(costly)[0] >= self.min_weight or len(kept) == 1:
                break
            kept.remove(min(costly)[1])
        self.model.weights.zero_()[..., kept] = blend.weights(kept).to(self.model.weights)
        used = self.model.in_use()
        for stage in self.findings.get("gains", ()):  # an adapter goes with its backbone
            stage["kept"] &= stage["stage"].removeprefix("adapter on ") in used
        best = min(self._note(name, f.mean, None, name in used) for name, f in forecasts.items())
        self._note("blend", self.model.blended(forecasts)[1], best, True)
        self.findings["weights"] = dict(zip(names, self.model.weights.mean((0, 1)).tolist(), strict=True))

    @torch.no_grad()
    def _examples(self, data: WindowDataModule) -> tuple[Examples, Examples]:
        windows = data.train.thinned(int(np.clip(self.residual_series // self.task.n_targets, 64, 1024)))
        train = self.model.blended(
            {name: forecast(self.model.members[name], windows) for name in self.model.in_use()}
        )
        if self.model.network.is_empty:  # blocks that stand already were grown on these features
            self.model.features.fit(windows, *train)
        return self._cells(windows, *train), self._validation_cells()

    def _validation_cells(self) -> Examples:
        return self._cells(self._sample, *self.model.blended(self._validation(self.model.in_use())))

    def _cells(self, windows: Windows, members: Tensor, blend: Tensor) -> Examples:
        room = min(
            _MOST_EXAMPLES,
            _FEATURE_VALUES // (self.task.n_targets * self.model.features.steps * len(self.model.features)),
        )
        parts = []
        for part in self.model.chunks(windows):
            batch = windows[part]
            offset, target = (x.permute(2, 0, 1).flatten(1)[..., None] for x in (blend[part], batch.target))
            examples = Examples(self.model.features(batch, members[part], blend[part]), offset, target)
            parts.append(examples.thinned(max(1, room * len(batch) // len(windows))))
        return Examples.cat(parts)

    def report(self, summary: list[dict[str, Any]]) -> None:
        blend = self.model.blended(self._validation(self.model.in_use()))[1]
        val = self._validation_cells() if self.model.network.depth else None
        self.findings["gains"] = [g for g in self.findings["gains"] if g["stage"] != "grown blocks"]
        self.findings["helpers"] = (
            helpers(self.model.network, self.model.features, val, summary) if val else {}
        )
        named = [grown | {"feature_names": self.model.features.names(n)} for n, grown in enumerate(summary)]
        self.findings["mal"] = describe(self.model.network, named, self.task.schema.targets, features=())
        mean = self.validation_forecast(self._sample).mean
        self._note(
            "grown blocks",
            mean,
            masked_mse(blend, self._sample.target).item(),
            bool(self.model.network.depth),
        )

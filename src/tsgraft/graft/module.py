"""Fitting the graft: the members, their blend, the grown blocks, and the rootstock's share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tsgraft.adapts.fitting import adapter_stage, initialise
from tsgraft.backbones.base import Backbone
from tsgraft.core.errors import require_choice, require_counts
from tsgraft.core.findings import Gain
from tsgraft.core.forecast import DECILES, Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import masked_mse
from tsgraft.data.splits import cutoffs_between
from tsgraft.data.windows import Windows
from tsgraft.graft.assembly import Parts
from tsgraft.graft.blend import JUDGED, blend_weights
from tsgraft.graft.credit import helpers
from tsgraft.graft.members import BackboneMember, prior_weights
from tsgraft.graft.regressor import BATCH, RegressorStage
from tsgraft.graft.residuals import residual_examples
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import describe
from tsgraft.mal.growing import GrowingModule
from tsgraft.mal.settings import Growth
from tsgraft.metrics.pinball import pinball
from tsgraft.training.model import forecast
from tsgraft.training.stage import ClosedForm, OptimizerSettings, Stage

_AMPLE = 10  # independent windows, from which adapters and blocks are tried and a costly member may go
_LEAST_TOKENS = 40  # that a judged series counts as: a few hundred short ones say as much as thousands
_LEAST_ROWS = 4  # of history, in a window that is judged
_PRICE = 0.01 / 50_000  # the share of the loss that the rootstock must remove, for each token of the test


class Graft(GrowingModule):
    optimizer_class = torch.optim.AdamW
    needs_validation = False

    def __init__(
        self,
        task: Task,
        backbones: Sequence[Backbone],
        views: Sequence[str] = Parts.views,
        members: Sequence[str] = Parts.members,
        adapt: Sequence[str] = Parts.adapt,
        regressor: Mapping[str, Any] | None = None,
        regressors: int = Parts.regressors,
        descent: Mapping[str, Any] | None = None,
        validation_tokens: int = 14_000,
        folds: int = 3,
        min_weight: float = 0.05,
        leads: int = Parts.leads,
        residual_series: int = 2048,
        network: Mapping[str, Any] | None = None,
        growth: Mapping[str, Any] | None = None,
        refit: bool = True,
        **training: Any,
    ) -> None:
        require_counts("model.", 2, folds=folds, validation_tokens=validation_tokens)
        settings = {"folds": folds, "likelihood": "pinball", "output": "gradient", **(growth or {})}
        super().__init__(task, Growth.of(settings), refit, **training)
        require_choice("model.growth.likelihood", self.growth.likelihood, ("pinball", "gaussian"))
        self.min_weight, self.residual_series = min_weight, residual_series
        self.descent, self.least_gain = OptimizerSettings.of(descent), self.growth.min_gain
        self.validation_tokens, self.check_windows = (
            validation_tokens,
            max(32, self.descent.check_series // task.n_channels),
        )
        parts = Parts(views, members, adapt, regressor, regressors, leads, network, growth)
        self.regressor, self.model = parts.descent, parts.joined(task, backbones, self.schedule)
        self.model.network.reserve(self.growth.max_blocks)

    def setup(self, stage: str) -> None:
        self._validated: dict[str, Forecast] = {}
        self._joined: Forecast | None = None
        super().setup(stage)

    def _between(self, first: int, end: int | None) -> Windows:
        """Members scale each window by itself, so even a young series is judged."""
        cutoffs = cutoffs_between(self._data.panel.table, self.task.horizon, first, end, _LEAST_ROWS)
        return Windows.at(self._data.panel, cutoffs)

    def _read(self, data: WindowDataModule) -> None:
        self._data = data
        self._val = self._between(data.split.val, data.split.test)
        self._sample = data.sampled(self._val)[0]
        self._independent = len(self._val) / self.task.horizon + len(np.unique(self._val.series))

    def validation_windows(self) -> Windows:
        return self._sample.thinned(self.check_windows)

    def stages(self, data: WindowDataModule) -> list[Stage]:
        self._read(data)
        # A gain on few independent windows is mostly luck, so short data must show more.
        self.growth = replace(
            self.growth, min_gain=max(self.least_gain, min(0.4, 2 / max(1, self._independent)))
        )
        ample, members = self._independent >= _AMPLE and len(data.train) > 0, self.model.members
        stages: list[Stage] = [ClosedForm("afresh", lambda: self.findings.update({"gains": []}))]
        if "regressor" in members:
            stages += [ClosedForm("turn", partial(self._alone, "regressor")), self._regressor_stage(data)]
        for name, member in members.items():
            if isinstance(member, BackboneMember) and len(data.val):
                stages.append(
                    ClosedForm("start", partial(self._start, name, member, member.tries_adapter and ample))
                )
                if member.tries_adapter and ample:
                    stages.append(adapter_stage(self, member, member.loss, self.descent))
                    stages.append(ClosedForm("adapter verdict", partial(self._judge_adapter, name, member)))
        if "ridge" in members and len(data.val) and len(data.train):
            stages.append(ClosedForm("ridge", lambda: members["ridge"].fit(data)))
        stages.append(ClosedForm("blend", self._fit_blend))
        # Blocks find what other channels tell. Without any, the regressor has learned what there is.
        if self.growth.max_blocks and ample and (self.task.n_channels > 1 or "regressor" not in members):
            stages = self.then_growth(stages, partial(self._examples, data))
        return [
            ClosedForm("scion", self.model.share.zero_),
            *stages,
            ClosedForm("rootstock", self._fit_share),
        ]

    def _regressor_stage(self, data: WindowDataModule) -> Stage:
        member = self.model.members["regressor"]
        stage = RegressorStage(
            "regressor",
            member,
            data.train,
            member.loss,
            None,
            self.regressor,
            self.schedule,
            self.findings,
            BATCH,
        )
        stage.until = data.split.val
        return stage

    def _alone(self, name: str) -> None:
        """Until the blend is fitted, the graft is the member that trains."""
        self.model.weights.zero_()[..., [*self.model.members].index(name)] = 1
        self._validated.pop(name, None)

    def _start(self, name: str, member: BackboneMember, adapts: bool) -> None:
        if adapts or member.backbone.needs_head:
            initialise(member, self._data, self.schedule)
        member.adapted.fill_(bool(adapts))
        self._alone(name)

    def _validation(self, names: Sequence[str]) -> dict[str, Forecast]:
        """The members' forecasts of the validation sample, each computed once."""
        for name in names:
            if name not in self._validated:
                self._validated[name] = forecast(self.model.members[name], self._sample)
        return {name: self._validated[name] for name in names}

    @torch.no_grad()
    def check_forecast(self, windows: Windows) -> Forecast:
        model, parts = self.model, []
        if not {*model.in_use()} <= {*self._validated}:
            return forecast(model, windows)
        for batch in windows.batches():
            rows = np.searchsorted(self._sample.index, batch.index)
            scion = model.scion(batch, {name: self._validated[name][rows] for name in model.in_use()})
            parts.append(model.joined(batch, scion, None))
        return Forecast.cat(parts)

    def calibration_sample(self, data: WindowDataModule) -> tuple[Windows, Forecast | None, float]:
        """Errors are recorded within the fit only, so that a later forecast costs one pass."""
        self._read(data)
        if not self.model.share.any():
            return self._sample, self.check_forecast(self._sample) if len(self._sample) else None, 0.0
        windows = self.model.affordable(self._val, self.validation_tokens // 3, _LEAST_TOKENS)
        return windows, self._joined or (forecast(self.model, windows) if len(windows) else None), 0.0

    @torch.no_grad()
    def catch_up(self, model: Any, data: WindowDataModule) -> tuple[Windows, Forecast] | None:
        """Move the weights toward what does best on windows counted back from the last row."""
        later = self._between(data.split.test, None)
        if not len(later):
            return None
        rooted = model.share.any()
        cheap = later[later.sampling_keys < max(data.sampled(self._val)[1], 64 / len(later))].thinned(1024)
        forecasts = {name: forecast(model.members[name], cheap) for name in model.in_use()}
        judged = model.affordable(later, 2 * self.validation_tokens // 3, _LEAST_TOKENS) if rooted else cheap
        root = forecast(model.rootstock, judged) if rooted else None
        scion = _scion(model, judged) if rooted else _by_batch(model.scion, cheap, forecasts)
        made = model.joined(judged, scion, root)
        if self.refit:
            if root is not None:
                model.share.copy_(_share(model, scion, root, judged, model.share))
            used = [[*model.members].index(name) for name in forecasts]
            quantiles = torch.stack(model.quantiles_of(forecasts, JUDGED), -1)
            model.weights[..., used] = blend_weights(quantiles, cheap, model.weights[..., used])
        return judged, made

    def _note(self, stage: str, made: Forecast, windows: Windows, before: float | None, kept: bool) -> float:
        """Returns the pinball loss, with each series scaled by its own seasonal error."""
        scaled = pinball(made.at(DECILES), windows.target, DECILES) / windows.seasonal_error
        loss = scaled.where(~windows.target.isnan(), torch.nan).nanmean().item()
        gains = [gain for gain in self.findings["gains"] if gain["stage"] != stage]
        mse, gain = masked_mse(made.mean, windows.target).item(), 1 - loss / before if before else None
        self.findings["gains"] = [*gains, Gain(stage=stage, val_mse=mse, val_loss=loss, gain=gain, kept=kept)]
        return loss

    def _judge_adapter(self, name: str, member: BackboneMember) -> None:
        member.adapted.fill_(False)
        bare = self._validation([name])[name]
        moved = not member.adapter.is_identity(bare.mean)
        adapted = forecast(member.at_mean, self._sample) if moved else bare
        kept = bool(
            masked_mse(adapted.mean, self._sample.target) < masked_mse(bare.mean, self._sample.target)
        )
        member.adapted.fill_(kept)
        self._validated[name] = adapted if kept else bare
        stage = f"adapter on {name}"
        self._note(stage, adapted, self._sample, self._note(stage, bare, self._sample, None, False), kept)

    def _priors(self) -> tuple[Tensor, float]:
        past = self._data.windows_before(self._data.split.test)
        weights, share = prior_weights(self.model.members, past, self.model.rootstock is not None)
        for place, (name, member) in enumerate(self.model.members.items()):
            needs_fit = name == "ridge" or (isinstance(member, BackboneMember) and member.backbone.needs_head)
            weights[place] *= bool(len(self._data.val) and len(self._data.train)) or not needs_fit
        return (weights / weights.sum()).to(self.model.weights), share

    def _fit_blend(self) -> None:
        model, sample, prior = self.model, self._sample, self._priors()[0]
        names = [name for name, weight in zip(model.members, prior, strict=True) if weight]
        model.weights.copy_(prior)
        if len(sample):
            forecasts = self._validation(names)
            for _ in range(2):  # once more without the members that are not worth running
                places = [[*model.members].index(name) for name in names]
                quantiles = torch.stack(model.quantiles_of(self._validation(names), JUDGED), -1)
                own = (prior[places] / prior[places].sum()).expand(*model.share.shape, -1)
                model.weights.zero_()[..., places] = weights = blend_weights(quantiles, sample, own)
                largest = weights.mean(0).amax(0)
                worth = [
                    n
                    for n, w in zip(names, largest, strict=True)
                    if w >= min(self.min_weight, largest.max()) or n == "regressor"
                ]
                if names == (names := worth):
                    break
            model.weights.copy_(
                model.weights * model.weights.new_tensor([name in names for name in model.members])
            )
            model.weights.div_(model.weights.sum(-1, keepdim=True))
            for stage in self.findings["gains"]:  # an adapter goes with its backbone
                stage["kept"] &= stage["stage"].removeprefix("adapter on ") in names
            shaped = zip(forecasts.items(), model.quantiles_of(forecasts, DECILES), strict=True)
            best = min(
                self._note(n, Forecast(f.mean, q, DECILES), sample, None, n in names) for (n, f), q in shaped
            )
            self._note("blend", model.blended(self._validation(names))[1], sample, best, True)

    def _fit_share(self) -> None:
        """Where validation is ample, the rootstock stays only if its gain repays the closing backtest's tokens."""
        model, data = self.model, self._data
        if model.rootstock is not None:
            model.share.fill_(self._priors()[1])
        if model.rootstock is not None and len(self._val):
            windows = model.affordable(self._val, self.validation_tokens // 3, _LEAST_TOKENS)
            scion, root = _scion(model, windows), forecast(model.rootstock, windows)
            model.share.copy_(_share(model, scion, root, windows, model.share))
            self._joined = model.joined(windows, scion, root)
            tested = data.test if data.scores_every_window else model.affordable(data.test)
            alone = self._note("without chronos2", model.joined(windows, scion, None), windows, None, True)
            self._note("chronos2", root, windows, None, True)
            gain = 1 - self._note("with chronos2", self._joined, windows, alone, True) / (alone or 1)
            if data.scores_every_window and self._independent >= _AMPLE:
                kept = gain >= _PRICE * model.rootstock.tokens(tested).sum()
                model.share.mul_(bool(kept))
                for stage in self.findings["gains"][-2:]:
                    stage["kept"] = bool(kept)
        shares = (model.weights * (1 - model.share[..., None])).mean((0, 1)).tolist()
        self.findings["weights"] = {"chronos2": model.share.mean().item()} if model.rootstock else {}
        self.findings["weights"] |= dict(zip(model.members, shares, strict=True))

    @torch.no_grad()
    def _examples(self, data: WindowDataModule) -> tuple[Examples, Examples]:
        model = self.model
        windows = data.train.thinned(int(np.clip(self.residual_series // self.task.n_targets, 64, 1024)))
        means, blend = model.blended(
            {name: forecast(model.members[name], windows) for name in model.in_use()}
        )
        if model.network.is_empty:  # blocks that stand already were grown on these features
            model.features.fit(windows, means, blend.mean)
        return residual_examples(model, windows, means, blend), self._validation_examples()

    def _validation_examples(self) -> Examples:
        return residual_examples(
            self.model, self._sample, *self.model.blended(self._validation(self.model.in_use()))
        )

    def report(self, summary: list[dict[str, Any]]) -> None:
        model, grew = self.model, bool(self.model.network.depth)
        self.findings["helpers"] = (
            helpers(model.network, model.features, self._validation_examples(), summary) if grew else {}
        )
        named = [grown | {"feature_names": model.features.names(n)} for n, grown in enumerate(summary)]
        self.findings["mal"] = describe(model.network, named, self.task.schema.targets, features=())
        forecasts = self._validation(model.in_use())
        before = self._note("grown blocks", model.blended(forecasts)[1], self._sample, None, False)
        self._note(
            "grown blocks", _by_batch(model.scion, self._sample, forecasts), self._sample, before, grew
        )


@torch.no_grad()
def _by_batch(join: Any, windows: Windows, forecasts: dict[str, Forecast]) -> Forecast:
    return Forecast.cat(
        [join(windows[p], {name: f[p] for name, f in forecasts.items()}) for p in windows.slices()]
    )


def _scion(model: Any, windows: Windows) -> Forecast:
    return forecast(
        lambda batch: model.scion(batch, {n: model.members[n](batch) for n in model.in_use()}), windows
    )


def _share(model: Any, scion: Forecast, root: Forecast, windows: Windows, prior: Tensor) -> Tensor:
    quantiles = torch.stack(model.quantiles_of({"scion": scion, "root": root}, JUDGED), -1)
    return blend_weights(quantiles, windows, torch.stack([1 - prior, prior], -1), wary=True)[..., 1]

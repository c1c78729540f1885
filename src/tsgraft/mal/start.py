"""The closed-form forecast that blocks are grown on: a seasonal profile, and ridge on what departs from it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tsgraft.data.missing import carry_forward, masked_mse
from tsgraft.data.windows import Task, Windows
from tsgraft.ridge import RidgePath, squared_error
from tsgraft.training.distributed import map_sharded, share, total

_HARMONICS = (0, 2, 4, 8)
_PROFILE_PENALTY = 1.0
_POOLED_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)  # as shares of each input's sum of squares
_OWN_PENALTIES = (0.03, 0.3, 3.0, 1e9)
_OWN_LAGS = 24
_POOLED_VALUES = 2**23  # of all the training windows' inputs
_LEAST_WEIGHT = 0.05


class SeasonalRidge(nn.Module):
    """Each target's profile (harmonics and known covariates), plus a linear map of its recent anomalies.

    One map is shared by all targets, and each has a shrunken correction of its own. With `logs`, all of
    this happens on log1p of the raw values.
    """

    profile: Tensor
    pooled: Tensor
    own: Tensor

    def __init__(self, task: Task, harmonics: int, logs: bool) -> None:
        super().__init__()
        self.task, self.logs, self.harmonics = task, logs, harmonics
        waves = [(s, s / k) for s in task.schema.seasons for k in range(1, harmonics + 1) if s / k >= 2]
        self.seasons, self.periods = np.array(waves, dtype=float).reshape(-1, 2).T
        terms = 1 + 2 * len(self.periods) + len(task.schema.known)
        self.register_buffer("profile", torch.zeros(terms, task.n_targets))
        self.register_buffer("pooled", torch.zeros(task.context, task.horizon))
        self.register_buffer("own", torch.zeros(task.n_targets, min(task.context, _OWN_LAGS), task.horizon))

    def _units(self, batch: Windows) -> tuple[Tensor, Tensor]:
        loc, scale = (part[..., : self.task.n_targets].to(self.pooled) for part in (batch.loc, batch.scale))
        return loc, scale

    def _transformed(self, values: Tensor, batch: Windows) -> Tensor:
        if not self.logs:
            return values
        loc, scale = self._units(batch)
        return (values * scale + loc).clamp(min=0).log1p() - loc.clamp(min=0).log1p()

    def _terms(self, batch: Windows) -> Tensor:
        """[batch, context + horizon, term]: what the profile is a sum of."""
        ticks = batch.ticks[:, None] + np.arange(1 - self.task.context, 1 + self.task.horizon)
        first = ticks.min()
        angle = 2 * np.pi * np.arange(first, ticks.max() + 1)[:, None] / self.periods
        waves = np.concatenate([np.ones((len(angle), 1)), np.sin(angle), np.cos(angle)], 1)
        terms = torch.from_numpy(waves).to(self.pooled)[torch.from_numpy(ticks - first)]
        if not (known := len(self.task.schema.known)):
            return terms
        return torch.cat([terms, carry_forward(torch.cat([batch.context[..., -known:], batch.known], 1))], 2)

    def _inputs(self, batch: Windows) -> tuple[Tensor, Tensor]:
        """[target, batch, any]: the last anomaly and its steps, latest first; the forecast if it persists."""
        profile, length = self._terms(batch) @ self.profile, self.task.context
        values = self._transformed(batch.context[..., : self.task.n_targets], batch)
        anomaly = carry_forward(values - profile[:, :length]).flip(1)
        inputs = torch.cat([anomaly[:, :1], -anomaly.diff(dim=1)], 1)
        return inputs.permute(2, 0, 1), (profile[:, length:] + anomaly[:, :1]).permute(2, 0, 1)

    def forward(self, batch: Windows) -> Tensor:
        inputs, persisting = self._inputs(batch)
        change = inputs @ self.pooled + inputs[..., : self.own.shape[1]] @ self.own
        forecast = (persisting + change).permute(1, 2, 0)
        if not self.logs:
            return forecast
        loc, scale = self._units(batch)
        # A line that runs away on logs would overflow.
        ceiling = persisting.permute(1, 2, 0) + 3
        return ((forecast.minimum(ceiling) + loc.clamp(min=0).log1p()).expm1().clamp(min=0) - loc) / scale

    def fit(self, train: Windows, val: Windows) -> None:
        count = max(128, _POOLED_VALUES // (self.task.n_targets * (self.task.context + self.task.horizon)))
        self._fit_profile(train.thinned(max(count, 4096)))
        (gram, cross, own_gram, own_cross), held = map(
            self._products, (train.thinned(count), val.thinned(count))
        )
        tried = []
        for length in sorted({min(self.task.context, n) for n in (2, 8, 24, 64, 192, self.task.context)}):
            maps = _ridge_maps(gram[:length, :length], cross[:length], _POOLED_PENALTIES)
            maps = nn.functional.pad(maps, (0, 0, 0, self.task.context - length))
            error, pick = squared_error(maps, held[0], held[1]).min(0)
            tried.append((error.item(), maps[pick]))
        # A short validation part ranks the lengths badly, so the best two are averaged.
        pooled = torch.stack([weights for _, weights in sorted(tried, key=lambda pair: pair[0])[:2]]).mean(0)
        lags = self.own.shape[1]
        maps = _ridge_maps(own_gram[..., :lags], own_cross - own_gram @ pooled, _OWN_PENALTIES)
        errors = squared_error(maps, held[2][..., :lags], held[3] - held[2] @ pooled)
        self.pooled.copy_(pooled)
        self.own.copy_(maps[errors.sum(1).argmin()])

    def _fit_profile(self, windows: Windows) -> None:
        terms, targets = self.profile.shape
        sums = self.profile.new_zeros(targets, terms, terms + 1, dtype=torch.float64)
        # A window's first row as well as its next, so that short data loses no rows to the context.
        rows = [0, self.task.context]
        for batch in windows[share(len(windows))].batches():
            values = torch.cat([batch.context[:, :1, :targets], batch.target[:, :1]], 1)
            values = self._transformed(values, batch).flatten(0, 1).T[..., None].double()
            design = self._terms(batch)[:, rows].flatten(0, 1).double() * ~values.isnan()
            sums += design.mT @ torch.cat([design, values.nan_to_num()], 2)
        sums = total(sums)
        # A cycle seen less than twice cannot be told from a trend, and neither can its harmonics.
        waves = (2 * self.seasons <= np.ptp(windows.ticks) + self.task.context).tolist()
        used = sums.new_tensor([True, *waves, *waves] + [True] * len(self.task.schema.known))[:, None]
        path = RidgePath(sums[..., :-1] * used * used.T, sums[..., -1:] * used)
        self.profile.copy_(path.weights(_PROFILE_PENALTY)[..., 0].T)

    def _products(self, windows: Windows) -> list[Tensor]:
        """Inputs × inputs and inputs × change: pooled, then for each target with its latest inputs only."""
        (targets, lags, horizon), context = self.own.shape, self.task.context
        pooled = self.pooled.new_zeros(context, context + horizon, dtype=torch.float64)
        own = pooled.new_zeros(targets, lags, context + horizon)
        for batch in windows[share(len(windows))].batches():
            inputs, persisting = self._inputs(batch)
            change = self._transformed(batch.target, batch).permute(2, 0, 1) - persisting
            # One map serves all steps, so a gap takes the value before it, and an empty horizon is left out.
            inputs = inputs * ~change.isnan().all(-1, keepdim=True)
            rows = torch.cat([inputs, carry_forward(change.mT).mT], -1).double()
            pooled.addmm_(rows.flatten(0, 1)[:, :context].T, rows.flatten(0, 1))
            own.baddbmm_(rows[..., :lags].mT, rows)
        return [part for sums in (pooled, own) for part in total(sums).split([context, horizon], -1)]


def _ridge_maps(gram: Tensor, cross: Tensor, penalties: tuple[float, ...]) -> Tensor:
    """One solution for each penalty, with the inputs scaled to equal size."""
    size = gram.diagonal(dim1=-2, dim2=-1).sqrt().clamp(min=1e-6)[..., None]
    path = RidgePath(gram / size / size.mT, cross / size)
    return torch.stack([path.weights(penalty) / size for penalty in penalties])


class Start(nn.Module):
    """Seasonal ridges of several smoothnesses, on raw values and on logs of counts, weighed on validation."""

    weights: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        blind = replace(
            task, schema=replace(task.schema, past=task.schema.past + task.schema.known, known=())
        )
        forms = [(task, harmonics) for harmonics in (_HARMONICS if task.schema.seasons else (0,))]
        forms += [(blind, 0)] if task.schema.known else []
        self.members = nn.ModuleList(
            SeasonalRidge(*form, logs) for logs in (False, True)[: 1 + task.counts] for form in forms
        )
        self.register_buffer("weights", torch.zeros(len(self.members)))

    def _weighed(self) -> list[tuple[float, SeasonalRidge]]:
        pairs = zip(self.weights.tolist(), self.members, strict=True)
        return [(weight, member) for weight, member in pairs if weight and isinstance(member, SeasonalRidge)]

    def forward(self, batch: Windows) -> Tensor:
        """[batch, time, target], standardised."""
        return torch.stack([weight * member(batch) for weight, member in self._weighed()]).sum(0)

    def fit(self, train: Windows, val: Windows) -> None:
        errors = []
        for member in self.members:
            assert isinstance(member, SeasonalRidge)
            member.fit(train, val)
            errors.append(masked_mse(_forecast(member, val), val.target))
        # Likelihood weights, as if one window in four, of those that do not overlap, were independent.
        independent = max(8.0, len(val) / val.panel.task.horizon / 4)
        weights = (-independent / 2 * torch.stack(errors).clamp(min=1e-30).log()).softmax(0)
        self.weights.copy_(nn.functional.normalize(weights * (weights >= _LEAST_WEIGHT), p=1, dim=0))

    def summary(self) -> list[dict[str, float]]:
        return [{"harmonics": m.harmonics, "logs": m.logs, "weight": round(w, 4)} for w, m in self._weighed()]


def _forecast(member: SeasonalRidge, windows: Windows) -> Tensor:
    return map_sharded(lambda part: torch.cat([*map(member, windows[part].batches())]), len(windows))

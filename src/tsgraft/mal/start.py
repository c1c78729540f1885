"""The closed-form forecast that blocks are grown on: a seasonal profile, and ridge on what departs from it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from tsgraft.core.distributed import agreed
from tsgraft.core.forecast import Forecast
from tsgraft.core.ridge import RidgePath, squared_error
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.training.model import mse
from tsgraft.training.regression import from_logs, products, to_logs

_HARMONICS = (0, 2, 4, 8, 26)
_PROFILE_PENALTY = 1.0
_POOLED_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)  # as shares of each input's sum of squares
_OWN_PENALTIES = (0.03, 0.3, 3.0, 1e9)
_LENGTHS = (2, 8, 24, 64, 192, 1024)  # a fit's time grows with the cube of the longest
_OWN_LAGS = 24
_POOLED_VALUES = 2**23  # of all the training windows' inputs
_PROFILE_WINDOWS = 8192
_LEAST_WEIGHT = 0.05
_INDEPENDENT_SHARE = 0.25  # of the validation windows that do not overlap
_ODDS_ON_LOGS = 4.0  # before validation has its say


class SeasonalRidge(nn.Module):
    """Each target's profile (harmonics and known covariates), plus a linear map of its recent anomalies.

    One map is shared by all targets, and each has a shrunken correction of its own. With `logs`, all of
    this happens on log1p of the raw values.
    """

    profile: Tensor
    pooled: Tensor
    own: Tensor
    map_weights: Tensor  # of the pooled maps of each length and penalty
    own_choice: Tensor

    def __init__(self, task: Task, harmonics: int, logs: bool) -> None:
        super().__init__()
        self.task, self.logs, self.harmonics = task, logs, harmonics
        waves = [(s, s / k) for s in task.schema.seasons for k in range(1, harmonics + 1) if s / k >= 2]
        self.seasons, self.periods = np.array(waves, dtype=float).reshape(-1, 2).T
        terms = 1 + 2 * len(self.periods) + len(task.schema.known)
        self.register_buffer("profile", torch.zeros(terms, task.n_targets))
        self.register_buffer("pooled", torch.zeros(task.context, task.horizon))
        self.register_buffer("own", torch.zeros(task.n_targets, min(task.context, _OWN_LAGS), task.horizon))
        self.lengths = sorted({min(task.context, length) for length in _LENGTHS})
        self.register_buffer("map_weights", torch.zeros(len(self.lengths) * len(_POOLED_PENALTIES)))
        self.register_buffer("own_choice", torch.tensor(0))

    def _transformed(self, values: Tensor, batch: Windows) -> Tensor:
        return to_logs(values, batch) if self.logs else values

    def _waves(self, ticks: np.ndarray) -> Tensor:
        angle = 2 * np.pi * ticks[:, None] / self.periods
        waves = np.concatenate([np.ones((len(angle), 1)), np.sin(angle), np.cos(angle)], 1)
        return torch.from_numpy(waves).to(self.profile)

    def _profile_over(self, batch: Windows) -> Tensor:
        """[batch, context + horizon, target]."""
        ticks = batch.ticks[:, None] + np.arange(1 - self.task.context, 1 + self.task.horizon)
        waves = self._waves(np.arange(ticks.min(), ticks.max() + 1))
        profile = (waves @ self.profile[: waves.shape[1]])[torch.from_numpy(ticks - ticks.min())]
        if known := len(self.task.schema.known):
            covariates = carry_forward(torch.cat([batch.context[..., -known:], batch.known], 1))
            profile += covariates @ self.profile[-known:]
        return profile

    def _inputs(self, batch: Windows) -> tuple[Tensor, Tensor]:
        """[target, batch, any]: the last anomaly and its steps, latest first; the forecast if it persists."""
        profile, length = self._profile_over(batch), self.task.context
        values = self._transformed(batch.context[..., : self.task.n_targets], batch)
        anomaly = carry_forward(values - profile[:, :length]).flip(1)
        inputs = torch.cat([anomaly[:, :1], -anomaly.diff(dim=1)], 1)
        return inputs.permute(2, 0, 1).contiguous(), (profile[:, length:] + anomaly[:, :1]).permute(2, 0, 1)

    def forward(self, batch: Windows) -> Tensor:
        inputs, persisting = self._inputs(batch)
        change = inputs @ self.pooled + inputs[..., : self.own.shape[1]] @ self.own
        forecast = (persisting + change).permute(1, 2, 0)
        # A line that runs away on logs would overflow.
        return from_logs(forecast.minimum(persisting.permute(1, 2, 0) + 3), batch) if self.logs else forecast

    def forecast(self, batch: Windows) -> Forecast:
        return Forecast(self(batch))

    def fit(self, train: Windows, val: Windows | None = None) -> None:
        """Without `val`, the lengths and penalties stay those that were chosen before."""
        context, lags = self.lengths[-1], self.own.shape[1]
        self._fit_profile(train.thinned(_PROFILE_WINDOWS))
        sums, own_sums = products(affordable(train), self._pairs, lags)
        maps = torch.cat(
            [
                nn.functional.pad(
                    _ridge_maps(sums[:n, :n], sums[:n, context:], _POOLED_PENALTIES), (0, 0, 0, context - n)
                )
                for n in self.lengths
            ]
        )
        if val is not None:
            held, own_held = products(val, self._pairs, lags)
            unchanged = held[context:, context:].trace()
            errors = unchanged + squared_error(maps, held[:context, :context], held[:context, context:])
            self.map_weights.copy_(_likelihood_weights(errors, val))
        pooled = torch.tensordot(self.map_weights.double(), maps, 1)

        def left(own: Tensor) -> tuple[Tensor, Tensor]:
            return own[..., :lags], own[..., context:] - own[..., :context] @ pooled

        maps = _ridge_maps(*left(own_sums), _OWN_PENALTIES)
        if val is not None:
            self.own_choice.copy_(squared_error(maps, *left(own_held)).sum(1).argmin())
        self.pooled.zero_()[:context] = pooled
        self.own.copy_(maps[self.own_choice])

    def _fit_profile(self, windows: Windows) -> None:
        task, known = self.task, len(self.task.schema.known)
        # Each window's first row as well as its next, so that short data loses no rows to the context.
        shifts = (1 - task.context, 1)
        rows = torch.cat([windows.panel.read(windows.cutoffs, shift, 1) for shift in shifts], 1)
        values = self._transformed(rows[..., : task.n_targets], windows).flatten(0, 1).double()
        ticks = (windows.ticks[:, None] + shifts).ravel()
        # A cycle seen less than twice cannot be told from a trend, and neither can its harmonics.
        seen = (2 * self.seasons <= np.ptp(ticks)).tolist()
        waves = self._waves(ticks) * self.profile.new_tensor([True, *seen, *seen])
        covariates = rows.flatten(0, 1)[:, task.n_channels - known :].nan_to_num()
        distinct = np.zeros(len(ticks), bool)
        distinct[np.unique(windows.cutoffs[:, None] + shifts, return_index=True)[1]] = True
        design = torch.cat([waves, covariates], 1).double()
        usable = (~values.isnan()).cpu().numpy().T & distinct
        groups: dict[bytes, list[int]] = {}  # targets with the same gaps share one solve
        for target, pattern in enumerate(usable):
            groups.setdefault(pattern.tobytes(), []).append(target)
        for alike in groups.values():
            pattern = torch.from_numpy(usable[alike[0]])
            terms = design[pattern]
            path = RidgePath(terms.T @ terms, terms.T @ values[:, alike][pattern])
            self.profile[:, alike] = agreed(path.weights(_PROFILE_PENALTY)).to(self.profile)

    def _pairs(self, batch: Windows) -> tuple[Tensor, Tensor]:
        inputs, persisting = self._inputs(batch)
        return inputs[..., : self.lengths[-1]].double(), (
            self._transformed(batch.target, batch).permute(2, 0, 1) - persisting
        ).double()


def _ridge_maps(gram: Tensor, cross: Tensor, penalties: tuple[float, ...]) -> Tensor:
    """One solution for each penalty, with the inputs scaled to equal size."""
    size = gram.diagonal(dim1=-2, dim2=-1).sqrt().clamp(min=1e-6)[..., None]
    path = RidgePath(gram / size / size.mT, cross / size)
    return torch.stack([path.weights(penalty) / size for penalty in penalties])


def affordable(windows: Windows) -> Windows:
    task = windows.panel.task
    return windows.thinned(max(32, _POOLED_VALUES // (task.n_targets * (task.context + task.horizon))))


def _likelihood_weights(errors: Tensor, val: Windows) -> Tensor:
    """Weights for an average of models, since a short validation part ranks them badly."""
    task = val.panel.task
    separate = len(np.unique(val.cutoffs // task.horizon))
    independent = max(8.0, _INDEPENDENT_SHARE * separate * task.n_targets**0.25)
    return (-independent / 2 * errors.clamp(min=1e-30).log()).softmax(0)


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
        self.register_buffer("weights", torch.eye(len(self.members))[0].clone())

    def _weighed(self) -> list[tuple[float, SeasonalRidge]]:
        pairs = zip(self.weights.tolist(), self.members, strict=True)
        return [(weight, member) for weight, member in pairs if weight and isinstance(member, SeasonalRidge)]

    def forward(self, batch: Windows) -> Tensor:
        """[batch, time, target], standardised."""
        return torch.stack([weight * member(batch) for weight, member in self._weighed()]).sum(0)

    def fit(self, train: Windows, val: Windows) -> None:
        val, errors, odds = affordable(val), [], []
        for member in self.members:
            assert isinstance(member, SeasonalRidge)
            member.fit(train, val)
            errors.append(mse(member.forecast, val))
            odds.append(_ODDS_ON_LOGS if member.logs else 1.0)
        weights = _likelihood_weights(self.weights.new_tensor(errors), val) * self.weights.new_tensor(odds)
        weights *= weights >= _LEAST_WEIGHT * weights.sum()
        self.weights.copy_(weights / weights.sum())

    def refit(self, windows: Windows) -> None:
        for _, member in self._weighed():
            member.fit(windows)

    def summary(self) -> list[dict[str, float]]:
        return [{"harmonics": m.harmonics, "logs": m.logs, "weight": round(w, 4)} for w, m in self._weighed()]

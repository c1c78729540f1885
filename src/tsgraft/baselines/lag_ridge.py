"""A linear map from each target's own past to its future, in closed form."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.forecast import Forecast
from tsgraft.core.ridge import RidgePath, squared_error
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model, mse
from tsgraft.training.regression import from_logs, products, to_logs

if TYPE_CHECKING:
    from tsgraft.data.datamodule import WindowDataModule

_PENALTIES = [10 ** (power / 2) for power in range(-12, 3)]  # as shares of the inputs' mean square
_POOLED_ROWS = 40_000
_OWN_ROWS = 6_000
_MOST_OWN_MAPS = 64
_MOST_LAGS = 1024  # the fit's time grows with their cube
_AVERAGED = 3  # the best few settings are averaged, as a short validation part ranks them badly
Sums = tuple[Tensor, Tensor]


class LagRidge(FittedBuffers, Model):
    """One map shared by all targets, then a correction for each target where that helps.

    Validation picks the number of lags, the penalty, what the forecast shrinks toward, and for counts
    whether to work on log1p. Inputs are the lags less the last value, then that value, a constant and
    the seasonal phase; the output is the change from the last value.
    """

    shared: Tensor
    own: Tensor
    on_logs: Tensor
    picks: Tensor  # the setting and penalty of each averaged map
    own_penalty: Tensor  # infinite for a target without a correction

    def __init__(self, task: Task, per_target: bool = True) -> None:
        super().__init__(task)
        inputs = min(task.context, _MOST_LAGS) + 2 + len(task.schema.calendar_names)
        self.per_target = per_target and task.n_targets <= _MOST_OWN_MAPS
        self.register_buffer("shared", torch.zeros(inputs, task.horizon))
        self.register_buffer(
            "own", torch.zeros(task.n_targets if self.per_target else 1, inputs, task.horizon)
        )
        self.register_buffer("picks", torch.zeros(_AVERAGED, 2, dtype=torch.int64))
        self.register_buffer("own_penalty", torch.full((len(self.own),), torch.inf))
        self.register_buffer("on_logs", torch.tensor(False))

    @property
    def lags(self) -> int:
        """Read from the weights, as a stored model may have more than the limit."""
        return len(self.shared) - 2 - len(self.task.schema.calendar_names)

    def covariates(self) -> tuple[str, ...]:
        return ()

    def forward(self, batch: Windows) -> Forecast:
        inputs, last = self._inputs(batch)
        forecast = (inputs @ (self.shared + self.own).to(inputs) + last).permute(1, 2, 0)
        if not self.on_logs:
            return Forecast(forecast)
        # A line that runs away on logs would overflow, so stop at e² times the context's highest value.
        highest = (inputs[..., : self.lags].amax(-1, keepdim=True) + last + 2).permute(1, 2, 0)
        return Forecast(from_logs(forecast.minimum(highest), batch))

    def _transformed(self, values: Tensor, batch: Windows) -> Tensor:
        """[batch, time, target] to [target, batch, time], on logs if so chosen."""
        return (to_logs(values, batch) if self.on_logs else values).permute(2, 0, 1)

    def _inputs(self, batch: Windows) -> tuple[Tensor, Tensor]:
        lags = self._transformed(carry_forward(batch.recent(self.lags)[..., : self.task.n_targets]), batch)
        last = lags[..., -1:]
        phase = batch.calendar[:, 0].expand(len(lags), -1, -1)
        return torch.cat([lags - last, last, torch.ones_like(last), phase], -1), last

    def _sums(self, windows: Windows, share: float = 1.0) -> Sums:
        """Of inputs × inputs and of inputs × changes: for each target, or as one where none has its own map."""

        def pairs(batch: Windows) -> tuple[Tensor, Tensor]:
            inputs, last = self._inputs(batch)
            return inputs, self._transformed(batch.target, batch) - last

        count = max(_OWN_ROWS if self.per_target else 32, _POOLED_ROWS // self.task.n_targets)
        size, sample = len(self.shared), windows.thinned(max(32, round(share * count)))
        over_all, for_each = products(sample, pairs, size * self.per_target, not self.per_target)
        gram, cross = (for_each if self.per_target else over_all[None, :size]).tensor_split([size], -1)
        return gram, cross

    def fit(self, data: "WindowDataModule") -> None:
        fits = []
        for on_logs in (False, True) if self.task.counts else (False,):
            self.on_logs.fill_(on_logs)
            train, val = self._sums(data.train), self._sums(data.val, 0.25)
            self._fit_shared(_pooled(train), _pooled(val))
            if self.per_target:
                self._fit_own(train, val)
            fits.append(
                (mse(self, data.val_sample), {name: x.clone() for name, x in self.state_dict().items()})
            )
        self.load_state_dict(min(fits, key=lambda fit: fit[0])[1])

    def refit_on(self, windows: Windows) -> None:
        sums, settings = self._sums(windows), self._settings()
        pooled = _pooled(sums)
        maps = [
            settings[setting][1] + settings[setting][0] @ _reduced_maps(*pooled, *settings[setting])[penalty]
            for setting, penalty in self.picks.tolist()
        ]
        self.shared.copy_(torch.stack(maps).mean(0))
        if self.own_penalty.isfinite().any():
            path, size = self._own_path(sums)
            self.own.copy_(path.weights(self.own_penalty * size))

    def _fit_shared(self, sums: Sums, val: Sums) -> None:
        val_gram, val_cross = val
        best = []
        for setting, (basis, prior) in enumerate(self._settings()):
            maps = _reduced_maps(*sums, basis, prior)
            misfit = squared_error(maps, basis.T @ val_gram @ basis, basis.T @ (val_cross - val_gram @ prior))
            weights = prior + basis @ maps[penalty := int(misfit.argmin())]
            best.append((squared_error(weights, val_gram, val_cross).item(), (setting, penalty), weights))
        _, picks, kept = zip(*sorted(best, key=lambda fit: fit[0])[:_AVERAGED], strict=True)
        self.picks.copy_(torch.tensor(picks))
        self.shared.copy_(torch.stack(kept).mean(0))

    def _settings(self) -> list[tuple[Tensor, Tensor]]:
        """Each setting's inputs as mixes of the full set, and the map that its penalty shrinks toward."""
        context = self.lags
        eye = torch.eye(len(self.shared), dtype=torch.float64, device=self.shared.device)
        lengths = {context, *(2**power for power in range(2, 10))}
        lengths |= {round(cycles * season) + 1 for season in self.task.schema.seasons for cycles in (1, 2)}
        settings = []
        for length in sorted(length for length in lengths if length <= context):
            lags, level = eye[:, context - length : context], eye[:, context : context + 1]
            mean = lags.mean(1, keepdim=True)
            settings += [
                (lags, 0 * mean),  # toward the last value
                (lags - mean, mean),  # toward the window's mean
                (torch.cat([lags + level, eye[:, context + 1 :]], 1), -level),  # toward the training mean
            ]
        return settings

    def _left(self, sums: Sums) -> Sums:
        """With what the shared map leaves in place of the changes."""
        return sums[0], sums[1] - sums[0] @ self.shared.double()

    def _own_path(self, sums: Sums) -> tuple[RidgePath, Tensor]:
        return RidgePath(*self._left(sums)), sums[0].diagonal(dim1=1, dim2=2).mean(1) + 1e-12

    def _fit_own(self, train: Sums, val: Sums) -> None:
        (path, size), held_out = self._own_path(train), self._left(val)
        penalties = size.new_tensor([torch.inf, *_PENALTIES[4:]])
        misfits = torch.stack(
            [squared_error(path.weights(penalty * size), *held_out) for penalty in penalties]
        )
        self.own_penalty.copy_(penalties[misfits.argmin(0)])
        self.own.copy_(path.weights(self.own_penalty * size))


def _pooled(sums: Sums) -> Sums:
    return sums[0].sum(0), sums[1].sum(0)


def _reduced_maps(gram: Tensor, cross: Tensor, basis: Tensor, prior: Tensor) -> Tensor:
    """[penalty, input, step] corrections to `prior`, in terms of the inputs that `basis` mixes."""
    reduced = basis.T @ gram @ basis
    path = RidgePath(reduced, basis.T @ (cross - gram @ prior))
    return path.weights(gram.new_tensor(_PENALTIES) * (reduced.diagonal().mean() + 1e-12))

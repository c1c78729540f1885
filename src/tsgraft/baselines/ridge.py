"""A linear map from each target's own past to its future, in closed form."""

import torch
from torch import Tensor

from tsgraft.core.distributed import share, total
from tsgraft.core.forecast import Forecast
from tsgraft.core.ridge import RidgePath, squared_error
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, Stage

_PENALTIES = [10 ** (power / 2) for power in range(-12, 3)]  # as shares of the inputs' mean square
_POOLED_ROWS = 40_000
_OWN_ROWS = 6_000
_MOST_OWN_MAPS = 64
_AVERAGED = 3  # the best few settings are averaged, as a short validation part ranks them badly


class Ridge(ForecastModule):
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

    def __init__(self, task: Task, per_target: bool = True, refit: bool = False) -> None:
        super().__init__(task)
        self.refit = refit
        inputs = task.context + 2 + len(task.schema.calendar_names)
        self.per_target = per_target and task.n_targets <= _MOST_OWN_MAPS
        self.register_buffer("shared", torch.zeros(inputs, task.horizon))
        self.register_buffer(
            "own", torch.zeros(task.n_targets if self.per_target else 1, inputs, task.horizon)
        )
        self.register_buffer("picks", torch.zeros(_AVERAGED, 2, dtype=torch.int64))
        self.register_buffer("own_penalty", torch.full((len(self.own),), torch.inf))
        self.register_buffer("on_logs", torch.tensor(False))
        self._on_logs = False  # read without waiting for the device
        self.register_load_state_dict_post_hook(
            lambda module, _: setattr(module, "_on_logs", bool(module.on_logs))
        )

    def forward(self, batch: Windows) -> Forecast:
        inputs, last = self._inputs(batch)
        forecast = (inputs @ (self.shared + self.own).to(inputs) + last).permute(1, 2, 0)
        if self._on_logs:
            loc, scale = self._units(batch, forecast)
            # A line that runs away on logs would overflow, so stop at e² times the context's highest value.
            highest = (inputs[..., : self.task.context].amax(-1, keepdim=True) + last + 2).permute(1, 2, 0)
            forecast = (forecast.minimum(highest) + loc.log1p()).expm1().sub(loc) / scale
        return Forecast(forecast)

    def stages(self, data: WindowDataModule) -> list[Stage]:
        return [ClosedForm("ridge", lambda: self._fit(data))]

    def _units(self, batch: Windows, like: Tensor) -> tuple[Tensor, Tensor]:
        targets = slice(self.task.n_targets)
        return batch.loc[..., targets].clamp(min=0).to(like), batch.scale[..., targets].to(like)

    def _transformed(self, values: Tensor, batch: Windows) -> Tensor:
        """[batch, time, target] to [target, batch, time], on logs if so chosen."""
        if self._on_logs:
            loc, scale = self._units(batch, values)
            values = (values * scale + loc).clamp(min=0).log1p() - loc.log1p()
        return values.permute(2, 0, 1)

    def _inputs(self, batch: Windows) -> tuple[Tensor, Tensor]:
        lags = self._transformed(carry_forward(batch.context[..., : self.task.n_targets]), batch)
        last = lags[..., -1:]
        phase = batch.calendar[:, 0].expand(len(lags), -1, -1)
        return torch.cat([lags - last, last, torch.ones_like(last), phase], -1), last

    def _products(self, windows: Windows, pooled: bool) -> tuple[Tensor, Tensor]:
        """Sums of inputs × inputs and of inputs × what `shared` leaves unexplained."""
        size = len(self.shared)
        sums = self.shared.new_zeros(
            1 if pooled else self.task.n_targets, size, size + self.task.horizon
        ).double()
        for batch in windows[share(len(windows))].batches():
            inputs, last = self._inputs(batch)
            change = self._transformed(batch.target, batch) - last
            # One map serves all steps, so a gap takes the value before it, and an empty horizon is left out.
            inputs = inputs * ~change.isnan().all(-1, keepdim=True)
            left = carry_forward(change.mT).mT - inputs @ self.shared.to(inputs)
            rows = torch.cat([inputs, left], -1)
            rows = rows.flatten(0, 1)[None] if pooled else rows
            sums += rows[..., :size].mT @ rows
        sums = total(sums)
        return sums[..., :size], sums[..., size:]

    def _fit(self, data: WindowDataModule) -> None:
        fits = []
        for self._on_logs in (False, True) if self.task.counts else (False,):  # noqa: B020
            self.shared.zero_()
            self._fit_shared(data)
            if self.per_target:
                self._fit_own(data)
            self.on_logs.fill_(self._on_logs)
            fits.append(
                (self.mse(data.val_sample), {name: x.clone() for name, x in self.state_dict().items()})
            )
        self.load_state_dict(min(fits, key=lambda fit: fit[0])[1])

    def refit_on(self, windows: Windows) -> None:
        self.shared.zero_()
        products, settings = self._pooled(windows), self._settings()
        maps = [
            settings[setting][1]
            + settings[setting][0] @ _reduced_maps(*products, *settings[setting])[penalty]
            for setting, penalty in self.picks.tolist()
        ]
        self.shared.copy_(torch.stack(maps).mean(0))
        if self.own_penalty.isfinite().any():
            path, size = self._own_path(windows)
            self.own.copy_(path.weights(self.own_penalty * size))

    def _pooled(self, windows: Windows, rows: int = _POOLED_ROWS) -> tuple[Tensor, Tensor]:
        gram, cross = self._products(windows.thinned(max(32, rows // self.task.n_targets)), pooled=True)
        return gram[0], cross[0]

    def _fit_shared(self, data: WindowDataModule) -> None:
        products, (val_gram, val_cross) = self._pooled(data.train), self._pooled(data.val, _POOLED_ROWS // 4)
        best = []
        for setting, (basis, prior) in enumerate(self._settings()):
            maps = _reduced_maps(*products, basis, prior)
            misfit = squared_error(maps, basis.T @ val_gram @ basis, basis.T @ (val_cross - val_gram @ prior))
            weights = prior + basis @ maps[penalty := int(misfit.argmin())]
            best.append((squared_error(weights, val_gram, val_cross).item(), (setting, penalty), weights))
        _, picks, kept = zip(*sorted(best, key=lambda fit: fit[0])[:_AVERAGED], strict=True)
        self.picks.copy_(torch.tensor(picks))
        self.shared.copy_(torch.stack(kept).mean(0))

    def _settings(self) -> list[tuple[Tensor, Tensor]]:
        """Each setting's inputs as mixes of the full set, and the map that its penalty shrinks toward."""
        context = self.task.context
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

    def _own_path(self, windows: Windows) -> tuple[RidgePath, Tensor]:
        gram, cross = self._products(windows.thinned(_OWN_ROWS), pooled=False)
        return RidgePath(gram, cross), gram.diagonal(dim1=1, dim2=2).mean(1) + 1e-12

    def _fit_own(self, data: WindowDataModule) -> None:
        path, size = self._own_path(data.train)
        held_out = self._products(data.val.thinned(_OWN_ROWS // 4), pooled=False)
        penalties = size.new_tensor([torch.inf, *_PENALTIES[4:]])
        misfits = torch.stack(
            [squared_error(path.weights(penalty * size), *held_out) for penalty in penalties]
        )
        self.own_penalty.copy_(penalties[misfits.argmin(0)])
        self.own.copy_(path.weights(self.own_penalty * size))


def _reduced_maps(gram: Tensor, cross: Tensor, basis: Tensor, prior: Tensor) -> Tensor:
    """[penalty, input, step] corrections to `prior`, in terms of the inputs that `basis` mixes."""
    reduced = basis.T @ gram @ basis
    path = RidgePath(reduced, basis.T @ (cross - gram @ prior))
    return path.weights(gram.new_tensor(_PENALTIES) * (reduced.diagonal().mean() + 1e-12))

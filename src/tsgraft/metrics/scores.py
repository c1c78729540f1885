"""Forecast scores as torchmetrics. They keep sums by step and channel, so batching cannot change them."""

from typing import Any, Literal

import torch
from torch import Tensor
from torchmetrics import Metric

from tsgraft.core.forecast import DECILES, SCORED_LEVELS, Forecast
from tsgraft.data.missing import errors
from tsgraft.metrics.pinball import pinball

By = Literal["all", "step", "channel"]
_DECILE_COLUMNS = slice(1, None, 2)  # of SCORED_LEVELS


class CellMetric(Metric):
    """Sums over windows for each [step, channel] cell. Missing targets are left out."""

    full_state_update = False
    count: Tensor

    def __init__(self, horizon: int, channels: int, sums: dict[str, tuple[int, ...]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name, extra in ({"count": ()} | sums).items():
            self.add_state(name, torch.zeros(horizon, channels, *extra, dtype=torch.float64), "sum")

    def _add(self, **values: Tensor) -> None:
        for name, value in values.items():
            state = getattr(self, name)
            state += value.sum(0).to(state.device)

    def _mean(self, name: str, by: By, count: str = "count") -> Tensor:
        dims = {"all": (0, 1), "step": (1,), "channel": (0,)}[by]
        sums, counts = getattr(self, name).sum(dims), getattr(self, count).sum(dims)
        return sums / (counts[..., None] if sums.ndim > counts.ndim else counts)

    def by(self, by: By) -> dict[str, Tensor]:
        raise NotImplementedError

    def compute(self) -> dict[str, Tensor]:
        return self.by("all")


class PointScores(CellMetric):
    """MSE and MAE in standardised units, RMSE and MAE in the data's units, and MASE."""

    def __init__(self, horizon: int, channels: int, **kwargs: Any) -> None:
        sums = ("squared", "absolute", "raw_squared", "raw_absolute", "scaled", "scaled_count")
        super().__init__(horizon, channels, dict.fromkeys(sums, ()), **kwargs)

    def update(self, mean: Tensor, target: Tensor, scale: Tensor, naive_error: Tensor) -> None:
        """`scale` and `naive_error` are [batch, 1, channel]: the raw size of a unit, and the unit of MASE."""
        observed = ~target.isnan().to(scale.device)
        error = errors(mean, target).abs().to(scale.device).double()
        raw = error * scale
        has_unit = naive_error > 0
        self._add(
            count=observed, squared=error.square(), absolute=error, raw_squared=raw.square(), raw_absolute=raw
        )
        self._add(scaled=error * torch.where(has_unit, 1 / naive_error, 0), scaled_count=observed & has_unit)

    def by(self, by: By) -> dict[str, Tensor]:
        # Channels have different units, so a raw score is each channel's own, then their mean.
        rmse, mae = (
            (getattr(self, name) / self.count if by == "step" else self._mean(name, "channel"))
            for name in ("raw_squared", "raw_absolute")
        )
        rmse = rmse.sqrt()
        if by != "channel":
            rmse, mae = rmse.nanmean(-1), mae.nanmean(-1)
        return {
            "mse": self._mean("squared", by),
            "mae": self._mean("absolute", by),
            "rmse_raw": rmse,
            "mae_raw": mae,
            "mase": self._mean("scaled", by, "scaled_count"),
        }


class QuantileScores(CellMetric):
    """Pinball loss, CRPS, coverage and calibration error."""

    def __init__(self, horizon: int, channels: int, **kwargs: Any) -> None:
        sums = {
            "loss": (len(SCORED_LEVELS),),
            "below": (len(DECILES),),
            "tied": (len(DECILES),),
            "covered": (),
            "width": (),
        }
        super().__init__(horizon, channels, sums, **kwargs)

    def update(self, forecast: Forecast, target: Tensor) -> None:
        observed = ~target.isnan()
        over = forecast.at(SCORED_LEVELS) - target[..., None]  # NaN where missing, and NaN compares as false
        deciles = over[..., _DECILE_COLUMNS]
        rounding = 4 * torch.finfo(over.dtype).eps * target.abs().clamp(min=1)  # an exact forecast is a hit
        low, high = deciles[..., 0], deciles[..., -1]
        self._add(
            count=observed,
            below=deciles >= -rounding[..., None],
            tied=deciles.abs() <= rounding[..., None],
            covered=(low <= rounding) & (high >= -rounding),
            width=(high - low).nan_to_num(),
        )
        over.masked_fill_(~observed[..., None], 0)
        # pinball(over) = max(over, 0) − level · over, and both terms can be summed over windows first.
        signed = over.sum(0, keepdim=True)
        self._add(
            loss=2 * (over.clamp_(min=0).sum(0, keepdim=True) - over.new_tensor(SCORED_LEVELS) * signed)
        )

    def reliability(self, by: By = "all") -> Tensor:
        """The share of actuals below each decile. Those that equal it, as zeros do, may count on either side."""
        at_most = self._mean("below", by)
        return at_most.new_tensor(DECILES).clamp(at_most - self._mean("tied", by), at_most)

    def by(self, by: By) -> dict[str, Tensor]:
        loss, observed = self._mean("loss", by), self.reliability(by)
        return {
            "pinball": loss[..., _DECILE_COLUMNS].mean(-1),
            # CRPS integrates the loss over all levels: the trapezoid rule, with zero at both ends.
            "crps": loss.sum(-1) / (len(SCORED_LEVELS) + 1),
            "coverage_80": self._mean("covered", by),
            "width_80": self._mean("width", by),
            "ece": (observed - observed.new_tensor(DECILES)).abs().mean(-1),
        }


class EnergyScore(Metric):
    """The energy score of whole paths, over steps and channels, divided by the root of their size."""

    full_state_update = False
    total: Tensor
    count: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name in ("total", "count"):
            self.add_state(name, torch.zeros((), dtype=torch.float64), "sum")

    def update(self, samples: Tensor, target: Tensor) -> None:
        missing = target.isnan()
        gaps = (samples - target[..., None]).masked_fill_(missing[..., None], 0).flatten(1, 2)
        products = (gaps.mT @ gaps).to(self.total.device).double()
        squares, count = products.diagonal(dim1=1, dim2=2), samples.shape[-1]
        between = (squares[:, None] + squares[..., None] - 2 * products).clamp(min=0).sqrt()
        score = squares.sqrt().mean(1) - between.sum((1, 2)) / (2 * count * max(1, count - 1))
        cells = (~missing).sum((1, 2)).to(score)
        self.total += (score / cells.clamp(min=1).sqrt()).sum()
        self.count += (cells > 0).sum()

    def compute(self) -> Tensor:
        return self.total / self.count


class CheckScores(Metric):
    """The two scores that validation logs during a fit."""

    full_state_update = False
    sums: Tensor  # of squared errors, pinball losses and observed cells
    windows: Tensor

    def __init__(self) -> None:
        super().__init__(sync_on_compute=False)  # every rank holds every forecast
        self.add_state("sums", torch.zeros(3), "sum")
        self.add_state("windows", torch.tensor(0), "sum")

    def update(self, forecast: Forecast, target: Tensor) -> None:
        levels = (0.5,) if forecast.quantiles is None else DECILES
        sums = (
            errors(forecast.mean, target).square(),
            pinball(forecast.at(levels), target, levels),
            ~target.isnan(),
        )
        self.sums = self.sums + torch.stack([part.sum().float() for part in sums])
        self.windows = self.windows + len(target)

    def compute(self) -> dict[str, Tensor]:
        return dict(zip(("val/mse", "val/pinball"), self.sums[:2] / self.sums[2].clamp(min=1), strict=True))

"""Which series are alike, and how much wider or narrower than the rest their intervals must be."""

import numpy as np
import pandas as pd
import torch

from tsgraft.data.windows import Windows

KINDS = 8  # a label is a series' key times this, plus its kind
SPARSE = 4
_ROWS = 192
_KIND_SPREAD = 0.05  # the least variance of the kinds' log widths: there are too few to estimate it
_NOISE = 0.6  # the variance of a log width that is measured on one independent window, before any is seen


def _recent(batch: Windows) -> torch.Tensor:
    task = batch.panel.task
    return batch.recent(min(_ROWS, task.history))[..., : task.n_targets].cpu()


def sparse(batch: Windows) -> np.ndarray:
    """[batch, channel]: whether the series is often zero of late."""
    return _often_zero(_recent(batch).numpy(), batch)


def _often_zero(values: np.ndarray, batch: Windows) -> np.ndarray:
    zero = batch.zero.cpu().numpy()
    return (np.abs(values - zero) < 1e-5 * (1 + np.abs(zero))).sum(1) > 0.1 * (~np.isnan(values)).sum(1)


def labels(batch: Windows) -> np.ndarray:
    """[batch, channel]: the series, and whether of late it wanders (1), has spikes (2), or is often zero."""
    task = batch.panel.task
    values = _recent(batch)
    season = max(1, min(task.season, values.shape[1] // 8))

    def moves(lag: int) -> torch.Tensor:
        return torch.nn.functional.pad(
            (values[:, lag:] - values[:, :-lag]).abs(), (0, 0, 1, 0), value=torch.nan
        )

    near = moves(season)
    usual = near.nanmedian(1).values
    wanders = moves(season * max(2, min(6, values.shape[1] // season // 4))).nanmedian(1).values > 1.5 * usual
    wanders |= near.diff(dim=1).abs().nanmedian(1).values < 0.6 * usual  # its seasonal changes last
    spiky = near.square().nanmean(1).sqrt() > 2.2 * usual  # 1.5 for a normal
    kinds = np.where(_often_zero(values.numpy(), batch), SPARSE, (wanders + 2 * spiky).numpy())
    return (batch.panel.scaler.key_offsets[batch.series, None] * 2**32).astype(np.int64) * KINDS + kinds


class Widths:
    """A factor for each kind and series, each shrunk toward the level above by the evidence behind it."""

    def __init__(self, reach: np.ndarray, labelled: np.ndarray, periods: np.ndarray, trust: int) -> None:
        """`reach` [window, time, channel] is 1 at the edge of the common 80% interval. Windows of one series
        that share a number in `periods` overlap."""
        _, horizon, channels = reach.shape
        cells = pd.DataFrame(
            {
                "reach": reach.swapaxes(1, 2).ravel(),
                "label": _by_channel(labelled).repeat(horizon),
                "period": periods.repeat(channels * horizon),
            }
        ).dropna()
        self.channels = channels
        cells["kind"], cells["series"] = cells["label"] % (KINDS * channels), self._series(cells["label"])
        self.by_kind = _shrunk_logs(cells, "kind", _KIND_SPREAD, 1)
        cells["reach"] /= np.exp(self.by_kind.reindex(cells["kind"]).to_numpy())
        self.by_series = _shrunk_logs(cells, "series", 0, max(1, trust) ** 2)

    def _series(self, keyed: pd.Series) -> pd.Series:
        return keyed // (KINDS * self.channels) * self.channels + keyed % self.channels

    def of(self, labelled: np.ndarray) -> np.ndarray:
        keyed = pd.Series(_by_channel(labelled))
        parts = (
            self.by_kind.reindex(keyed % (KINDS * self.channels)),
            self.by_series.reindex(self._series(keyed)),
        )
        return np.exp(sum(part.fillna(0).to_numpy() for part in parts)).reshape(labelled.shape)


def _by_channel(labelled: np.ndarray) -> np.ndarray:
    return (labelled * labelled.shape[1] + np.arange(labelled.shape[1])).ravel()


def _shrunk_logs(cells: pd.DataFrame, by: str, least_spread: float, caution: int) -> pd.Series:
    """Empirical Bayes: groups differ only by as much as their noise cannot explain."""
    if cells.empty:
        return pd.Series(dtype=float)
    logs = np.log(
        (cells.groupby(by)["reach"].quantile(0.8) / max(cells["reach"].quantile(0.8), 0.02)).clip(0.02, 50)
    )
    periods = np.log(cells.groupby([by, "period"])["reach"].median().clip(0.02, 50)).groupby(by)
    noise = (
        caution
        * (periods.var(ddof=0) * periods.size() + 2 * _NOISE / cells.groupby(by)["label"].nunique())
        / (periods.size() + 1)
        / periods.size()
    )
    spread = max(least_spread, np.average(logs**2 - noise, weights=1 / noise))
    return logs * spread / (spread + noise)

"""Chronos-2 with all that it can use: covariates, a table's channels, and the other ids at the same cutoff."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.core.errors import require_choice
from tsgraft.core.forecast import Forecast
from tsgraft.core.sampling import spread_keys
from tsgraft.core.task import Task
from tsgraft.data.windows import Windows
from tsgraft.graft.levels import LEVELS, from_quantiles
from tsgraft.training.model import Model

VIEWS = ("plain", "sqrt")
CLOSING_TOKENS = 24_000  # for the backtest that ends a fit on a user's file
_GROUP = 64  # series that learn from each other
_MOST_COVARIATES = 32
_PATCH = 16


class Rootstock(Model):
    """The mean of Chronos-2's quantiles over fixed views of the targets. Series that go negative stay plain."""

    def __init__(self, task: Task, backbone: Chronos2, views: Sequence[str]) -> None:
        super().__init__(task)
        for view in views:
            require_choice("model.views", view, VIEWS)
        self.backbone, self.views = backbone, views
        self.extras = [*range(task.n_targets, task.n_channels)][-_MOST_COVARIATES:]  # the known ones stay
        # Another id's covariates would only mislead.
        self.company = 1 if self.extras else max(1, _GROUP // task.n_targets)

    def forward(self, batch: Windows) -> Forecast:
        parts, cutoffs = [], []
        for groups in self._groups(batch):
            windows = Windows.at(batch.panel, groups.ravel())
            parts.append(
                torch.stack([self._viewed(windows, len(groups), view) for view in self.views]).mean(0)
            )
            cutoffs.append(windows.cutoffs)
        # A series that has ended is forecast alone, though others may have had it for company.
        last = {cutoff: place for place, cutoff in enumerate(np.concatenate(cutoffs).tolist())}
        return from_quantiles(torch.cat(parts)[[last[cutoff] for cutoff in batch.cutoffs.tolist()]], batch)

    def tokens(self, windows: Windows) -> np.ndarray:
        """What each window costs."""
        rows = np.minimum(windows.cutoffs + 1 - windows.panel.table.bounds[windows.series], self.task.history)
        patches = -(-rows // _PATCH) + 1 - (-self.task.horizon // _PATCH)
        return patches * (self.task.n_targets + len(self.extras)) * len(self.views)

    def affordable(self, windows: Windows, tokens: int = CLOSING_TOKENS, least: int = 0) -> Windows:
        """Whole groups within a budget: first at the latest cutoff, then at others spread evenly before it.

        A target counts as at least `least` tokens.
        """
        ticks, run = windows.ticks, windows.series // self.company
        order = np.lexsort((spread_keys(run), spread_keys(ticks), ticks < ticks.max(initial=0)))
        count = max(
            1,
            np.searchsorted(
                self.tokens(windows)[order].clip(least * self.task.n_targets).cumsum(), tokens, side="right"
            ),
        )
        return windows[np.sort(order[:count])]

    def _groups(self, batch: Windows) -> list[np.ndarray]:
        """Arrays [group, id] of cutoffs, lone ones last. A group is a run of the ids with a row at one time."""
        table, by_size = batch.panel.table, defaultdict(list)
        first, last = table.ticks[table.bounds[:-1]], table.ticks[table.bounds[1:] - 1]
        ended = (batch.ticks == last[batch.series]) & (batch.ticks < last.max())
        together = batch[~ended & (self.company > 1)]
        for tick in np.unique(together.ticks):
            present = np.flatnonzero((first <= tick) & (last >= tick))
            for run in np.array_split(present, -(-len(present) // self.company)):
                if np.isin(together.series[together.ticks == tick], run).any():
                    by_size[len(run)].append(table.bounds[run] + tick - first[run])
        alone = batch.cutoffs[ended | (self.company == 1)]
        return [*map(np.stack, by_size.values()), *[alone[:, None]] * bool(len(alone))]

    def _viewed(self, windows: Windows, groups: int, view: str) -> Tensor:
        """[window, time, target, level]."""
        task, past = self.task, windows.history.clone()
        future = past.new_full((len(windows), task.horizon, task.n_channels), torch.nan)
        future[..., task.n_channels - len(task.schema.known) :] = windows.known
        self._encode_text(windows, past, future)
        curved, targets = (windows.lowest > -torch.inf) & (view == "sqrt"), past[..., : task.n_targets]
        amount = (targets - windows.zero).clamp(min=0)
        targets.copy_(
            torch.where(curved, amount.masked_fill(amount < 1e-6 * windows.zero.abs(), 0).sqrt(), targets)
        )
        parts = []
        for run in torch.arange(task.n_targets).tensor_split(-(-task.n_targets // self.backbone.group_size)):
            channels = [*run.tolist(), *self.extras]
            series, ahead = (x[..., channels].mT.reshape(groups, -1, x.shape[1]) for x in (past, future))
            wanted = (torch.arange(series.shape[1], device=series.device) % len(channels) < len(run)).expand(
                groups, -1
            )
            parts.append(
                self.backbone.grouped(series, ahead, wanted).unflatten(0, (len(windows), -1)).transpose(1, 2)
            )
        own = torch.cat(parts, 2)
        made = Forecast(own[..., 0], own, self.backbone.levels).at(LEVELS)
        restored = made.clamp(min=0).square().minimum(_ceiling(targets)[..., None])
        return torch.where(curved[..., None], restored + windows.zero[..., None], made)

    def _encode_text(self, windows: Windows, past: Tensor, future: Tensor) -> None:
        """Each value of a text covariate becomes the targets' mean on its rows of this window's history."""
        schema, level = self.task.schema, past[..., : self.task.n_targets].nanmean(-1)
        seen, level = ~level.isnan(), (level - level.nanmean(1, keepdim=True)).nan_to_num()
        for name, values in schema.categories.items():
            channel, length = schema.channels.index(name), past.shape[1]
            codes = torch.from_numpy(windows.raw(1 - length, length + self.task.horizon, channel)).to(level)
            slots = codes.nan_to_num(-1).long() + 1
            sums, counts = level.new_zeros(2, len(windows), len(values) + 1)
            sums.scatter_add_(1, slots[:, :length], level)
            counts.scatter_add_(1, slots[:, :length], seen.to(level))
            means = (sums / (counts + 1)).gather(1, slots)
            for part, own in zip((past, future), means.split([length, self.task.horizon], 1), strict=True):
                part[..., channel] = own + 0 * part[..., channel]


def _ceiling(roots: Tensor) -> Tensor:
    """Chronos-2 gives a mostly zero series a long tail. Squared, that would put the mean above all its values."""
    highest = roots.nan_to_num().amax(1, keepdim=True).square()
    return (2 * highest).where(roots.nanmedian(1, keepdim=True).values == 0, torch.inf)

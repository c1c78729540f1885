"""What blocks read from a window: channels and their changes, the calendar, and the target's own past."""

import torch
from torch import Tensor, nn

from tsgraft.core.distributed import agreed
from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.mal.information import relevance

OWN_NAMES = ("own value", "Δ own value", "own start")
LIMIT = 8.0  # standard deviations


def step_sizes(windows: Windows) -> Tensor:
    """[channel]: the root mean square of the last change, or 1 where there is none."""
    steps = min(2, windows.panel.task.context)
    last = torch.cat([carry_forward(batch.recent(steps)) for batch in windows.batches()])
    size = (last[:, -1] - last[:, 0]).square().mean(0).sqrt()
    return torch.where(size > 0, size, 1.0)


class Features(nn.Module):
    """Shared features [1, batch, lag, feature], and each target's own [target, batch, lag, 3].

    Where the channels give more than `max_features`, those most correlated with some target's residual
    are kept. Known covariates are read up to the horizon's end too, and the calendar at its first step.
    Without `derived` features, as in the paper, there are only the values, and the target's own value.
    """

    step_size: Tensor  # the root mean square of each channel's change
    chosen: Tensor

    def __init__(self, task: Task, lags: int, max_features: int, derived: bool = True) -> None:
        super().__init__()
        self.task, self.lags = task, min(lags, task.context - derived) or 1
        channels = task.schema.channels
        ahead = [f"{name} ahead" for name in task.schema.known]
        self.derived = derived
        self.candidates = [*channels, *(f"Δ {name}" for name in channels if derived), *ahead]
        self.register_buffer("step_size", torch.ones(len(channels)))
        self.register_buffer("chosen", torch.arange(min(max_features, len(self.candidates))))

    @property
    def names(self) -> list[str]:
        rest = (*self.task.schema.calendar_names, *OWN_NAMES) if self.derived else OWN_NAMES[:1]
        return [*(self.candidates[i] for i in self.chosen.tolist()), *rest]

    def _recent(self, batch: Windows) -> Tensor:
        recent = carry_forward(batch.recent(min(self.lags + 1, self.task.context)))
        return recent if recent.shape[1] > self.lags else torch.cat([recent[:, :1], recent], 1)

    def _candidates(self, batch: Windows) -> Tensor:
        recent = self._recent(batch)
        parts = [recent[:, 1:], recent.diff(dim=1) / self.step_size][: 1 + self.derived]
        if known := len(self.task.schema.known):
            parts.append(carry_forward(torch.cat([recent[..., -known:], batch.known], 1))[:, -self.lags :])
        return torch.cat(parts, 2).clamp_(-LIMIT, LIMIT)

    def forward(self, batch: Windows, start: Tensor) -> tuple[Tensor, Tensor]:
        """`start` is the forecast that the blocks correct, [batch, time, target]."""
        features, targets = self._candidates(batch), self.task.n_targets
        if not self.derived:
            return features[None, ..., self.chosen], features[..., :targets].permute(2, 0, 1)[
                ..., None
            ].contiguous()
        calendar = batch.calendar[:, :1].expand(-1, self.lags, -1)
        value, change = features[..., :targets], features[..., self.task.n_channels :][..., :targets]
        planned = start.mean(1, keepdim=True).clamp(-LIMIT, LIMIT).expand_as(value)
        own = torch.stack([value, change, planned], -1).permute(2, 0, 1, 3).contiguous()
        return torch.cat([features[..., self.chosen], calendar], 2)[None], own

    def fit(self, windows: Windows, residual: Tensor) -> None:
        """`residual` is [window, target]."""
        self.step_size.copy_(step_sizes(windows))
        if len(self.chosen) == len(self.candidates):
            return
        latest = torch.cat([self._candidates(batch)[:, -4:].clone() for batch in windows.batches()])
        strongest = agreed(relevance(latest[None], residual.T).amax(0))
        self.chosen.copy_(strongest.topk(len(self.chosen)).indices.sort().values)

"""What the grown blocks see. Each step of the horizon is one example, so all steps share the blocks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward, errors
from tsgraft.data.windows import Windows
from tsgraft.graft.leads import strongest_leads

_LIMIT = 8.0  # deviations; a block is not trusted further out than this


class StepFeatures(nn.Module):
    """For a target and a step: the members' forecasts, other channels at their best lags, covariates and calendar.

    A channel's path is its context, continued by its forecast, or by its known values, or by its last value.
    """

    sources: Tensor  # [target, lead]
    lags: Tensor
    size: Tensor  # [target, feature]

    def __init__(self, task: Task, members: Sequence[str], leads: int, steps: int) -> None:
        """`leads` channels are picked by their levels and as many by their changes; `steps` is the blocks' window."""
        super().__init__()
        self.task, self.steps, self.leads = task, steps, min(leads, task.n_channels - 1)
        self.reach = min(task.context // 2, max(2 * task.horizon, 48))
        self.own_names = [*members, "blend", "step", *task.schema.calendar_names, *task.schema.known]
        for name in ("sources", "lags"):
            self.register_buffer(name, torch.zeros(task.n_targets, 2 * self.leads, dtype=torch.int64))
        self.register_buffer("size", torch.ones(task.n_targets, len(self)))

    def __len__(self) -> int:
        return len(self.own_names) + 2 * self.leads

    def origins(self) -> tuple[Tensor, Tensor]:
        """[target, feature] each: the other channel behind a feature (−1 for none), and its lag."""
        own = self.sources.new_full((len(self.sources), len(self.own_names)), -1)
        if known := len(self.task.schema.known):
            own[:, -known:] = torch.arange(self.task.n_channels - known, self.task.n_channels)
        return torch.cat([own, self.sources], 1), torch.cat([0 * own, self.lags], 1)

    def names(self, target: int) -> list[str]:
        leads = zip(self.sources[target].tolist(), self.lags[target].tolist(), strict=True)
        return [
            *self.own_names,
            *(f"{self.task.schema.channels[source]}, {lag} back" for source, lag in leads),
        ]

    def fit(self, windows: Windows, members: Tensor, blend: Tensor) -> None:
        """Pick the leads and the features' sizes on training windows."""
        if self.leads:
            parts = [self._paths(windows[part], blend[part]) for part in windows.slices()]
            paths = torch.cat(
                [
                    (path - path.mean(1, keepdim=True))[:, -self.reach - self.task.horizon - 1 :]
                    for path in parts
                ]
            )
            residual = -errors(blend, windows.target)
            by_level = strongest_leads(paths[:, 1:], residual, self.leads)
            # Changes pin down the lag where levels move too slowly to.
            by_change = strongest_leads(
                paths.diff(dim=1), residual.diff(dim=1, prepend=0 * residual[:, :1]), self.leads
            )
            self.sources, self.lags = (torch.cat(pair, 1) for pair in zip(by_level, by_change, strict=True))
        squares = [self._raw(windows[p], members[p], blend[p]).square().mean(2) for p in windows.slices()]
        self.size = torch.cat(squares, 1).mean(1).sqrt().clamp(min=1e-6)

    def forward(self, batch: Windows, members: Tensor, blend: Tensor) -> Tensor:
        """[target, window × step, latest steps, feature] from members [window, time, target, member]."""
        features = (self._raw(batch, members, blend) / self.size[:, None, None]).clamp_(-_LIMIT, _LIMIT)
        steps = torch.arange(self.task.horizon, device=features.device)[:, None]
        return features[:, :, (steps + torch.arange(1 - self.steps, 1).to(steps)).clamp(min=0)].flatten(1, 2)

    def _paths(self, batch: Windows, blend: Tensor) -> Tensor:
        task, context = self.task, carry_forward(batch.context)
        ahead = context[:, -1:].repeat(1, task.horizon, 1)
        ahead[..., : task.n_targets] = blend
        if known := len(task.schema.known):
            ahead[..., -known:] = carry_forward(torch.cat([context[:, -1:, -known:], batch.known], 1))[:, 1:]
        return torch.cat([context, ahead], 1)

    def _raw(self, batch: Windows, members: Tensor, blend: Tensor) -> Tensor:
        """[target, window, time, feature]. Paths are measured from their recent mean, so that drift cancels."""
        task, paths = self.task, self._paths(batch, blend)
        context, horizon, span = task.context, task.horizon, task.context - self.reach
        running = nn.functional.pad(paths[:, :context].cumsum(1), (0, 0, 1, 0)) / span
        ahead = paths[:, context:] - (running[:, context] - running[:, context - span])[:, None]
        steps = torch.arange(horizon, device=paths.device)
        common = [
            (steps / horizon - 0.5).expand(len(batch), -1)[..., None],
            batch.calendar,
            ahead[..., task.n_channels - len(task.schema.known) :],
        ]
        end = context - self.lags
        level = running[:, end, self.sources] - running[:, end - span, self.sources]
        leads = paths[:, end + steps[:, None, None], self.sources] - level[:, None]
        parts = [
            members - blend[..., None],
            ahead[..., : task.n_targets, None],
            torch.cat(common, -1)[:, :, None].expand(-1, -1, task.n_targets, -1),
            leads,
        ]
        return torch.cat([part.permute(2, 0, 1, 3) for part in parts], -1)

"""Windows as the short sequences that the recurrent baselines read."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tsgraft.core.task import Task
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows

_STEPS = 32  # of a recurrence; a longer history is read several rows at a step
_MOST_JOINT_INPUTS = 2048
_MOST_JOINT_OUTPUTS = 1024
_MOST_KNOWN_VALUES = 512


def can_be_joint(task: Task) -> bool:
    """Whether there are other channels, and few enough for one network to read and forecast all at once."""
    inputs = task.n_channels * -(-task.context // _STEPS)
    return (
        task.n_channels > 1
        and inputs <= _MOST_JOINT_INPUTS
        and task.n_targets * task.horizon <= _MOST_JOINT_OUTPUTS
    )


@dataclass(frozen=True)
class Reading:
    """One way to read a window. Tensors are [batch, sequence, ...]: one sequence if joint, or else one a target."""

    task: Task
    joint: bool
    centre: str  # what is taken from the inputs: "last", "mean" or "none"
    lags: int

    @property
    def rows_a_step(self) -> int:
        return -(-self.lags // _STEPS)

    @property
    def inputs(self) -> int:
        return self.rows_a_step * (self.task.n_channels if self.joint else 1)

    @property
    def extras(self) -> int:
        return self.inputs + len(self.task.schema.calendar_names) + self._known * self.task.horizon

    @property
    def outputs(self) -> int:
        return self.task.horizon * (self.task.n_targets if self.joint else 1)

    @property
    def sequences(self) -> int:
        return 1 if self.joint else self.task.n_targets

    @property
    def _known(self) -> int:
        return min(len(self.task.schema.known), max(1, _MOST_KNOWN_VALUES // self.task.horizon))

    def __call__(self, batch: Windows) -> tuple[Tensor, Tensor, Tensor]:
        """The steps, what the readout sees beside the state, and the base that its output is added to.

        Beside the state it sees the last step, the seasonal phase and the known covariates over the horizon.
        """
        task = self.task
        rows = batch.context[:, self.lags % self.rows_a_step - self.lags :]
        rows = carry_forward(rows if self.joint else rows[..., : task.n_targets])
        base = rows.mean(1, keepdim=True) if self.centre == "mean" else rows[:, -1:]
        steps = self.split(rows if self.centre == "none" else rows - base).unflatten(-1, (-1, self.inputs))
        ahead = [batch.calendar[:, 0]]
        if self._known:
            ahead.append(carry_forward(batch.known[..., : self._known]).flatten(1))
        extras = torch.cat([steps[:, :, -1], torch.cat(ahead, 1)[:, None].expand(-1, self.sequences, -1)], -1)
        return steps, extras, base[..., : task.n_targets]

    def split(self, values: Tensor) -> Tensor:
        """[batch, time, channel] to [batch, sequence, value]."""
        return values.flatten(1)[:, None] if self.joint else values.mT

    def merge(self, outputs: Tensor) -> Tensor:
        """The inverse of `split`, for a horizon."""
        return outputs.reshape(len(outputs), self.task.horizon, -1) if self.joint else outputs.mT

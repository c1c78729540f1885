"""Base units. Each is an ordinary module for one task; blocks batch it over tasks."""

from typing import Any

import torch
from torch import Tensor, nn


class Unit(nn.Module):
    """Maps an embedded window [example, lag, width], oldest lag first, to a state [example, hidden].

    A subclass is built as `Subclass(lags=..., width=..., hidden=..., **its_own_options)` and always runs
    in eval mode.
    """

    vectorised = True  # False runs the tasks one by one, for layers that `torch.vmap` lacks, such as nn.GRU

    def for_tasks(self, weights: dict[str, Tensor], windows: Tensor) -> Tensor | None:
        """`forward` with a leading dimension of tasks on everything, where a unit knows a faster way."""
        return None


class MLP(Unit):
    """Reads every lag directly."""

    def __init__(self, lags: int, width: int, hidden: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(lags * width, hidden), nn.Linear(hidden, hidden)

    def forward(self, window: Tensor) -> Tensor:
        return self.second(nn.functional.gelu(self.first(window.flatten(1)))).tanh()


class RandomFeatures(Unit):
    """One tanh layer that is useful untrained. The `latest` lags count fully, and older ones fade."""

    def __init__(
        self, lags: int, width: int, hidden: int, gain: float = 1.0, fade: float = 0.3, latest: int = 2
    ) -> None:
        super().__init__()
        self.layer = nn.Linear(lags * width, hidden)
        strength = fade ** (torch.arange(lags - latest, -latest, -1).clamp(min=0))
        weight = torch.randn(hidden, lags, width) * strength[:, None]
        self.layer.weight.data = gain * nn.functional.normalize(weight.flatten(1))
        nn.init.normal_(self.layer.bias)

    def forward(self, window: Tensor) -> Tensor:
        return self.layer(window.flatten(1)).tanh()


class CNN(Unit):
    """Causal convolutions of kernel 2 and dilations 1, 2, 4 and so on, until they span the window."""

    def __init__(self, lags: int, width: int, hidden: int) -> None:
        super().__init__()
        depth = max(1, (lags - 1).bit_length())
        self.padding = 2**depth - lags
        self.layers = nn.ModuleList(nn.Linear(2 * size, hidden) for size in [width] + [hidden] * (depth - 1))
        for layer in self.layers:
            nn.init.kaiming_uniform_(layer.get_parameter("weight"))  # the default fades with depth

    def forward(self, window: Tensor) -> Tensor:
        # Only the last step's output is wanted, and it reads a binary tree of neighbouring pairs.
        state = nn.functional.pad(window, (0, 0, self.padding, 0))
        for layer in self.layers:
            drive = layer(state.unflatten(1, (-1, 2)).flatten(2))
            state = nn.functional.gelu(drive)
        return drive[:, 0].tanh()


class RNN(Unit):
    """The plain recurrence, state = tanh(W state + U input + b)."""

    def __init__(self, lags: int, width: int, hidden: int) -> None:
        super().__init__()
        self.input, self.recurrence = nn.Linear(width, hidden), nn.Linear(hidden, hidden, bias=False)
        nn.init.uniform_(self.input.bias, -1, 1)  # about zero, tanh is odd and cannot begin an even function

    def forward(self, window: Tensor) -> Tensor:
        first, *later = self.input(window).unbind(1)
        state = torch.tanh(first)
        for drive in later:
            state = torch.tanh(drive + self.recurrence(state))
        return state

    def for_tasks(self, weights: dict[str, Tensor], windows: Tensor) -> Tensor | None:
        if type(self).forward is not RNN.forward:  # a subclass computes something else
            return None
        drives = weights["input.bias"][..., None].baddbmm(weights["input.weight"], windows.flatten(1, 2).mT)
        recurrence = weights["recurrence.weight"]
        by_lag = drives.unflatten(2, windows.shape[1:3]).permute(3, 0, 1, 2).to(recurrence)
        return _Recurrence.apply(by_lag, recurrence).mT


class _Recurrence(torch.autograd.Function):
    """The last state, from drives [lag, task, hidden, example]. Autograd's bookkeeping would cost the most."""

    @staticmethod
    def forward(context: Any, drives: Tensor, recurrence: Tensor) -> Tensor:
        states = drives.clone(memory_format=torch.contiguous_format)
        state, *later = states.unbind()
        state.tanh_()
        for drive in later:
            state = drive.baddbmm_(recurrence, state).tanh_()
        context.save_for_backward(states, recurrence)
        return state.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        states, recurrence = context.saved_tensors
        of_drives, back = 1 - states.square(), recurrence.mT.contiguous()
        *earlier, last = of_drives.unbind()
        last.mul_(gradient)
        for slope in reversed(earlier):
            last = slope.mul_(back.bmm(last))
        return of_drives, (of_drives[1:] @ states[:-1].mT).sum(0)

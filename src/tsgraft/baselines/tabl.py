"""The temporal attention-augmented bilinear network of Tran et al. (2019)."""

import torch
from torch import Tensor, nn

from tsgraft.baselines.comparators import Comparator, Sizes


class TABL(Comparator):
    """A bilinear layer, which maps channels and lags apart, and then one that also attends to the lags."""

    def __init__(self, sizes: Sizes, hidden: int = 32, times: int = 8) -> None:
        super().__init__(sizes, hidden=hidden, times=times)
        self.over_channels = nn.Linear(sizes.channels, hidden, bias=False)
        self.over_lags = nn.Linear(sizes.lags, times, bias=False)
        self.bias = nn.Parameter(torch.zeros(hidden, times))
        self.to_targets = nn.Linear(hidden, sizes.targets, bias=False)
        self.attention = nn.Parameter(torch.full((times, times), 1 / times))
        self.share = nn.Parameter(torch.zeros(()))  # of the attended values, before a sigmoid
        self.to_steps = nn.Parameter(torch.zeros(times, sizes.horizon))
        self.output_bias = nn.Parameter(torch.zeros(sizes.targets, sizes.horizon))

    def forward(self, window: Tensor) -> Tensor:
        state = (self.over_lags(self.over_channels(window).mT) + self.bias).relu()
        values = self.to_targets(state.mT).mT  # [batch, target, time]
        # The diagonal is fixed, so that a time earns attention only from the others.
        fixed = torch.full_like(self.attention[0], 1 / len(self.attention))
        weights = (values @ self.attention.diagonal_scatter(fixed)).softmax(-1)
        attended = values + self.share.sigmoid() * (values * weights - values)
        return (attended @ self.to_steps + self.output_bias).mT

"""The two LSTMs of the MAL paper's tables. `model=lstm` is the tuned one."""

import torch
from torch import Tensor, nn

from tsgraft.baselines.comparators import Comparator, Sizes, head


class MultivariateLSTM(Comparator):
    """Reads all channels."""

    def __init__(self, sizes: Sizes, hidden: int = 50) -> None:
        super().__init__(sizes, hidden=hidden)
        self.lstm = nn.LSTM(sizes.channels, hidden, batch_first=True)
        self.head = head(hidden, sizes.horizon, sizes.targets)

    def forward(self, window: Tensor) -> Tensor:
        return self.head(self.lstm(window)[0][:, -1])


class UnivariateLSTM(Comparator):
    """Reads each target alone, with the same weights."""

    covariates = ()

    def __init__(self, sizes: Sizes, hidden: int = 50) -> None:
        super().__init__(sizes)
        self.one = MultivariateLSTM(Sizes(sizes.lags, 1, sizes.horizon, 1), hidden)

    def forward(self, window: Tensor) -> Tensor:
        series = window[..., : self.sizes.targets].mT.flatten(0, 1)[..., None]
        # Shared weights cannot tell a constant target from the calm moment of another, so it is held still.
        moves = (series != series[:, :1]).any(1, keepdim=True) | (self.sizes.lags == 1)
        return (self.one(series) * moves).view(len(window), self.sizes.targets, -1).mT

    def loss(self, window: Tensor, change: Tensor) -> Tensor:
        """On one target of each window, so that a step costs the same for any number of them."""
        picked = torch.randint(self.sizes.targets, (len(window), 1, 1)).to(window.device)
        return self.one.loss(window.take_along_dim(picked, 2), change.take_along_dim(picked, 2))

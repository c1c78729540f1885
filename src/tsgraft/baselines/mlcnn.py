"""The multi-level construal network of Cheng et al. (2020)."""

import torch
from torch import Tensor, nn

from tsgraft.baselines.comparators import Comparator, Sizes, head
from tsgraft.core.errors import require_counts
from tsgraft.data.missing import masked_mse

_KERNEL = 3
_LINEAR_LAGS = 8


def _two_convolutions(inputs: int, hidden: int) -> nn.Module:
    def causal(width: int) -> list[nn.Module]:
        return [nn.ZeroPad1d((_KERNEL - 1, 0)), nn.Conv1d(width, hidden, _KERNEL), nn.LeakyReLU()]

    return nn.Sequential(*causal(inputs), *causal(hidden))


class MLCNN(Comparator):
    """Each deeper level of a CNN serves a horizon one step further off, and one LSTM reads all levels.

    The main forecast has a second LSTM, which starts from the shared one's state, and a linear part.
    """

    def __init__(self, sizes: Sizes, hidden: int = 32, further: int = 2) -> None:
        super().__init__(sizes, hidden=hidden)
        require_counts("model.network.", 0, further=further)
        self.further, self.linear_lags = further, min(sizes.lags, _LINEAR_LAGS)
        self.levels = nn.ModuleList(
            _two_convolutions(n, hidden) for n in [sizes.channels] + [hidden] * further
        )
        self.shared, self.main = (nn.LSTM(hidden, hidden, batch_first=True) for _ in range(2))
        self.heads = nn.ModuleList(head(hidden, sizes.horizon, sizes.targets) for _ in self.levels)
        self.linear = head(self.linear_lags, sizes.horizon, 1)

    def forecasts(self, window: Tensor, count: int) -> list[Tensor]:
        """The changes over the horizon, and over it when moved on by 1 to `count` − 1 steps."""
        construal = window.mT
        changes: list[Tensor] = []
        for level, output in zip(self.levels[:count], self.heads, strict=False):
            construal = level(construal)
            state = self.shared(construal.mT)[1]
            if not changes:
                state = self.main(construal.mT, state)[1]
            changes.append(output(state[0][0]))
        own = window[:, -self.linear_lags :, : self.sizes.targets].mT
        return [changes[0] + self.linear(own)[..., 0].mT, *changes[1:]]

    def forward(self, window: Tensor) -> Tensor:
        return self.forecasts(window, 1)[0]

    def loss(self, window: Tensor, change: Tensor) -> Tensor:
        wanted = change.unfold(1, self.sizes.horizon, 1).permute(1, 0, 3, 2)
        return masked_mse(torch.stack(self.forecasts(window, 1 + self.further)), wanted)

"""A network under the sparse group lasso, after Scardapane et al. (2017)."""

from torch import Tensor, nn

from tsgraft.baselines.comparators import Comparator, Sizes, head
from tsgraft.core.errors import require_number


class SGNN(Comparator):
    """An MLP on the whole window. The weights that leave an input or a neuron form a group."""

    def __init__(self, sizes: Sizes, hidden: int = 32, l1: float = 1e-4) -> None:
        super().__init__(sizes, hidden=hidden)
        require_number("model.network.l1", l1)
        self.l1 = l1
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(sizes.lags * sizes.channels, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            head(hidden, sizes.horizon, sizes.targets),
        )

    def forward(self, window: Tensor) -> Tensor:
        return self.layers(window)

    def penalty(self) -> Tensor:
        """The lasso on every weight, plus each group's norm times the root of its size."""
        weights = [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]
        first, *others = (w.abs().sum() + len(w) ** 0.5 * w.norm(dim=0).sum() for w in weights)
        return sum(others, first)

    def loss(self, window: Tensor, change: Tensor) -> Tensor:
        return super().loss(window, change) + self.l1 * self.penalty()

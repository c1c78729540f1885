"""The dual-stage attention network of Qin et al. (2017)."""

import torch
from torch import Tensor, nn

from tsgraft.baselines.comparators import Comparator, Sizes, head

State = tuple[Tensor, Tensor]  # of an LSTM


class Attention(nn.Module):
    """Additive attention of an LSTM's state over some items, whose keys are computed once."""

    def __init__(self, item: int, hidden: int) -> None:
        super().__init__()
        self.keys, self.query = nn.Linear(item, hidden, bias=False), nn.Linear(2 * hidden, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)

    def forward(self, keys: Tensor, state: State) -> Tensor:
        """[batch, item]: weights that sum to one."""
        return self.score((keys + self.query(torch.cat(state, 1))[:, None]).tanh())[..., 0].softmax(1)


class DARNN(Comparator):
    """An encoder attends to the channels at each lag. A decoder reads the targets, and attends to the lags."""

    def __init__(self, sizes: Sizes, hidden: int = 16) -> None:
        super().__init__(sizes, hidden=hidden)
        self.over_channels, self.over_lags = Attention(sizes.lags, hidden), Attention(hidden, hidden)
        self.encoder, self.decoder = nn.LSTMCell(sizes.channels, hidden), nn.LSTMCell(sizes.targets, hidden)
        self.mix = nn.Linear(sizes.targets + hidden, sizes.targets)
        self.head = head(2 * hidden, sizes.horizon, sizes.targets)

    def _at_rest(self, window: Tensor) -> State:
        zero = window.new_zeros(len(window), self.encoder.hidden_size)
        return zero, zero

    def _encoded(self, window: Tensor) -> Tensor:
        keys, state, states = self.over_channels.keys(window.mT), self._at_rest(window), []
        for row in window.unbind(1):
            state = self.encoder(self.over_channels(keys, state) * row, state)
            states.append(state[0])
        return torch.stack(states, 1)

    def forward(self, window: Tensor) -> Tensor:
        encoded = self._encoded(window)
        keys, state = self.over_lags.keys(encoded), self._at_rest(window)
        for row in window[..., : self.sizes.targets].unbind(1):
            context = (self.over_lags(keys, state)[..., None] * encoded).sum(1)
            state = self.decoder(self.mix(torch.cat([row, context], 1)), state)
        return self.head(torch.cat([state[0], context], 1))

"""Independent tasks need no gradients from each other, so with many of them each rank trains its own."""

from collections.abc import Iterable

import torch
from torch import Tensor

from tsgraft.core.distributed import filled_share, total, world_size

_TASKS_A_RANK = 16  # with fewer, a step costs much the same for half of them


def shares_tasks(tasks: int) -> bool:
    return 1 < world_size() <= tasks / _TASKS_A_RANK


class TaskShare:
    """Which of the learning tasks this rank trains. Masks are [task]."""

    def __init__(self, learning: Tensor, shared: bool) -> None:
        self.learning, self.shared = learning.nonzero()[:, 0], shared
        rows, counts = filled_share(len(self.learning)) if shared else (slice(None), True)
        self.trained = torch.zeros_like(learning).index_fill_(0, self.learning[rows], True)
        self.owned = self.trained & counts

    def join(self, tensors: Iterable[Tensor]) -> None:
        """Give every rank each learning task's row of these tensors [task, any], as its owner has it."""
        for tensor in tensors if self.shared else ():
            tensor[self.learning] = total(tensor[self.learning].where(self.owned[self.learning, None], 0))

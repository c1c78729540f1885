"""The stage in which a network grows. It computes; `GrowthCallback` decides."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tsgraft.core.distributed import share, sum_gradients, total, world_size
from tsgraft.core.errors import TsgraftError
from tsgraft.mal.examples import Examples
from tsgraft.mal.history import History
from tsgraft.mal.information import mutual_information, relevance
from tsgraft.mal.learner import Learner
from tsgraft.mal.network import Network, grouped
from tsgraft.mal.readout import agreed, refit_output, through
from tsgraft.mal.settings import Growth
from tsgraft.training.stage import Schedule, Stage

_CHECKED_EXAMPLES = 2048  # of validation, while training; the verdict reads them all
_SCREENED_EXAMPLES = 4096
_RUNS = 16
_MASK_CUTS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.65)  # shares of a mask's largest entry
_GAIN_FOR_SPARSITY = 0.05  # the share of a block's gain that a sparser mask may cost


class GrowthStage(Stage):
    """Holds the examples, the frozen blocks' outputs and the optimisers. Losses are [task]."""

    name = "growth"

    def __init__(
        self,
        network: Network,
        examples: Callable[[], tuple[Examples, Examples]],
        settings: Growth,
        schedule: Schedule,
        report: Callable[[list[dict[str, Any]]], object] = lambda summary: None,
    ) -> None:
        self.network, self.examples, self.report = network, examples, report
        self.settings, self.schedule = settings, schedule
        self.likelihood = settings.family
        self.learners: list[Learner] = []
        self.tuned: Tensor | None = None  # [level, task] while post-tuning

    def begin(self) -> None:
        self.given_train, self.given_val = self.examples()
        self.train, self.val = self.given_train.after(self.network), self.given_val.after(self.network)
        self.history = History(self.network, self.loss(self.given_val))
        self.done = not self.settings.max_blocks

    def loss(self, examples: Examples) -> Tensor:
        return agreed(examples.deviance(self.likelihood).sum(1) / examples.observed.sum((1, 2)).clamp(min=1))

    def draw(self, random: np.random.Generator) -> Tensor:
        size = max(self.settings.batch_size, world_size())
        return torch.from_numpy(random.integers(len(self.train), size=size))

    def step(self, batch: Tensor) -> dict[str, float]:
        """Score the batch: `losses` is [candidate, task]. The callback then says who learns from it."""
        mine = batch[share(len(batch))].to(self.train.target.device)
        if self.tuned is not None:
            part = self.given_train[mine]
            output = self.network(part.inputs, self.tuned.any(0))
            self._my_losses = part.deviance(self.likelihood, output).mean(1)[None]
        else:
            part = self.train[mine]
            self._my_losses = part.offset.new_zeros(len(self.learners), self.network.shape.tasks)
            for row, block in enumerate(self.network.candidates):
                output = block(grouped(part.inputs), part.states)[1]
                own = part.of_tasks(block.tasks)
                self._my_losses[row, block.tasks] = own.deviance(self.likelihood, output).mean(1)
        self._my_losses = self._my_losses * len(mine) / len(batch)
        self.losses = total(self._my_losses.detach())
        if not self.losses.isfinite().all():
            raise TsgraftError(
                "MAL's loss is not finite. Lower its lr, or look for extreme values in the data."
            )
        return {}

    def update(self, lr: float, winners: Tensor | None = None) -> None:
        """Train on the last batch: all candidates, or only each task's winning kind of unit."""
        chosen = []
        for learner in self.learners:
            block = learner.block
            if self.tuned is not None:
                chosen.append(self.tuned[block.level, block.tasks])
            else:
                chosen.append(block.tasks >= 0 if winners is None else winners[block.tasks] == block.kind)
        active = [(learner, rows) for learner, rows in zip(self.learners, chosen, strict=True) if rows.any()]
        weights = [learner.block.weights for learner, _ in active]
        self._my_losses.backward(torch.ones_like(self.losses), inputs=weights)
        sum_gradients(weights)
        for learner, rows in active:
            learner.update(rows, lr)

    def grow(self, growing: Tensor) -> None:
        curvature = agreed(self.likelihood.curvature(self.train.offset).mean((1, 2)))
        scale = (self.loss(self.train) / curvature).sqrt().clamp(min=1e-12)
        sample = self.train.thinned(_SCREENED_EXAMPLES)
        residual = sample.residual(self.likelihood).mean(2)
        hints = torch.cat([relevance(group, residual) for group in grouped(sample.inputs)], 1)
        self.network.grow(growing, scale, agreed(hints))
        loss = self.loss(self.val.thinned(_CHECKED_EXAMPLES))
        self.learners = [Learner(block, self.settings, loss) for block in self.network.candidates]

    def lock(self, winners: Tensor) -> None:
        for learner in self.learners:
            learner.keep(winners[learner.block.tasks] == learner.block.kind)
        self.network.lock(winners)
        self.learners = [learner for learner in self.learners if len(learner.block.tasks)]

    def _checked_losses(self) -> list[Tensor]:
        """The validation loss of each learner's tasks."""
        if self.tuned is not None:
            loss = self.loss(self.given_val.thinned(_CHECKED_EXAMPLES).after(self.network))
            return [loss[learner.block.tasks] for learner in self.learners]
        val = self.val.thinned(_CHECKED_EXAMPLES)
        return [self.loss(through(learner.block, val, self.network.chunk)[1]) for learner in self.learners]

    def check(self) -> bool:
        """Prune, remember the weights that are the best yet on validation, and say whether any are."""
        self.network.prune(self.settings.connection_threshold)
        pairs = zip(self.learners, self._checked_losses(), strict=True)
        return sum(learner.remember(loss) for learner, loss in pairs) > 0

    def _restore(self) -> None:
        for learner in self.learners:
            learner.restore()

    def polish(self) -> None:
        """From the best weights: refit the output layer, and zero weak mask entries."""
        self._restore()
        if self.settings.output == "ridge":
            for learner in self.learners:
                refit_output(learner.block, self.train, self.val, self.likelihood, self.network.chunk)
            self.check()
            self._restore()
        if self.network.shape.masks:
            self._cut_masks()

    def _cut_masks(self) -> None:
        """Take the sparsest mask that keeps nearly all the gain: noisy gradients leave small entries."""
        before = self.loss(self.val.thinned(_CHECKED_EXAMPLES))
        bounds = [
            learner.state["best_loss"].lerp(before[learner.block.tasks], _GAIN_FOR_SPARSITY)
            for learner in self.learners
        ]
        for cut in _MASK_CUTS:
            for learner in self.learners:
                mask = learner.block.parts()["mask"]
                mask *= mask >= cut * mask.amax(1, keepdim=True)
            for learner, loss, bound in zip(self.learners, self._checked_losses(), bounds, strict=True):
                learner.remember(loss, bound)
        self._restore()

    def _val_with_candidates(self) -> Examples:
        return self.val.after_level(self.network)

    def evidence(self) -> dict[str, Tensor]:
        """What the new blocks gain on validation; `History.summary` explains each figure."""
        before, after = self.val, self._val_with_candidates()
        old, observed = before.deviance(self.likelihood), before.observed
        gains = old - after.deviance(self.likelihood)

        def by_part(values: Tensor, parts: int) -> Tensor:
            return agreed(torch.stack([part.sum(1) for part in values.double().tensor_split(parts, 1)]))

        # Neighbouring errors are alike, so the standard error comes from runs of them.
        runs, folds = by_part(gains, _RUNS), self.settings.folds
        change, residual = after.offset - before.offset, before.residual(self.likelihood)
        change, residual, offset = (x.flatten(1)[..., None] for x in (change, residual, before.offset))
        return {
            "gain": runs.sum(0) / agreed(old.sum(1)).clamp(min=1e-30),
            "t": runs.mean(0) * _RUNS**0.5 / runs.std(0).clamp(min=1e-30),
            "folds_won": (by_part(gains, folds) > 0).sum(0) / (by_part(old, folds) > 0).sum(0).clamp(min=1),
            "information": agreed(mutual_information(change, residual, offset, observed.flatten(1))),
        }

    def settle(self, kept: Tensor) -> None:
        """Reject the other tasks' candidates, and compute the kept ones' outputs once."""
        self.network.reject(~kept)
        self.network.settle()
        self.learners = []
        self.train, self.val = self.train.after(self.network), self.val.after(self.network)

    def shared_information(self) -> Tensor:
        """[earlier level, task]: nats a dimension between each hidden state and the newest."""
        *earlier, newest = self.train.thinned(_CHECKED_EXAMPLES).states
        return agreed(torch.stack([mutual_information(state, newest) for state in earlier]) / newest.shape[2])

    def begin_tuning(self, tuned: Tensor) -> None:
        self.tuned, loss = tuned, self.loss(self.val.thinned(_CHECKED_EXAMPLES))
        self.learners = [Learner(block, self.settings, loss) for block in self.network]
        for learner in self.learners:
            learner.state["best_loss"] *= 1 - self.settings.min_gain / 2

    def end_tuning(self) -> None:
        self._restore()
        self.tuned, self.learners = None, []
        self.train, self.val = self.given_train.after(self.network), self.given_val.after(self.network)

    def finish(self) -> None:
        if self.tuned is not None:
            self.end_tuning()
        self.settle(kept=self.train.offset.new_zeros(self.network.shape.tasks, dtype=torch.bool))
        self.report(self.history.summary(self.loss(self.val)))

    def state_dict(self) -> dict[str, Any]:
        learners = [learner.state for learner in self.learners]
        return {
            "done": self.done,
            "tuned": self.tuned,
            "learners": learners,
            "history": self.history.attempts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self.train.target.device
        self.done, self.history.attempts = state["done"], state["history"]
        if state["tuned"] is not None:
            self.begin_tuning(state["tuned"].to(device))
        else:
            self.learners = [Learner(b, self.settings, self.loss(self.val)) for b in self.network.candidates]
        for learner, saved in zip(self.learners, state["learners"], strict=True):
            learner.state = {name: value.to(device) for name, value in saved.items()}

"""The stage in which a network grows. It computes; `GrowthCallback` decides."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.optim import Optimizer

from tsgraft.core.distributed import agreed
from tsgraft.mal.block import Block
from tsgraft.mal.examples import Examples
from tsgraft.mal.history import History
from tsgraft.mal.information import mutual_information, relevance
from tsgraft.mal.learner import shrunk
from tsgraft.mal.likelihoods import LIKELIHOODS
from tsgraft.mal.network import Network, grouped
from tsgraft.mal.readout import refit_output, through
from tsgraft.mal.settings import Growth
from tsgraft.mal.sharing import TaskShare, shares_tasks
from tsgraft.training.stage import Schedule, Stage

_CHECKED_EXAMPLES = 2048  # of validation, while training; the verdict reads them all
_SCREENED_EXAMPLES = 4096
_RUNS = 16
_TUNING_RATE = 0.3  # of the optimiser's step
_MASK_CUTS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.65)  # shares of a mask's largest entry
_GAIN_FOR_SPARSITY = 0.05  # the share of a block's gain that a sparser mask may cost


class GrowthStage(Stage):
    """Holds the examples, the frozen blocks' outputs and the best weights. Errors are [task]."""

    name, batch_size = "growth", 128
    losses: Tensor  # [candidate, task], of the last batch

    def __init__(
        self,
        network: Network,
        examples: Callable[[], tuple[Examples, Examples]],
        settings: Growth,
        schedule: Schedule,
        report: Callable[[list[dict[str, Any]]], object] = lambda summary: None,
        attempts: list[list[dict[str, Any]]] | None = None,
    ) -> None:
        self.network, self.examples, self.report = network, examples, report
        schedule = replace(schedule, own_batches=not shares_tasks(network.shape.tasks))
        self.settings, self.schedule, self.attempts = settings, schedule, attempts
        self.likelihood, self.check_every = (
            LIKELIHOODS[settings.likelihood],
            schedule.steps(settings.check_every),
        )
        network.reserve(settings.max_blocks)

    @property
    def parameters(self) -> tuple[nn.Parameter, ...]:  # type: ignore[override]
        return tuple(block.weights for block in self.network.reserve(0) if self.settings.max_blocks)

    def begin(self) -> None:
        self.seed = int(torch.randint(2**61, ()))  # the same on all ranks, whose batches differ
        self.given_train, self.given_val = self.examples()
        self.train, self.val = self.given_train.after(self.network), self.given_val.after(self.network)
        earlier = [] if self.attempts is None else self.attempts
        self.history = History(self.network, self.error(self.given_val), earlier)

    def start(self) -> None:
        self.steps, self.competing = 0, False
        self.tuned: Tensor | None = None  # [level, task] while post-tuning
        growing = self.error(self.train) > 0
        self.done = not (self.settings.max_blocks and growing.any())
        self.network.reject(torch.ones_like(growing))  # of a checkpoint that was taken in mid-growth
        if not self.done:
            self.grow(growing)

    def error(self, examples: Examples) -> Tensor:
        return agreed(examples.deviance(self.likelihood).sum(1) / examples.observed.sum((1, 2)).clamp(min=1))

    @property
    def learning(self) -> list[Block]:
        return self.network.candidates if self.tuned is None else [*self.network]

    @property
    def share(self) -> TaskShare:
        """It changes only where the optimiser starts afresh."""
        tasks = self.network.candidate_counts > 0 if self.tuned is None else self.tuned.any(0)
        return TaskShare(tasks, shared=not self.schedule.own_batches)

    def join(self, optimizers: Iterable[Optimizer] = ()) -> None:
        """Bring in what the other ranks' tasks have learned."""
        if self.schedule.own_batches or not self.learning:
            return
        weights = [block.weights for block in self.learning]
        states = [own.state.get(weight, {}) for own in optimizers for weight in weights]
        moments = [x for state in states for x in state.values() if isinstance(x, Tensor) and x.ndim == 2]
        self.share.join([*(weight.data for weight in weights), *moments])

    def before_check(self) -> None:
        self.join()

    def draw(self, random: np.random.Generator, size: int) -> Examples | None:
        rows = torch.from_numpy(random.integers(len(self.train), size=size)).to(self.train.target.device)
        return None if self.done else (self.train if self.tuned is None else self.given_train)[rows]

    def loss(self, batch: Examples) -> Tensor:
        """The mean over the tasks. In the contest, each counts only its unit that does best on this batch."""
        share = self.share
        # Every learning block gets a gradient, so that all ranks' optimisers keep a state for the same ones.
        idle = 0 * sum(block.weights[0, 0] for block in self.learning) if share.shared else 0
        if self.tuned is not None:
            return idle + batch.deviance(self.likelihood, self.network(batch.inputs, share.trained)).mean()
        losses = batch.offset.new_zeros(len(self.learning), self.network.shape.tasks)
        for row, block in enumerate(self.learning):
            if len(tasks := block.tasks[rows := share.trained[block.tasks]]):
                output = block(grouped(batch.inputs), batch.states, rows)[1]
                losses[row, tasks] = batch.of_tasks(tasks).deviance(self.likelihood, output).mean(1)
        if self.competing:
            self.losses = losses.detach().clone() if share.shared else agreed(losses.detach())
            share.join([self.losses.T])
            losses = losses.gather(0, self.losses.argmin(0, keepdim=True))
        return idle + losses.sum(0).mean()

    def step(self, optimizer: Optimizer, closure: Any) -> None:
        """Whatever the optimiser, only the rows that learn from this batch move."""
        if self.steps == self.watched_from:
            optimizer.state.clear()
        trained = self.share.trained
        rows = {block: block.tasks[trained[block.tasks]] for block in self.learning}
        blocks = {block: block.weights.data[tasks] for block, tasks in rows.items() if len(tasks)}
        optimizer.step(closure=closure)
        self.steps += 1
        rates = {p: group["lr"] for group in optimizer.param_groups for p in group["params"]}
        for block, old in blocks.items():
            if block.weights.grad is None:
                continue
            tasks = rows[block]
            moved, rate = block.weights.grad[tasks].any(1), 1.0
            if self.tuned is not None:
                moved, rate = moved & self.tuned[block.level, tasks], _TUNING_RATE
            new, lr = old.lerp(block.weights.data[tasks], rate), rate * rates.get(block.weights, 0)
            new = shrunk(block, old, new, lr, self.settings, self.tuned is not None)
            block.weights.data[tasks] = new.where(moved[:, None], old)

    def grow(self, growing: Tensor) -> None:
        curvature = agreed(self.likelihood.curvature(self.train.offset).mean((1, 2)))
        scale = self.likelihood.size(self.error(self.train), curvature).clamp(min=1e-12)
        sample = self.train.thinned(_SCREENED_EXAMPLES)
        residual = sample.residual(self.likelihood).mean(2)
        hints = torch.cat([relevance(group, residual) for group in grouped(sample.inputs)], 1)
        torch.default_generator.manual_seed(self.seed + self.steps)
        self.network.grow(growing, scale, agreed(hints))
        self._watch(margin=0)

    def _watch(self, margin: float) -> None:
        """From now on, keep each learning block's best weights and their error, for every task."""
        error, self.watched_from = self.error(self.val.thinned(_CHECKED_EXAMPLES)) * (1 - margin), self.steps
        self.best = {(b.kind, b.level): (b.weights.data.clone(), error.clone()) for b in self.learning}

    def lock(self, winners: Tensor) -> None:
        self.network.lock(winners)

    def _remember(self, bounds: dict[Block, Tensor] | None = None) -> bool:
        """Take the present weights as the best where their error is under a bound, by default the best yet."""
        val, gained = self.val.thinned(_CHECKED_EXAMPLES), False
        if self.tuned is not None:
            joint = self.error(self.given_val.thinned(_CHECKED_EXAMPLES).after(self.network))
        for block in self.learning:
            weights, least = self.best[block.kind, block.level]
            alone = self.tuned is None
            error = self.error(through(block, val, self.network.chunk)[1]) if alone else joint[block.tasks]
            better = error < (bounds[block] if bounds else least)[block.tasks]
            tasks = block.tasks[better]
            weights[tasks], least[tasks] = block.weights.data[tasks], error[better].to(least)
            gained |= bool(len(tasks))
        return gained

    def check(self) -> bool:
        """Prune, remember the weights that are the best yet on validation, and say whether any are."""
        self.join()
        self.network.prune(self.settings.connection_threshold)
        return self._remember()

    def _restore(self) -> None:
        for block in self.learning:
            block.weights.data.copy_(self.best[block.kind, block.level][0])

    def polish(self) -> None:
        """From the best weights: refit the output layer, and zero weak mask entries."""
        self._restore()
        if self.settings.output == "ridge":
            for block in self.learning:
                refit_output(block, self.train, self.val, self.likelihood, self.network.chunk)
            self.check()
            self._restore()
        if self.network.shape.masks:
            self._cut_masks()

    def _cut_masks(self) -> None:
        """Take the sparsest mask that keeps nearly all the gain: noisy gradients leave small entries."""
        before = self.error(self.val.thinned(_CHECKED_EXAMPLES))
        bounds = {b: self.best[b.kind, b.level][1].lerp(before, _GAIN_FOR_SPARSITY) for b in self.learning}
        for cut in _MASK_CUTS:
            for block in self.learning:
                mask = block.parts()["mask"][:, block.shape.masked]
                mask *= mask >= cut * mask.amax(1, keepdim=True)
            self._remember(bounds)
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
        self.best = {}
        self.train, self.val = self.train.after(self.network), self.val.after(self.network)

    def shared_information(self) -> Tensor:
        """[earlier level, task]: nats a dimension between each hidden state and the newest."""
        *earlier, newest = self.train.thinned(_CHECKED_EXAMPLES).states
        return agreed(torch.stack([mutual_information(state, newest) for state in earlier]) / newest.shape[2])

    def begin_tuning(self, tuned: Tensor) -> None:
        self.tuned = tuned
        self._watch(margin=self.settings.min_gain / 2)

    def end_tuning(self) -> None:
        self._restore()
        self.tuned = None
        self.train, self.val = self.given_train.after(self.network), self.given_val.after(self.network)

    def finish(self) -> None:
        if self.tuned is not None:
            self.end_tuning()
        self.settle(kept=self.train.offset.new_zeros(self.network.shape.tasks, dtype=torch.bool))
        self.report(self.history.summary(self.error(self.val)))
        del self.train, self.val, self.given_train, self.given_val

    def state_dict(self) -> dict[str, Any]:
        names = ("done", "steps", "watched_from", "competing", "tuned", "best")
        return {name: getattr(self, name) for name in names} | {"history": self.history.attempts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = apply_to_collection(state, Tensor, Tensor.to, self.train.target.device)
        self.history.attempts[:] = state.pop("history")
        super().load_state_dict(state)

"""The policy of growth (the paper's Algorithm 1), as a Lightning callback."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from tsgraft.mal.stage import GrowthStage


class GrowthCallback(Callback):
    """Takes each block through its phases: warmup, contest, train, and, if it is kept, tune.

    It acts whenever the module's current stage is a `GrowthStage`. Tasks pass through the phases together,
    but each has its own winner, verdict and end.
    """

    def __init__(self) -> None:
        self.phase = "between"
        self.attempts = self.began_at = self.steps = self.stale_checks = 0
        self.growing = self.on_last_try = torch.zeros(0, dtype=torch.bool)  # [task]
        self.wins = torch.zeros(0, 0, dtype=torch.long)  # [unit, task]

    def state_dict(self) -> dict[str, Any]:
        names = "phase attempts began_at steps stale_checks growing on_last_try wins"
        return {name: getattr(self, name) for name in names.split()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if isinstance(module.stage, GrowthStage):
            self.before_batch(module.stage)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if isinstance(module.stage, GrowthStage):
            module.runner.log_figures(self.after_batch(module.stage))

    @torch.no_grad()
    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """Where the Trainer stops early, a block that has had its warm-up is judged as it stands."""
        if isinstance(stage := module.stage, GrowthStage) and self.phase in ("contest", "train"):
            self.before_batch(stage)
            if self.phase == "contest":
                stage.lock(self.wins.argmax(0))
            stage.check()
            self._judge(stage)

    def before_batch(self, stage: GrowthStage) -> None:
        if not stage.steps and self.phase == "between":
            self.attempts, self.growing = 0, stage.network.candidate_counts > 0
            self.on_last_try = torch.zeros_like(self.growing)
            self._open(stage)
        state = self.growing, self.on_last_try, self.wins  # a checkpoint brings them on the CPU
        self.growing, self.on_last_try, self.wins = (part.to(stage.network.zero.device) for part in state)

    @torch.no_grad()
    def after_batch(self, stage: GrowthStage) -> dict[str, float]:
        """Returns figures to log, whenever a block has had its verdict."""
        if stage.competing:
            self.wins += torch.nn.functional.one_hot(stage.losses.argmin(0), len(self.wins)).T
        if stage.steps == self.began_at + self.steps:  # gradients are still accumulating
            return {}
        self.steps += 1
        if self.steps % stage.check_every == 0 or self._phase_is_over(stage):
            self.stale_checks = 0 if stage.check() else self.stale_checks + 1
        while self.phase != "between" and self._phase_is_over(stage):
            self._advance(stage)
        if self.phase != "between":
            return {}
        stage.history.note_outcome(loss := stage.error(stage.val), stage.given_val)
        stage.done = self.attempts >= stage.settings.max_blocks or not self.growing.any()
        if not stage.done:
            stage.grow(self.growing)
            self._open(stage)
        return stage.history.figures(loss)

    def _open(self, stage: GrowthStage) -> None:
        self.attempts += 1
        self.wins = self.growing.new_zeros(len(stage.network.pool), len(self.growing), dtype=torch.long)
        self._enter(stage, "warmup" if stage.settings.warmup_steps else "contest")

    def _enter(self, stage: GrowthStage, phase: str) -> None:
        self.phase, self.began_at, self.steps, self.stale_checks = phase, stage.steps, 0, 0
        stage.competing = phase == "contest"

    def _phase_is_over(self, stage: GrowthStage) -> bool:
        stale = self.phase in ("train", "tune") and self.stale_checks >= stage.settings.patience
        return stale or self.steps >= stage.schedule.steps(getattr(stage.settings, f"{self.phase}_steps"))

    def _advance(self, stage: GrowthStage) -> None:
        if self.phase == "warmup":
            self._enter(stage, "contest")
        elif self.phase == "contest":
            stage.lock(self.wins.argmax(0))
            self._enter(stage, "train")
        elif self.phase == "train":
            self._enter(stage, "tune" if self._begin_tuning(stage, self._judge(stage)) else "between")
        else:
            stage.end_tuning()
            self._enter(stage, "between")

    def _judge(self, stage: GrowthStage) -> Tensor:
        stage.polish()
        evidence, settings, kept = stage.evidence(), stage.settings, self.growing
        if settings.gates:
            kept = kept & (evidence["gain"] > settings.min_gain)
            kept &= (evidence["folds_won"] > 0.5) & (evidence["t"] > settings.min_t)
        stage.history.note_verdict(kept, self.wins, evidence)
        stage.settle(kept)
        # Growth ends when neither validation nor conditional information shows a gain.
        if settings.gates:
            informative = evidence["information"] > settings.min_information
            self.on_last_try = self.growing & ~kept & informative & ~self.on_last_try
            self.growing = kept | self.on_last_try
        else:
            gained = evidence["gain"] > settings.min_gain
            self.growing = kept & (gained | (evidence["information"] >= settings.min_information))
        return kept

    def _begin_tuning(self, stage: GrowthStage, kept: Tensor) -> bool:
        if not (stage.settings.tune_steps and kept.any() and stage.network.depth > 1):
            return False
        shared = stage.shared_information()
        related = kept & (shared > stage.settings.tune_information)
        stage.history.note_tuning(shared, related)
        if related.any():
            stage.begin_tuning(torch.cat([related, related.any(0, keepdim=True)]))
        return bool(related.any())

"""The policy of growth (the paper's Algorithm 1), as a Lightning callback."""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from tsgraft.mal.stage import GrowthStage
from tsgraft.training.module import ForecastModule

_TUNING_RATE = 0.3  # of the learning rate


class GrowthCallback(Callback):
    """Takes each block through its phases: warmup, contest, train, and, if it is kept, tune.

    It acts whenever the module's current stage is a `GrowthStage`. Tasks pass through the phases together,
    but each has its own winner, verdict and end.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.phase = "between"
        self.attempts = self.steps = self.stale_checks = 0
        self.growing = torch.zeros(0, dtype=torch.bool)  # [task]
        self.on_last_try = torch.zeros(0, dtype=torch.bool)
        self.wins = torch.zeros(0, 0, dtype=torch.long)  # [unit, task]

    _KEPT = ("phase", "attempts", "steps", "stale_checks", "growing", "on_last_try", "wins")

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._KEPT}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name in self._KEPT:
            setattr(self, name, state_dict[name])

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._reset()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        stage = getattr(pl_module, "stage", None)
        if not isinstance(stage, GrowthStage):
            return
        device = stage.network.zero.device
        if not self.attempts:
            self.growing = stage.loss(stage.train) > 0
            self.on_last_try = torch.zeros_like(self.growing)
        self.growing, self.on_last_try = self.growing.to(device), self.on_last_try.to(device)
        self.wins = self.wins.to(device)
        if self.phase == "between" and self.growing.any():
            self.attempts += 1
            self.wins = self.wins.new_zeros(len(stage.network.pool), len(self.growing))
            stage.grow(self.growing)
            self._enter("warmup")
            if not self._budget(stage):
                self._enter("contest")

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        stage = getattr(pl_module, "stage", None)
        if not isinstance(stage, GrowthStage):
            return
        if self.phase != "between":
            self._train(stage)
            while self.phase != "between" and self._phase_is_over(stage):
                self._advance(stage)
        if self.phase == "between":
            assert isinstance(pl_module, ForecastModule)
            pl_module.log_figures(stage.history.figures(stage.loss(stage.val)))
            if self.attempts >= stage.settings.max_blocks or not self.growing.any():
                stage.done = True
                self._reset()

    def _enter(self, phase: str) -> None:
        self.phase, self.steps, self.stale_checks = phase, 0, 0

    def _budget(self, stage: GrowthStage) -> int:
        return stage.schedule.steps(getattr(stage.settings, f"{self.phase}_steps"))

    def _train(self, stage: GrowthStage) -> None:
        if not self._budget(stage):
            return
        winners = None
        if self.phase == "contest":
            winners = stage.losses.argmin(0)
            self.wins += torch.nn.functional.one_hot(winners, len(self.wins)).T
        stage.update(stage.settings.lr * (_TUNING_RATE if self.phase == "tune" else 1), winners)
        self.steps += 1
        if self.steps % stage.schedule.steps(stage.settings.check_every) == 0 or self._phase_is_over(stage):
            self.stale_checks = 0 if stage.check() else self.stale_checks + 1

    def _phase_is_over(self, stage: GrowthStage) -> bool:
        stale = self.phase in ("train", "tune") and self.stale_checks >= stage.settings.patience
        return stale or self.steps >= self._budget(stage)

    def _advance(self, stage: GrowthStage) -> None:
        if self.phase == "warmup":
            self._enter("contest")
        elif self.phase == "contest":
            stage.lock(self.wins.argmax(0))
            self._enter("train")
        elif self.phase == "train":
            kept = self._judge(stage)
            self._enter("tune" if self._begin_tuning(stage, kept) else "between")
        else:
            stage.end_tuning()
            self._enter("between")
        if self.phase == "between":
            stage.history.note_outcome(stage.loss(stage.val), stage.given_val)

    def _judge(self, stage: GrowthStage) -> Tensor:
        stage.polish()
        evidence = stage.evidence()
        kept = self.growing & (evidence["gain"] > stage.settings.min_gain)
        kept &= (evidence["folds_won"] > 0.5) & (evidence["t"] > stage.settings.min_t)
        stage.history.note_verdict(kept, self.wins, evidence)
        stage.settle(kept)
        # Growth ends when neither validation nor conditional information shows a gain.
        informative = evidence["information"] > stage.settings.min_information
        self.on_last_try = self.growing & ~kept & informative & ~self.on_last_try
        self.growing = kept | self.on_last_try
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

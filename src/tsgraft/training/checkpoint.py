"""The checkpoint that a stopped run resumes from."""

import io
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from tsgraft.core.distributed import largest
from tsgraft.core.errors import TsgraftError
from tsgraft.core.files import replacing
from tsgraft.training.stopping import GRACE_S

_POLL_STEPS = 10  # ranks agree on whether to save this often, not on every step
_ECHO_S = 1  # one stop often arrives twice: for the process, and for its group


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages checkpoints in the temporary folder, and that move is not atomic across file systems."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides a full disk behind an assertion
        torch.save(checkpoint, content)
        with replacing(Path(path)) as temporary, temporary.open("wb") as file:
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = True
    ) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise TsgraftError(
                f"{path} is damaged, or holds more than tensors and plain values ({type(error).__name__}). "
                "Delete it to fit from the start."
            ) from None


class ResumeCheckpoint(Checkpoint):
    """Saves between steps: early in each stage, every so many seconds, on a signal, and at the end.

    A signal is held back until the fit is saved, and then goes to the handler that was there before the fit:
    the command's, or submitit's, which requeues. A step that outlasts the grace period is not waited for.
    """

    def __init__(self, path: Path, every_s: float) -> None:
        self.path, self.every_s = path, every_s
        self.saved_at, self.saved_stage = time.monotonic(), None
        self.held, self.held_at = 0, 0.0
        self.timer: threading.Timer | None = None
        self.handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            names = ("SIGTERM", "SIGINT", "SIGUSR2")
            numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
            self.handlers = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's own handler, which this replaces, exits with status 0 and saves nothing.
        for number in self.handlers:
            signal.signal(number, self._hold)

    def _hold(self, number: int, frame: Any) -> None:
        if not self.held:
            self.held, self.held_at = number, time.monotonic()
            self.timer = threading.Timer(GRACE_S, os.kill, (os.getpid(), number))
            self.timer.daemon = True
            self.timer.start()
        elif time.monotonic() - self.held_at > _ECHO_S:
            self._pass_on(number)
        elif number not in (signal.SIGTERM, signal.SIGINT):
            self.held = number  # Slurm sends SIGTERM, and then the signal to requeue

    def _pass_on(self, number: int) -> None:
        if self.timer:
            self.timer.cancel()
        self.held = 0
        if not callable(handler := self.handlers.get(number)):
            raise SystemExit(128 + number)
        handler(number, None)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        # Lightning resumes exactly from between two optimiser steps, and from after an epoch's validation.
        polled = trainer.world_size == 1 or trainer.global_step % _POLL_STEPS == 1
        if polled and not trainer.is_last_batch and (index + 1) % trainer.accumulate_grad_batches == 0:
            self.on_train_epoch_end(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if not trainer.should_stop:  # which a checkpoint would forget
            due = module.stage is not self.saved_stage or time.monotonic() - self.saved_at >= self.every_s
            self._save_if(due, trainer, module)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save_if(True, trainer, module)
        self._restore_handlers()
        if self.held:
            self._pass_on(self.held)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        if self.timer:
            self.timer.cancel()
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def _save_if(self, due: bool, trainer: Trainer, module: Any) -> None:
        due_anywhere, signalled = largest(due, self.held or 0)
        if due_anywhere or signalled:
            trainer.save_checkpoint(self.path, weights_only=False)
            for logger in trainer.loggers:
                logger.save()
            self.saved_at, self.saved_stage = time.monotonic(), module.stage
        if signalled:
            self._pass_on(self.held or signalled)

"""The checkpoint that a stopped run resumes from."""

import signal
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from tsgraft.files import replacing
from tsgraft.training.distributed import total

_POLL_STEPS = 10  # ranks agree on whether to save this often, not on every step


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning stages checkpoints in the temporary folder, and that move is not atomic across file systems."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as temporary:
            torch.save(checkpoint, temporary)


class ResumeCheckpoint(Checkpoint):
    """Saves between steps: on entering a stage, every so many seconds, on a signal to stop, and at the end."""

    def __init__(self, path: Path, every_s: float) -> None:
        self.path, self.every_s = path, every_s
        self.saved_at, self.saved_stage = time.monotonic(), None
        self.stop_signal = 0
        self.handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        # Lightning's own handler exits with status 0 and saves nothing.
        for number in (signal.SIGTERM, signal.SIGINT):
            self.handlers[number] = signal.signal(number, self._note)

    def _note(self, number: int, frame: Any) -> None:
        if self.stop_signal:
            raise SystemExit(128 + number)
        self.stop_signal = number

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        due, stop_signal = time.monotonic() - self.saved_at >= self.every_s, self.stop_signal
        if trainer.world_size > 1:
            polled = index % _POLL_STEPS == 0
            votes = (
                total(torch.tensor([due, stop_signal > 0], device=module.device).int()) if polled else (0, 0)
            )
            due, stop_signal = bool(votes[0]), signal.SIGTERM * bool(votes[1])
        if due or stop_signal or module.stage is not self.saved_stage:
            self._save(trainer, module)
        if stop_signal:
            raise SystemExit(128 + stop_signal)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save(trainer, module)
        self._restore_handlers()
        if self.stop_signal:
            raise SystemExit(128 + self.stop_signal)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        if self.handlers:
            signal.signal(signal.SIGINT, self.handlers[signal.SIGINT])  # Lightning puts back SIGTERM's

    def _save(self, trainer: Trainer, module: Any) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
        self.saved_at, self.saved_stage = time.monotonic(), module.stage

"""The LightningModule under every model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import nn

from tsgraft.calibration.calibrator import Calibrator
from tsgraft.calibration.record import ErrorRecord
from tsgraft.calibration.rolling import ErrorMemory, RollingCalibration
from tsgraft.core.distributed import map_sharded
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.evaluation import Evaluation
from tsgraft.training.progress import track
from tsgraft.training.stage import ClosedForm, Schedule, Stage


class ForecastModule(LightningModule):
    """Owns the steps, the calibration and the scores. A model supplies `forward` and `stages`."""

    input_dtype = torch.float32
    fits_in_float64 = True  # on its own device
    refit = False  # whether `refit_on` ends the fit

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.task = task
        self.schedule = Schedule()
        self.calibrator = Calibrator()
        self.errors = ErrorMemory(ErrorRecord.empty(task.horizon, task.n_targets))
        self.findings: dict[str, Any] = {}  # what the fit found, as JSON; saved, reported and logged
        # Lightning's DDP and its step count both need a parameter, which some models lack.
        self.anchor = nn.Parameter(torch.zeros(()))
        self.stage: Stage | None = None
        self._stages: list[Stage] = []
        self._position = {"stage": 0, "step": 0}
        self._resumed_stage: dict[str, Any] | None = None

    def forward(self, batch: Windows) -> Forecast:
        """The uncalibrated forecast of the targets: a function of each window alone, without randomness."""
        raise NotImplementedError

    def stages(self, data: WindowDataModule) -> list[Stage]:
        """The parts of the fit, in order. They may read `data.train`, `data.val` and `data.val_sample`."""
        return []

    def refit_on(self, windows: Windows) -> None:
        """Solve the closed-form parts again on these windows, with every choice as validation made it."""
        raise NotImplementedError

    def references(self) -> dict[str, Callable[[Windows], Forecast]]:
        """Forecasts to score beside this model's, such as the bare backbone's."""
        return {}

    @torch.no_grad()
    def forecast(self, windows: Windows, forward: Callable[[Windows], Forecast] | None = None) -> Forecast:
        """`forward` on any number of windows, shared among the ranks."""
        forward = forward or self.forward

        def compute(part: slice) -> Forecast:
            mine = windows if part == slice(0, len(windows)) else windows[part]
            if len(mine) <= mine.batch_size:
                return forward(mine)
            return Forecast.cat([forward(batch) for batch in track(mine.batches(), "forecasting")])

        return map_sharded(compute, len(windows))

    def rolling(self, windows: Windows) -> RollingCalibration:
        return RollingCalibration(self.calibrator, self.forecast, windows, self.errors)

    def mse(self, windows: Windows, forward: Callable[[Windows], Forecast] | None = None) -> float:
        return masked_mse(self.forecast(windows, forward).mean, windows.target).item()

    @property
    def data(self) -> WindowDataModule:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Each stage has its own optimiser. Stepping this one advances the trainer's step count.
        return torch.optim.SGD([self.anchor], lr=0.0)

    def on_fit_start(self) -> None:
        require(
            self.device.type != "mps" or not self.fits_in_float64,
            "This model is fitted in float64, which MPS lacks. Use accelerator=cpu, or an adapter as the model.",
        )
        self.data.place(self.input_dtype, self.device)
        self.data.draw = self._draw
        self._stages = [*self.stages(self.data), ClosedForm("calibration", self._calibrate)]
        if self.refit:
            # Last, so that validation scores and the first intervals rest on unseen rows.
            self._stages.append(
                ClosedForm("refit", lambda: self.refit_on(self.data.windows_before(self.data.split.test)))
            )
        self._enter_stage()

    def _calibrate(self) -> None:
        sample, raw = self.data.val_sample, self.validation_forecast()
        self.calibrator.fit(raw, sample, self.data.sample_share, int(self.data.val.ticks[-1]))
        evaluation = Evaluation(self, sample, self.data.scored_step, compare=False)
        for part in sample.slices():
            evaluation.update(sample[part], raw=raw[part])
        self.findings["scores"] = evaluation.scores("val")

    def validation_forecast(self) -> Forecast:
        """The fitted model on the validation sample. A model that already holds it can spare the work."""
        return self.forecast(self.data.val_sample)

    def _seed(self, purpose: int = 0) -> np.random.Generator:
        random = np.random.default_rng([self.schedule.seed, purpose, *self._position.values()])
        seed = int(random.integers(2**62))
        # `torch.manual_seed` also queues work for every kind of device that is absent, which costs a step's time.
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)
        return random

    def _enter_stage(self, cut_short: bool = False) -> None:
        """Run stages until one needs steps, or none is left."""
        while self._position["stage"] < len(self._stages):
            self.stage = self._stages[self._position["stage"]]
            self._seed()
            self.stage.begin()
            if self._resumed_stage is None:
                self._seed()
                self.stage.start()
            else:
                self.stage.load_state_dict(self._resumed_stage)
                self._resumed_stage = None
            if not (self.stage.done or cut_short):
                return
            self._leave_stage()
        self.stage, self._stages = None, []
        self.trainer.should_stop = True

    def _leave_stage(self) -> None:
        assert self.stage is not None
        self.stage.finish()
        self._position = {"stage": self._position["stage"] + 1, "step": 0}

    def _draw(self) -> Any:
        assert self.stage is not None
        return self.stage.draw(self._seed(purpose=1))

    def training_step(self, batch: Any, batch_idx: int) -> None:
        assert self.stage is not None
        self.log_figures(self.stage.step(batch))
        self._position["step"] += 1
        self.optimizers().step()  # type: ignore[union-attr]

    def log_figures(self, figures: dict[str, float]) -> None:
        """Send figures to the loggers, under the current stage's name."""
        assert self.stage is not None
        for logger in self.loggers if figures else ():
            logger.log_metrics({f"{self.stage.name}/{k}": v for k, v in figures.items()}, self.global_step)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        # Callbacks have had their turn, so one of them may have ended the stage.
        if self.stage is not None and self.stage.done:
            self._leave_stage()
            self._enter_stage()

    def on_train_end(self) -> None:
        if self.stage is not None:
            # A limit of the trainer ended the fit. The remaining stages still run, without steps.
            self._leave_stage()
            self._enter_stage(cut_short=True)

    def validation_step(self, batch: Windows, batch_idx: int) -> None:
        # Stages validate on their own schedule, so this serves `Trainer.validate` only.
        if batch_idx == 0 and self.trainer.state.fn == "validate":
            self._log_scores(self.findings["scores"], batch)

    def on_test_start(self) -> None:
        self.data.place(self.input_dtype, self.device)
        self._evaluation = Evaluation(self, self.data.test, self.data.scored_step)

    def test_step(self, batch: Windows, batch_idx: int) -> None:
        self._evaluation.update(batch)
        if self._evaluation.windows == len(self.data.test):
            self._log_scores(self._evaluation.scores("test"), batch)

    def _log_scores(self, scores: dict[str, float], batch: Windows) -> None:
        self.log_dict({name: float(value) for name, value in scores.items()}, batch_size=len(batch))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stage = None if self.stage is None else self.stage.state_dict()
        checkpoint["stages"] = {"position": self._position, "state": stage, "findings": self.findings}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["stages"]
        self._position, self._resumed_stage = saved["position"], saved["state"]
        self.findings.update(saved["findings"])

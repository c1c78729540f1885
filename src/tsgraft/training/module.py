"""The LightningModule under every method."""

import inspect
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Self

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.callbacks import Checkpoint
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from tsgraft.core.building import build, plain_options
from tsgraft.core.errors import require
from tsgraft.core.findings import Findings
from tsgraft.core.forecast import Forecast
from tsgraft.core.kinds import restored
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import masked_mse
from tsgraft.data.windows import Windows
from tsgraft.metrics.scores import CheckScores
from tsgraft.training.calibrating import calibrate
from tsgraft.training.evaluation import Evaluation
from tsgraft.training.ingredients import described, rebuilt
from tsgraft.training.model import Model, forecast
from tsgraft.training.runner import StageRunner
from tsgraft.training.stage import Schedule, Stage


class ForecastModule(LightningModule):
    """Trains `self.model` through the stages that a subclass lists. One that defines `forward` needs no model."""

    model: Any
    arguments: dict[str, Any]
    optimizer_class: type[Optimizer] = torch.optim.AdamW
    fits_in_float64 = True  # on its own device
    needs_validation = True
    refit = False  # whether the tested model is solved once more, on the validation rows too
    check_windows = 1024  # the most that validation forecasts during a fit

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Keeps the outermost constructor's arguments, from which a checkpoint is rebuilt."""
        module = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(module)["arguments"] = dict(zip(names, args, strict=False)) | kwargs
        return module

    def __init__(
        self,
        task: Task,
        effort: float = 1.0,
        optimizer: Mapping[str, Any] | None = None,
        scheduler: Mapping[str, Any] | None = None,
    ) -> None:
        """`optimizer` and `scheduler` are as the config groups of those names give them."""
        super().__init__()
        self.save_hyperparameters(plain_options(self.arguments))
        self.task, self.schedule, self.findings = task, Schedule(effort), Findings()
        self.optimizer_options, self.scheduler_options = dict(optimizer or {}), dict(scheduler or {})
        self.lr: float | None = self.optimizer_options.get(
            "lr"
        )  # of the first part to train; a Tuner sets it
        self.runner: StageRunner | None = None
        self.checks = CheckScores()

    def forward(self, batch: Windows) -> Forecast:
        return self.model(batch)

    def stages(self, data: WindowDataModule) -> list[Stage]:
        """The parts of the fit, in order. They may read `data.train`, `data.val` and `data.val_sample`."""
        return []

    def loss(self, batch: Windows) -> Tensor:
        return masked_mse(self(batch).mean, batch.target)

    def check_forecast(self, windows: Windows) -> Forecast:
        """What validation judges during a fit, which may be cheaper than `forward`."""
        return forecast(self, windows)

    def calibration_sample(self, data: WindowDataModule) -> tuple[Windows, Forecast | None, float]:
        """Validation windows, their forecast, and the sampling key under which later windows' errors are recorded."""
        return data.val_sample, forecast(self, data.val_sample), data.sample_share

    def catch_up(self, model: Any, data: WindowDataModule) -> tuple[Windows, Forecast] | None:
        """Let a copy of the tested model learn from the test part. Returns any forecasts of it to record."""
        return None

    def check_mse(self) -> float:
        """The error by which stages choose. Right after Lightning's validation, that has computed it."""
        windows = self.validation_windows()
        if self.trainer.validating and self.checks.windows == len(windows):
            return self.checks.compute()["val/mse"].item()
        return masked_mse(self.check_forecast(windows).mean, windows.target).item()

    def trained_model(self) -> Model:
        """The network alone, with the findings of its fit."""
        model = self.model if hasattr(self, "model") else _WholeModule(self)
        model.findings = self.findings
        return model

    @property
    def data(self) -> WindowDataModule:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        require(
            isinstance(data, WindowDataModule), "Give the Trainer the DataModule itself, not its loaders."
        )
        return data

    @property
    def stage(self) -> Stage | None:
        return self.runner.stage if self.runner else None

    def validation_windows(self) -> Windows:
        return self.data.val_sample.thinned(self.check_windows)

    def setup(self, stage: str) -> None:
        trainer, device = self.trainer, self.trainer.strategy.root_device
        if stage in ("fit", "test"):
            require(
                device.type != "mps" or not self.fits_in_float64,
                "This model is fitted in float64, which MPS lacks. Use accelerator=cpu, or an adapter as the model.",
            )
            require(not (self.needs_validation and self.data.shortage), str(self.data.shortage))
            self.data.place(getattr(self, "model", Model).input_dtype, device)
        self.runner = StageRunner(trainer, self.stages(self.data)) if stage == "fit" else None
        # Not through `configure_callbacks`, which subclasses override freely. Checkpoints stay last.
        callbacks = [c for c in trainer.callbacks if not isinstance(c, StageRunner)]  # type: ignore[attr-defined]
        callbacks += [self.runner] if self.runner else []
        trainer.callbacks = sorted(callbacks, key=lambda c: isinstance(c, Checkpoint))  # type: ignore[attr-defined]

    def configure_optimizers(self) -> Any:
        """One optimiser, with a group for each part that has settings of its own."""
        options = {key: value for key, value in self.optimizer_options.items() if value is not None}
        parts: dict[tuple[float, ...], dict[Tensor, None]] = {}
        for stage in self.runner.stages if self.runner else ():
            if stage.parameters:
                own = (options.get(key, getattr(stage.settings, key)) for key in ("lr", "weight_decay"))
                parts.setdefault((*own, stage.schedule.sharers), {}).update(dict.fromkeys(stage.parameters))
        groups: list[dict[str, Any]] = [
            {"params": [*part], "lr": lr, "weight_decay": decay} for (lr, decay, _), part in parts.items()
        ]
        if not self.runner and (trainable := [p for p in self.parameters() if p.requires_grad]):
            groups = [{"params": trainable}]
        if not groups:
            return None
        if self.lr is not None:
            groups[0]["lr"] = self.lr
        for group, (*_, sharers) in zip(groups, () if "lr" in options else parts, strict=False):
            group["lr"] *= sharers  # the same distance, in fewer steps on larger batches
        optimizer = build({"_target_": self.optimizer_class} | options, Optimizer, params=groups)
        if not (scheduler := dict(self.scheduler_options)):
            return optimizer
        timing = {key: scheduler.pop(key) for key in ("interval", "frequency", "monitor") if key in scheduler}
        scheduled = timing | {"scheduler": build(scheduler, LRScheduler, optimizer=optimizer)}
        return {"optimizer": optimizer, "lr_scheduler": scheduled}

    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        if (stage := self.stage) is None:
            return self.loss(batch)
        loss = stage.loss(batch)
        require(
            loss.isfinite(),
            f"The loss is not finite at step {stage.steps + 1} of the stage {stage.name!r}. "
            "Lower the learning rate, or look for extreme values in the data.",
        )
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch))
        return loss

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        assert self.stage is not None
        strategy: Any = self.trainer.strategy
        with nullcontext() if self.stage.schedule.own_batches else strategy.block_backward_sync():
            self.stage.step(optimizer, optimizer_closure)

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        if gradient_clip_val is None and self.stage:
            gradient_clip_val = self.stage.clip
        self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def on_validation_start(self) -> None:
        self.checks.reset()

    def validation_step(self, batch: Windows, batch_idx: int = 0) -> None:
        """Scores the model's own quantiles, which for a point forecast makes `val/pinball` the MAE."""
        self.checks.update(self.check_forecast(batch) if self.runner else forecast(self, batch), batch.target)

    def on_validation_epoch_end(self) -> None:
        if self.checks.windows:
            self.log_dict(self.checks.compute(), prog_bar=True)

    def on_test_start(self) -> None:
        self._evaluation = Evaluation(calibrate(self, self.data), self.data.test, self.data.scored_step)

    def test_step(self, batch: Windows, batch_idx: int = 0) -> None:
        self._evaluation.update(batch)

    def on_test_epoch_end(self) -> None:
        self.log_dict({name: float(value) for name, value in self._evaluation.scores("test").items()})

    def predict_step(self, batch: Windows, batch_idx: int = 0) -> Forecast:
        return forecast(self, batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(ingredients=described(self.arguments), findings=self.findings)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.findings.update(checkpoint["findings"])

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, map_location: Any = None, **kwargs: Any) -> Self:  # type: ignore[override]
        """As Lightning's, with the task and the backbones made again from their plain descriptions."""
        saved = torch.load(checkpoint_path, "cpu", weights_only=True)
        restored(saved.get("hyper_parameters"))
        ingredients = rebuilt(
            {key: value for key, value in saved["ingredients"].items() if key not in kwargs}
        )
        return super().load_from_checkpoint(checkpoint_path, map_location, **ingredients, **kwargs)


class _WholeModule(Model):
    """Stands for a module that is its own network."""

    def __init__(self, module: ForecastModule) -> None:
        super().__init__(module.task)
        self.module = module

    def forward(self, batch: Windows) -> Forecast:
        return self.module(batch)

    def state_dict(self) -> Any:  # type: ignore[override]
        return self.module.state_dict()

"""The one way a config becomes a fitted model."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.seed import isolate_rng

from tsgraft.core.building import build
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.pipeline import store
from tsgraft.pipeline.forecaster import Forecaster
from tsgraft.pipeline.recipe import build_model, pinned
from tsgraft.training.checkpoint import AtomicCheckpointIO, ResumeCheckpoint
from tsgraft.training.evaluation import Evaluation
from tsgraft.training.progress import StageProgress
from tsgraft.training.stage import Schedule
from tsgraft.training.strategy import trainer_hardware

Config = dict[str, Any]


@dataclass
class Outcome:
    """A finished run, as reports and loggers read it."""

    config: Config
    forecaster: Forecaster
    data: WindowDataModule
    evaluation: Evaluation  # of the test part
    metrics: dict[str, float]
    forecast: pd.DataFrame | None  # None where known covariates do not reach over the horizon
    notes: list[str]


def load_data(config: Config, frame: Any = None) -> WindowDataModule:
    data = build(config["data"], WindowDataModule, **({} if frame is None else {"frame": frame}))
    data.setup()
    return data


def fit(
    config: Config, data: WindowDataModule, checkpoint: Path | None = None, loggers: Sequence[Logger] = ()
) -> Forecaster:
    """Fit on the training and validation parts. With a `checkpoint`, keep it up to date and resume from it."""
    hardware, cluster = trainer_hardware(config["accelerator"])
    schedule = config["trainer"]
    callbacks: list[Callback] = [StageProgress()]
    resume = checkpoint if checkpoint and checkpoint.exists() else None
    if checkpoint:
        callbacks.append(ResumeCheckpoint(checkpoint, schedule["checkpoint_every_s"]))
    with isolate_rng(), _without_lightning_chatter():
        torch.manual_seed(config["seed"])
        backbone_options = [
            b | {"precision": config["accelerator"]["precision"]} for b in config["backbones"]
        ]
        recipe = {
            "model": config["model"],
            "backbones": backbone_options,
            "calibration": config["calibration"],
        }
        model, backbones = build_model(recipe, data.task)
        recipe = pinned(recipe, backbones)
        model.schedule = Schedule(config["seed"], schedule["effort"])
        trainer = Trainer(
            **hardware,
            max_epochs=-1,
            max_steps=schedule["max_steps"] or -1,
            max_time=schedule["max_time"],
            logger=list(loggers) or False,
            callbacks=callbacks,
            plugins=[AtomicCheckpointIO(), cluster],
            enable_checkpointing=bool(checkpoint),
            enable_progress_bar=False,
            enable_model_summary=False,
            enable_autolog_hparams=False,
            limit_val_batches=0,
            use_distributed_sampler=False,
        )
        trainer.fit(model, data, ckpt_path=resume, weights_only=True)
    model.to(trainer.strategy.root_device).eval()
    model.trainer = None
    options = config["data"] | (
        {"path": str(Path(path).expanduser().resolve())} if (path := config["data"].get("path")) else {}
    )
    return Forecaster(
        store.Fitted(model, recipe, data.panel.scaler, data.split, options, config["quantiles"]),
        data.panel.table,
    )


@contextmanager
def _without_lightning_chatter() -> Iterator[None]:
    logs = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        for log in logs:
            log.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)

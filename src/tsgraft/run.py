"""The one way a config becomes a fitted model, and a run folder."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.seed import isolate_rng

from tsgraft import store
from tsgraft.building import build
from tsgraft.config import Config, backbone_options, check_backbones
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.errors import TsgraftError
from tsgraft.files import write_json, write_table
from tsgraft.forecaster import Forecaster
from tsgraft.launch.folder import CHECKPOINT
from tsgraft.metrics.evaluation import Evaluation
from tsgraft.recipe import Recipe, build_model, pinned
from tsgraft.report import write_report
from tsgraft.tracking.loggers import tracking
from tsgraft.training.checkpoint import AtomicCheckpointIO, ResumeCheckpoint
from tsgraft.training.distributed import rank
from tsgraft.training.progress import StageProgress
from tsgraft.training.stage import Schedule
from tsgraft.training.strategy import trainer_hardware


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
    config: Config,
    data: WindowDataModule,
    folder: Path | None = None,
    loggers: Sequence[Logger] | None = None,
) -> Forecaster:
    """Fit on the training and validation parts. With a `folder`, keep a checkpoint there and resume from it."""
    hardware, cluster = trainer_hardware(config["accelerator"])
    if loggers is None:
        with tracking(config, None) as tracker:
            forecaster = fit(config, data, folder, tracker.loggers)
            tracker.log_fit(forecaster)
        return forecaster
    schedule = config["trainer"]
    callbacks: list[Callback] = [StageProgress()]
    resume = folder / CHECKPOINT if folder and (folder / CHECKPOINT).exists() else None
    if folder:
        callbacks.append(ResumeCheckpoint(folder / CHECKPOINT, schedule["checkpoint_every_s"]))
    with isolate_rng(), _without_lightning_chatter():
        torch.manual_seed(config["seed"])
        recipe = _recipe(config)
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
            enable_checkpointing=bool(folder),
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


def _recipe(config: Config) -> Recipe:
    model = dict(config["model"])
    backbones = [config["backbone"]]
    check_backbones("model.adapt", model.get("adapt", []))
    check_backbones("model.companions", companions := model.pop("companions", []))
    for options in map(backbone_options, companions):
        if options not in backbones:
            backbones.append(options)
    backbones = [options | {"precision": config["accelerator"]["precision"]} for options in backbones]
    return {"model": model, "backbones": backbones, "calibration": config["calibration"]}


def train(
    config: Config,
    folder: Path,
    loggers: Sequence[Logger] = (),
    check_data: Callable[[WindowDataModule], None] = lambda data: None,
) -> Outcome:
    """Fit, test and forecast, and fill the run folder. All ranks call it, and rank 0 writes."""
    started = time.process_time()
    data = load_data(config)
    check_data(data)
    forecaster = fit(config, data, folder, loggers)
    fitted = time.process_time()
    evaluation = forecaster.evaluate(forecaster.test_windows(stride=config["stride"]))
    times = {"time/fit_cpu_s": fitted - started, "time/test_cpu_s": time.process_time() - fitted}
    metrics = evaluation.scores("test") | forecaster.metrics | times
    forecaster.catch_up(data)
    notes, forecast = list(data.panel.table.notes), None
    if data.panel.spikes:
        notes.append(
            f"Single wild values that the model took as missing, though they are scored: {data.panel.spikes}."
        )
    try:
        forecast = forecaster.predict()
    except TsgraftError as error:
        notes.append(f"There is no forecast.csv. {error} Then run `tsgraft forecast`.")
    outcome = Outcome(config, forecaster, data, evaluation, metrics, forecast, notes)
    if rank() == 0:
        forecaster.save(folder / "model")
        if forecast is not None:
            write_table(forecast, folder / "forecast.csv")
        write_json(evaluation.details(), folder / "scores.json")
        write_report(outcome, folder / "report.html")
        write_json(metrics, folder / "metrics.json")  # last: it marks the run as finished
    return outcome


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

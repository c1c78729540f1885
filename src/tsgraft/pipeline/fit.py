"""The one way a config becomes a fitted model."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.seed import isolate_rng

from tsgraft.core.building import build
from tsgraft.core.errors import TsgraftError
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.pipeline.fitted import Fitted
from tsgraft.pipeline.forecaster import Forecaster
from tsgraft.pipeline.misses import EvaluationWithMisses
from tsgraft.pipeline.overview import Overview
from tsgraft.pipeline.recipe import build_module
from tsgraft.pipeline.trainer import build_trainer, training_options
from tsgraft.training.calibrating import calibrate, caught_up
from tsgraft.training.checkpoint import AtomicCheckpointIO

Config = dict[str, Any]


@dataclass
class Outcome:
    """A finished run, as reports and loggers read it."""

    config: Config
    forecaster: Forecaster
    data: WindowDataModule
    evaluation: EvaluationWithMisses | None  # of the test part, where the data is long enough to have one
    metrics: dict[str, float]
    forecast: pd.DataFrame | None  # None where known covariates do not reach over the horizon
    notes: list[str]
    overview: Overview | None = None  # the forecast's totals, where there are several ids


def load_data(config: Config, frame: Any = None) -> WindowDataModule:
    data = build(config["data"], WindowDataModule, **({} if frame is None else {"frame": frame}))
    data.setup()
    return data


def fit(
    config: Config, data: WindowDataModule, checkpoint: Path | None = None, loggers: Sequence[Logger] = ()
) -> Forecaster:
    """Fit on the training and validation parts. With a `checkpoint`, keep it up to date and resume from it."""
    resume = checkpoint if checkpoint and checkpoint.exists() else None
    backbones = [
        options | {"precision": config["accelerator"]["precision"]} for options in config["backbones"]
    ]
    if resume:  # with the very weights that it began on
        began = AtomicCheckpointIO().load_checkpoint(resume)["ingredients"]
        for options, pinned in zip(backbones, began.get("backbones", [began.get("backbone")]), strict=False):
            options.update({key: pinned[key] for key in ("name", "revision") if pinned})
    recipe = {"model": config["model"], "backbones": backbones, "calibration": config["calibration"]}
    with isolate_rng(), _without_lightning_chatter():
        torch.manual_seed(config["seed"])
        module, in_use = build_module(recipe, data.task, **training_options(config))
        recipe["backbones"] = [backbone.description() for backbone in in_use]  # fails early without weights
        try:
            trainer = build_trainer(config, checkpoint, loggers)
            trainer.fit(module, data, ckpt_path=resume, weights_only=True)
        except (MisconfigurationException, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "conditioned on metric" not in str(error):
                raise
            raise TsgraftError(f"Lightning refuses these options: {error}") from None
        tested = calibrate(module.to(trainer.strategy.root_device).eval(), data, **config["calibration"])
        refitted, errors = caught_up(module, tested, data)
    module.trainer = module.runner = None
    table, options = replace(data.panel.table, test_end=data.split.end), dict(config["data"])
    if options.get("path"):
        options["path"] = str(Path(options["path"]).expanduser().resolve())
    fitted = Fitted(
        tested.model,
        tested.calibrator,
        errors,
        recipe=recipe,
        scaler=data.panel.scaler,
        split=data.split,
        data_options=options,
        quantiles=config["quantiles"],
        refitted=refitted,
        last_tick=int(table.ticks.max()),
    )
    return Forecaster(fitted, table)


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

"""The Python interface. It runs the same code as the command."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import OmegaConf
from pytorch_lightning.utilities.seed import isolate_rng

from tsgraft.core.errors import require
from tsgraft.launch import config as configuration
from tsgraft.launch.groups import groups
from tsgraft.pipeline import fit as fitting
from tsgraft.pipeline import store
from tsgraft.pipeline.forecaster import Source
from tsgraft.report.methods import ReportingForecaster
from tsgraft.tracking.loggers import tracking
from tsgraft.training.strategy import join_ranks


def fit(
    frame: Source = None, *args: str, overrides: Sequence[str] = (), **options: Any
) -> ReportingForecaster:
    """Fit a model on a pandas or polars frame, on a file, or on the data set that `data=` names.

    Overrides are the command's, as strings ("model=vae", "model.beta=0.1") or as keywords (model="vae").
    Options of the data need no prefix: horizon=28, targets=["sales"], id_column="store".
    """
    config, frame = _prepared(frame, [*args, *overrides], options)
    data = fitting.load_data(config, frame)
    join_ranks()
    with tracking(config, None) as tracker:
        forecaster = fitting.fit(configuration.with_backbones(config), data, loggers=tracker.loggers)
        tracker.log_fit(forecaster)
    return ReportingForecaster(forecaster.fitted, forecaster.table)


def load(folder: str | PathLike[str]) -> ReportingForecaster:
    """A saved model, or the model of a run folder."""
    with isolate_rng():
        return ReportingForecaster(store.load(Path(folder).expanduser()))


def _prepared(
    frame: Source, overrides: list[str], options: dict[str, Any]
) -> tuple[configuration.Config, Any]:
    if isinstance(frame, str | PathLike):
        frame, options = None, {"data.path": frame} | options
    overrides = overrides + [f"{key}={options.pop(key)}" for key in [*options] if key in groups()]
    if frame is not None or {"path", "data.path"} & {*options}:
        chosen = [text for text in overrides if text.startswith("data=")]
        require(chosen in ([], ["data=file"]), f"Pass either your own data or {chosen[:1]}, not both.")
        overrides = ["data=file"] * (not chosen) + overrides
    config = configuration.compose(configuration.with_implied(overrides))
    for key, value in options.items():
        key = f"data.{key}" if key not in config and key in config.data else key
        value = fspath(value) if isinstance(value, PathLike) else value
        value = value.tolist() if isinstance(value, np.generic | np.ndarray | pd.Index) else value
        configuration.check_key(config, key)
        configuration.check_value(key, value, OmegaConf.select(config, key))
        OmegaConf.update(config, key, configuration.literal(value))
    return configuration.plain(config), frame

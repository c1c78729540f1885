"""`tsgraft.fit` and `cross_validate`. They run the same code as the command."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import require
from tsgraft.core.files import user_path
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.launch import config as configuration
from tsgraft.launch.engine import Engine
from tsgraft.launch.folder import flattened
from tsgraft.launch.groups import groups
from tsgraft.launch.imports import import_named
from tsgraft.launch.overrides import parse, with_implied, written
from tsgraft.pipeline import cross_validation, notes
from tsgraft.pipeline import fit as fitting
from tsgraft.pipeline.forecaster import Source
from tsgraft.report.methods import ReportingForecaster
from tsgraft.tracking.loggers import tracking
from tsgraft.training.strategy import join_ranks

_COMMAND_ONLY = {
    "stride": "Give it to the model's score or backtest.",
    "objective": "All validation scores are in the model's metrics.",
    "resume": "Use `tsgraft train resume=RUN`.",
    "hydra": "Use `tsgraft train` for run folders, sweeps and launchers.",
}


def fit(
    frame: Source = None,
    *args: str,
    overrides: Sequence[str] = (),
    config_dir: str | PathLike[str] | None = None,
    **options: Any,
) -> ReportingForecaster:
    """Fit a model on a pandas or polars frame, on a file, or on the data set that `data=` names.

    Overrides are the command's, as strings ("model=vae", "model.beta=0.1") or as keywords (model="vae").
    Options of the data need no prefix: horizon=28, targets=["sales"], id_column="store".
    `config_dir` adds configs of your own, as `--config-dir` does.
    """
    config, data = _prepared(frame, [*args, *overrides], config_dir, options)
    join_ranks()
    with tracking(config, None) as tracker:
        forecaster = fitting.fit(configuration.with_backbones(config), data, loggers=tracker.loggers)
        tracker.log_results(forecaster, forecaster.metrics)
    notes.warn(notes.of_model(forecaster.fitted))
    return ReportingForecaster(forecaster.fitted, forecaster.table)


def cross_validate(
    frame: Source = None,
    *args: str,
    windows: int | None = None,
    step: int | None = None,
    cutoffs: Sequence[Any] | None = None,
    by: Any = None,
    period: str | None = None,
    config_dir: str | PathLike[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A backtest table from a new fit at each cutoff. The other arguments are those of `fit`.

    The cutoffs are the last `windows` (3), `step` rows apart (a horizon), or those that you give.
    """
    config, data = _prepared(frame, [*args, *options.pop("overrides", ())], config_dir, options)
    join_ranks()
    return cross_validation.cross_validate(
        configuration.with_backbones(config), data, windows, step, cutoffs, by, period
    )


def _prepared(
    frame: Source, overrides: list[str], config_dir: str | PathLike[str] | None, options: dict[str, Any]
) -> tuple[configuration.Config, WindowDataModule]:
    if isinstance(frame, str | PathLike):
        frame, options = None, {"data.path": frame} | options
    engine = Engine(config_dir=user_path(config_dir) if config_dir else None)
    require(not engine.config_dir or engine.config_dir.is_dir(), f"There is no config folder {config_dir}.")
    config = _config(_overrides(overrides, options, frame is not None, engine), engine)
    return config, fitting.load_data(config, frame)


def _overrides(lines: list[str], options: dict[str, Any], has_frame: bool, engine: Engine) -> list[str]:
    """The keywords, added as the command would be given them."""
    for key in [key for key in options if key.lstrip("+") in groups(engine.config_dir)]:
        if not isinstance(options[key], dict):
            lines.append(f"{key}={options[key] if isinstance(options[key], str) else written(options[key])}")
            del options[key]
    if has_frame or {"path", "data.path"} & {*options}:
        chosen = [text for text in lines if text.startswith("data=")]
        require(chosen in ([], ["data=file"]), f"Pass either your own data or {chosen[:1]}, not both.")
        lines = ["data=file"] * (not chosen) + lines
    lines = with_implied(lines)
    known = configuration.compose(lines, engine, strict=False)
    for key, value in flattened(options).items():
        value = value.tolist() if isinstance(value, np.generic | np.ndarray | pd.Index) else value
        prefix = (
            "data."
            if key not in known and key in known.data
            else "++" * key.startswith(configuration.TRAINING)
        )
        lines.append(f"{prefix}{key}={written(value)}")
    return lines


def _config(overrides: list[str], engine: Engine) -> configuration.Config:
    composed = configuration.compose(overrides, engine)
    given = {override.key_or_group.replace("/", ".").partition(".")[0] for override in parse(overrides)}
    implied = {"stride": composed.stride != 1, "hydra": composed.hydra.mode is not None}
    for key, cure in _COMMAND_ONLY.items():
        require(key not in given and not implied.get(key), f"tsgraft.fit takes no {key} options. {cure}")
    config = configuration.plain(composed, engine.config_dir)
    import_named(config.pop("imports"))
    return config

"""Filling a run folder."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pytorch_lightning.loggers import Logger

from tsgraft.core.distributed import rank
from tsgraft.core.errors import TsgraftError
from tsgraft.core.files import write_json, write_table
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.launch.config import Config, with_backbones
from tsgraft.launch.folder import CHECKPOINT
from tsgraft.pipeline.fit import Outcome, fit, load_data
from tsgraft.report import write_report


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
    forecaster = fit(with_backbones(config), data, folder / CHECKPOINT, loggers)
    fitted = time.process_time()
    evaluation = forecaster.evaluate(forecaster.test_windows(stride=config["stride"]))
    times = {"time/fit_cpu_s": fitted - started, "time/test_cpu_s": time.process_time() - fitted}
    metrics = evaluation.scores("test") | forecaster.metrics | times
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

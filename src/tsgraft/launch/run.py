"""Filling a run folder."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from pytorch_lightning.loggers import Logger

from tsgraft.backbones.cache import digest
from tsgraft.core.distributed import from_first_rank, rank, require_agreement
from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import write_json, write_table
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.launch.config import Config, with_backbones
from tsgraft.launch.folder import CHECKPOINT, RunFolder
from tsgraft.pipeline.fit import Outcome, fit, load_data
from tsgraft.pipeline.notes import collected
from tsgraft.report.run import write_report
from tsgraft.tracking.loggers import RunLabel, uses_backbone


def train(
    config: Config,
    folder: Path,
    loggers: Sequence[Logger] = (),
    check: Callable[[WindowDataModule], None] = lambda data: None,
) -> Outcome:
    """Fit, test and forecast, and fill the run folder. All ranks call it, and rank 0 writes."""
    started = time.process_time()
    data = load_data(config)
    check(data)
    forecaster = fit(with_backbones(config), data, folder / CHECKPOINT, loggers)
    fitted = time.process_time()
    evaluation, notes, forecast, overview = None, list(data.panel.table.notes), None, None
    notes += forecaster.model.findings.get("notes", [])
    if len(data.test):
        evaluation = forecaster.evaluate(forecaster.closing_windows(stride=config["stride"]))
        if config["stride"] == 1 and evaluation.windows < len(data.test):
            notes.append(
                f"The test used {evaluation.windows:,} of {len(data.test):,} windows, to save time. "
                "`tsgraft evaluate` uses all."
            )
    times = {"time/fit_cpu_s": fitted - started, "time/test_cpu_s": time.process_time() - fitted}
    metrics = (evaluation.scores("test") if evaluation else {}) | forecaster.metrics | times
    try:
        with collected() as of_forecast:
            forecast, overview = forecaster.predict_with_overview()
        notes += of_forecast
    except TsgraftError as error:
        notes.append(f"There is no forecast.csv. {error} Then run `tsgraft forecast`.")
    outcome = Outcome(config, forecaster, data, evaluation, metrics, forecast, notes, overview)
    if rank() == 0:
        forecaster.save(folder / "model")
        if forecast is not None:
            write_table(forecast, folder / "forecast.csv")
        write_json(evaluation.details() if evaluation else {}, folder / "scores.json")
        if evaluation:
            write_table(evaluation.by_series(), folder / "scores_by_series.csv")
        write_report(outcome, folder / "report.html")
        write_json(metrics, folder / "metrics.json")  # last: it marks the run as finished
    return outcome


def label(folder: RunFolder) -> RunLabel:
    job, record = folder.job, folder.record
    choices, backbone_keys = dict(job.choices), [key for key in job.typed if key.startswith("backbone")]
    if not uses_backbone(job.config):
        choices.pop("backbone", None)
        if backbone_keys and rank() == 0:
            print(
                f"{' '.join(job.settings(backbone_keys))} has no effect: the model has none.", file=sys.stderr
            )
    else:
        backbone_keys = []
    words = [choices[group] for group in ("model", "data") if group in choices]
    words += job.settings({*record.get("swept", ())} - {"model", "data", *backbone_keys})
    return RunLabel(folder.path, record["id"], " ".join(words), record.get("sweep"), choices)


def check_data(folder: RunFolder, data: WindowDataModule) -> None:
    """Tie the run to its data: a checkpoint is resumed, and ranks are joined, on the same numbers only."""
    table = data.panel.table
    values, ticks = torch.tensor(table.values).nan_to_num(torch.inf), torch.tensor(table.ticks)
    targets = digest(values[:, : data.task.n_targets], ticks)
    fingerprints = {
        "data": digest(values, ticks, table.schema.channels, table.schema.origin, table.ids),
        # Runs that share this forecast the same values on the same validation windows.
        "problem": digest(
            targets,
            data.task.horizon,
            asdict(data.split),
            data.scored_step,
            torch.tensor(data.val_sample.cutoffs),
        ),
    }
    resuming = (folder.path / CHECKPOINT).exists()
    require_agreement(fingerprints, "The ranks read different data. Give every node the same file.")
    require_agreement(
        resuming, f"Only some ranks see the checkpoint in {folder.path}. Use a shared file system."
    )

    def tie() -> None:
        require(
            not resuming or folder.record.get("data") == fingerprints["data"],
            f"The data has changed since the run in {folder.path} began. Restore it, or train a new run.",
        )
        folder.note(**fingerprints)

    from_first_rank(tie)

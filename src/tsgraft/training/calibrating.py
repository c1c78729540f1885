"""From a trained module to the model that is tested: calibrated on validation, then refitted."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tsgraft.calibration.calibrator import Calibrator
from tsgraft.calibration.record import ErrorRecord
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.windows import Windows
from tsgraft.training.calibrated import Calibrated
from tsgraft.training.evaluation import Evaluation
from tsgraft.training.model import Model


@torch.no_grad()
def calibrate(module: Any, data: WindowDataModule, **options: Any) -> Calibrated:
    """The module keeps its held-out weights, and gains the validation scores as findings."""
    task, calibrator = module.task, Calibrator(**options).to(module.device)
    sample, raw, share = module.calibration_sample(data)
    calibrator.fit(raw, sample, share, data.split.test - 1 - task.horizon, module.trained_model().trust())
    held_out = Calibrated(module.trained_model(), calibrator, ErrorRecord.empty(task.horizon, task.n_targets))
    module.findings["scores"] = {}
    if len(sample):
        evaluation = Evaluation(held_out, sample, data.scored_step, compare=False)
        for part in sample.slices():
            evaluation.update(sample[part], raw=raw[part])
        module.findings["scores"] = evaluation.scores("val")
    if not (module.refit and len(sample)):
        return held_out
    # Last, so that validation scores and the first intervals rest on unseen rows.
    model = deepcopy(held_out.model)
    model.refit_on(data.windows_before(data.split.test))
    return replace(held_out, model=model)


@torch.no_grad()
def caught_up(module: Any, tested: Calibrated, data: WindowDataModule) -> tuple[Model, ErrorRecord]:
    """For forecasts past the end: the model that has learned from all rows, and the errors up to the last."""
    model, table = deepcopy(tested.model) if module.refit else tested.model, data.panel.table
    if recorded := module.catch_up(model, data):
        errors = tested.calibrator.record(*recorded)
    else:
        last = Windows.at(data.panel, np.array([table.ticks.argmax()]))
        errors = tested.rolling(last).record_at_end(last)
    if module.refit and len(windows := data.windows_before(None)):
        model.refit_on(windows)
    return model, errors

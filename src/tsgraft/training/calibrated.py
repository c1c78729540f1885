"""From a trained module to the model that is tested: calibrated on validation, then refitted."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch

from tsgraft.calibration.calibrator import Calibrator
from tsgraft.calibration.record import ErrorRecord
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.windows import Windows
from tsgraft.training.evaluation import Calibrated, Evaluation
from tsgraft.training.model import Model


@torch.no_grad()
def calibrate(module: Any, data: WindowDataModule, **options: Any) -> Calibrated:
    """The module keeps its held-out weights, and gains the validation scores as findings."""
    sample, task = data.val_sample, module.task
    raw, calibrator = module.validation_forecast(sample), Calibrator(**options).to(module.device)
    calibrator.fit(raw, sample, data.sample_share, int(data.val.ticks[-1]))
    held_out = Calibrated(module.trained_model(), calibrator, ErrorRecord.empty(task.horizon, task.n_targets))
    evaluation = Evaluation(held_out, sample, data.scored_step, compare=False)
    for part in sample.slices():
        evaluation.update(sample[part], raw=raw[part])
    module.findings["scores"] = evaluation.scores("val")
    if not module.refit:
        return held_out
    # Last, so that validation scores and the first intervals rest on unseen rows.
    return replace(held_out, model=refitted(held_out.model, data.windows_before(data.split.test)))


@torch.no_grad()
def refitted(model: Model, windows: Windows) -> Model:
    model = deepcopy(model)
    model.refit_on(windows)
    return model

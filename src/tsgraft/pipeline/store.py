"""The saved model: JSON and safetensors in one folder, without pickle or frozen weights."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from tsgraft.calibration.record import ErrorRecord
from tsgraft.calibration.rolling import ErrorMemory
from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import replacing, write_json
from tsgraft.core.task import Schema, Task
from tsgraft.data.scaling import Scaler
from tsgraft.data.splits import Split
from tsgraft.pipeline.latest import Latest
from tsgraft.pipeline.recipe import Recipe, build_model
from tsgraft.training.module import ForecastModule

FORMAT = 1
_DESCRIPTION = "model.json"
_WEIGHTS, _LATEST, _SCALER, _ERRORS = (
    f"{name}.safetensors" for name in ("weights", "latest", "scaler", "errors")
)


@dataclass
class Fitted:
    """All that a fit leaves."""

    model: ForecastModule
    recipe: Recipe
    scaler: Scaler
    split: Split
    data_options: dict[str, Any]  # the `data` config of the fit
    quantiles: list[float]  # the levels of its tables, unless others are asked for
    latest: Latest = field(default_factory=Latest)


def save(fitted: Fitted, folder: Path) -> None:
    model = fitted.model
    weights = {name: value.detach().cpu().clone().contiguous() for name, value in model.state_dict().items()}
    contents = {
        _WEIGHTS: safetensors.torch.save(weights),
        _LATEST: safetensors.torch.save(
            {name: value.contiguous() for name, value in fitted.latest.weights.items()}
        ),
        _SCALER: safetensors.numpy.save(
            {name: array.copy() for name, array in fitted.scaler.arrays().items()}
        ),
        _ERRORS: safetensors.numpy.save(
            {name: array.copy() for name, array in vars(model.errors.saved).items()}
        ),
    }
    for name, content in contents.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)
    description = {
        "format": FORMAT,
        "tsgraft": __version__,
        "task": asdict(model.task),
        "recipe": fitted.recipe,
        "split": asdict(fitted.split),
        "data": fitted.data_options,
        "quantiles": fitted.quantiles,
        "latest_tick": fitted.latest.tick,
        "ids": fitted.scaler.keys,
        "findings": model.findings,
    }
    write_json(description, folder / _DESCRIPTION)


def load(folder: Path) -> Fitted:
    """`folder` is a saved model, or a run folder that holds one."""
    if not (folder / _DESCRIPTION).is_file():
        require(
            (folder / "model" / _DESCRIPTION).is_file(),
            f"{folder} holds no saved model. Give the folder that `tsgraft train` printed or `save` wrote; "
            f"a run that was stopped is finished by `tsgraft train resume={folder}`.",
        )
        folder = folder / "model"
    try:
        return _read(folder)
    except TsgraftError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise TsgraftError(
            f"The model in {folder} is damaged ({error}). Copy the whole folder again."
        ) from None


def _read(folder: Path) -> Fitted:
    saved = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8"))
    require(
        saved["format"] == FORMAT,
        f"The model in {folder} has format {saved['format']}, and this tsgraft reads format {FORMAT}. Upgrade tsgraft.",
    )
    task = Task(**saved["task"] | {"schema": Schema.from_json(saved["task"]["schema"])})
    model, _ = build_model(saved["recipe"], task)
    model.load_state_dict(safetensors.torch.load((folder / _WEIGHTS).read_bytes()))
    model.findings.update(saved["findings"])
    model.errors = ErrorMemory(ErrorRecord(**safetensors.numpy.load_file(folder / _ERRORS)))
    scaler = Scaler(tuple(saved["ids"]), **safetensors.numpy.load_file(folder / _SCALER))
    latest = Latest(saved["latest_tick"], safetensors.torch.load((folder / _LATEST).read_bytes()))
    return Fitted(
        model.eval(),
        saved["recipe"],
        scaler,
        Split(**saved["split"]),
        saved["data"],
        saved["quantiles"],
        latest,
    )

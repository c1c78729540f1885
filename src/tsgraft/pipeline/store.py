"""The saved model: JSON and safetensors in one folder, without pickle or import paths."""

import hashlib
import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from tsgraft.calibration.calibrator import Calibrator
from tsgraft.calibration.record import ErrorRecord
from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import replacing
from tsgraft.core.kinds import restored, stored
from tsgraft.core.task import Task
from tsgraft.data.scaling import Scaler
from tsgraft.data.splits import Split
from tsgraft.pipeline import format_1, frozen
from tsgraft.pipeline.fitted import Fitted
from tsgraft.pipeline.recipe import restore_model

FORMAT = 2
_DESCRIPTION = "model.json"


def save(fitted: Fitted, folder: Path, offline: bool = False) -> None:
    """All or nothing: the tensors' file is named by its content, and the description then switches to it."""
    outdated, weights = _files_of(folder), fitted.model.state_dict()
    refitted = fitted.refitted.state_dict()
    parts: dict[str, Any] = {
        "model": weights,
        "refitted": {name: value for name, value in refitted.items() if not value.equal(weights[name])},
        "calibrator": fitted.calibrator.state_dict(),
        "scaler": fitted.scaler.arrays(),
        "errors": vars(fitted.errors),
    }
    tensors = safetensors.torch.save(
        {
            f"{part}/{name}": torch.asarray(value, device="cpu", copy=True, requires_grad=False).contiguous()
            for part, values in parts.items()
            for name, value in values.items()
        }
    )
    description = {
        "format": FORMAT,
        "tsgraft": __version__,
        "tensors": _checksum(tensors),
        "task": asdict(fitted.model.task),
        "recipe": stored(frozen.to_save(fitted.recipe, folder, offline)),
        "split": asdict(fitted.split),
        "data": stored(fitted.data_options),
        "quantiles": fitted.quantiles,
        "last_tick": fitted.last_tick,
        "ids": fitted.scaler.keys,
        "findings": fitted.model.findings,
    }
    description = json.loads(json.dumps(description), parse_constant=lambda _: None)  # JSON has no NaN
    (name,) = _tensor_files(description)
    # Both are written before either takes its place.
    with replacing(folder / _DESCRIPTION) as text, replacing(folder / name) as binary:
        binary.write_bytes(tensors)
        signed = description | {"checksum": _checksum(json.dumps(description).encode())}
        text.write_text(json.dumps(signed, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    for old in {*outdated} - {name}:
        (folder / old).unlink(missing_ok=True)


def load(folder: Path, copies: Sequence[Path] = ()) -> Fitted:
    """`folder` is a saved model, or a run folder that holds one. `copies` are folders of its frozen weights."""
    if not (folder / _DESCRIPTION).is_file():
        require(
            (folder / "model" / _DESCRIPTION).is_file(),
            f"{folder} holds no saved model. Give the folder that `tsgraft train` printed or `save` wrote; "
            f"a run that was stopped is finished by `tsgraft train resume={folder}`.",
        )
        folder = folder / "model"
    try:
        saved, parts = _read(folder)
        return _assembled(saved | {"recipe": frozen.to_load(saved["recipe"], folder, copies)}, parts)
    except TsgraftError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise TsgraftError(
            f"The model in {folder} is damaged ({error}). Copy the whole folder again."
        ) from None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _tensor_files(description: dict[str, Any]) -> list[str]:
    if description["format"] == 1:
        return [*format_1.FILES.values()]
    return [f"tensors-{int(description['tensors'], 16):016x}.safetensors"]


def _files_of(folder: Path) -> list[str]:
    """The tensor files of the model that `folder` holds. A description that is not a model's is never replaced."""
    if not (path := folder / _DESCRIPTION).exists():
        return []
    try:
        description = json.loads(path.read_text(encoding="utf-8"))
        return _tensor_files(description) if description["tsgraft"] else []
    except (OSError, ValueError, LookupError, TypeError):
        raise TsgraftError(
            f"{path} is not a tsgraft model's. Save to another folder, or delete it."
        ) from None


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, dict[str, torch.Tensor]]]:
    saved = json.loads((folder / _DESCRIPTION).read_text(encoding="utf-8"))
    if saved["format"] == 1:
        return format_1.migrated(saved, folder)
    require(
        saved["format"] == FORMAT,
        f"The model in {folder} has format {saved['format']}, and this tsgraft reads up to {FORMAT}. Upgrade tsgraft.",
    )
    if saved.pop("checksum") != _checksum(json.dumps(saved).encode()):
        raise ValueError(f"{_DESCRIPTION} does not match its checksum")
    (name,) = _tensor_files(saved)
    if _checksum(content := (folder / name).read_bytes()) != saved["tensors"]:
        raise ValueError(f"{name} does not match its checksum")
    parts: dict[str, dict[str, torch.Tensor]] = {"model": {}, "refitted": {}}
    for key, tensor in safetensors.torch.load(content).items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    return saved, parts


def _assembled(saved: dict[str, Any], parts: dict[str, dict[str, torch.Tensor]]) -> Fitted:
    recipe = restored(saved["recipe"])
    with torch.random.fork_rng(devices=[]):  # networks start from random weights
        model = refitted = restore_model(recipe, Task.from_json(saved["task"]), parts["model"])
    model.findings.update(saved["findings"])
    if parts["refitted"]:
        refitted = deepcopy(model)
        refitted.load_state_dict(parts["model"] | parts["refitted"])
    calibrator = Calibrator(**recipe["calibration"])
    calibrator.load_state_dict(parts["calibrator"])
    errors, scaler = ({name: x.numpy() for name, x in parts[part].items()} for part in ("errors", "scaler"))
    return Fitted(
        model,
        calibrator,
        ErrorRecord(**errors),
        recipe,
        Scaler(tuple(saved["ids"]), **scaler),
        Split(**saved["split"]),
        saved["data"],
        saved["quantiles"],
        refitted,
        saved["last_tick"],
    )

"""A run folder: what was asked of it, how far it got, and who may write to it. It imports no torch."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import RUN_RECORD, check_not_read, write_json, write_text, writing

FORMAT = 2
CHECKPOINT, CACHE = Path("checkpoints/last.ckpt"), Path(".hydra/cache")
_CONFIG, _LOCK, _ERROR = ".hydra/config.yaml", ".hydra/lock", "error.txt"
_RESULTS = (
    "metrics.json",
    "scores.json",
    "scores_by_series.csv",
    "forecast.csv",
    "report.html",
    "model",
    CHECKPOINT,
)
# Options that say where and how a run is carried out, and not what it computes.
_INCIDENTAL = ("logger", "objective", "resume", "trainer.checkpoint_every_s", "accelerator")
_GAIN_DEFAULTS = ("model.", "data.", "backbone.", "calibration.")
_BATCH_SIZES_OF_FORMAT_1 = {"MAL": ("growth", 128), "LSTM": ("descent", 64)}  # defaults that are now null


@dataclass(frozen=True)
class Job:
    """One run, as it is asked for."""

    config: dict[str, Any]  # resolved, with absolute paths
    choices: dict[str, str]  # of the config groups, such as model: vae
    overrides: list[str]
    file_digest: str | None  # of data.path

    @property
    def identity(self) -> dict[str, Any]:
        """Two jobs with the same identity are the same run."""
        options = flattened(self.config) | {"the content of data.path": self.file_digest}
        return {key: value for key, value in options.items() if value is not None and not is_incidental(key)}

    @property
    def typed(self) -> list[str]:
        """The keys that were overridden."""
        return [text.lstrip("+~").partition("=")[0] for text in self.overrides]

    def settings(self, keys: Collection[str]) -> list[str]:
        """The overrides of those keys."""
        return [text for key, text in zip(self.typed, self.overrides, strict=True) if key in keys]


def is_incidental(key: str) -> bool:
    return key.startswith(_INCIDENTAL) and key != "accelerator.precision"


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _new_id() -> str:
    """A W&B sweep's agent has chosen the run's already."""
    return ("WANDB_SWEEP_ID" in os.environ and os.environ.get("WANDB_RUN_ID")) or secrets.token_hex(6)


def short_hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def all_under(cls, root: Path) -> list["RunFolder"]:
        paths = [record.parent.parent for record in root.rglob(RUN_RECORD)]
        paths.sort(key=lambda path: (path.parent, len(path.name), path.name))
        return [cls(path) for path in paths]

    @property
    def holds_run(self) -> bool:
        return (self.path / RUN_RECORD).is_file()

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").is_file()

    @property
    def has_results(self) -> bool:
        return any((self.path / name).exists() for name in _RESULTS)

    @property
    def job(self) -> Job:
        # Plain YAML, so that nothing in a saved file is resolved or called.
        config, record = self._read(_CONFIG, partial(yaml.load, Loader=yaml.CSafeLoader)), self.record
        job = Job(config, record["choices"], record["overrides"], record["file_digest"])
        if self.format == 1:
            model = config["model"]
            part, size = _BATCH_SIZES_OF_FORMAT_1.get(model.get("_target_", "").rpartition(".")[2], ("", 0))
            if model.get(part, {}).get("batch_size") == size and f"model.{part}.batch_size" not in job.typed:
                del model[part]["batch_size"]
        return job

    @property
    def format(self) -> int:
        found = self.record.get("format", 1)
        require(found in (1, FORMAT), f"{self.path} is a run of format {found}. Upgrade tsgraft.")
        return found

    @property
    def record(self) -> dict[str, Any]:
        return self._read(RUN_RECORD, json.loads)

    @property
    def metrics(self) -> dict[str, Any]:
        return self._read("metrics.json", json.loads)

    @property
    def score(self) -> float | None:
        """Its objective, once there is one."""
        return self.metrics.get(self.job.config["objective"]) if self.finished else None

    @property
    def error(self) -> str | None:
        """Why the last attempt failed, in one line."""
        file = self.path / _ERROR
        return file.read_text(encoding="utf-8").partition("\n")[0] if file.is_file() else None

    def _read(self, name: str, parse: Any) -> dict[str, Any]:
        try:
            content = parse((self.path / name).read_text(encoding="utf-8"))
        except (OSError, ValueError, yaml.YAMLError):
            content = None
        require(
            isinstance(content, dict), f"{self.path / name} is missing or damaged. Train into a new folder."
        )
        return content

    def differences(self, job: Job) -> list[str]:
        """The options in which `job` is another run. A default that the config gained since format 1 is none."""
        held = self.job
        before, now = held.identity, job.identity
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        if self.record.get("first_format", 1) == FORMAT:
            return changed
        counted = {*flattened(held.config), *job.typed}
        return [key for key in changed if key in counted or not key.startswith(_GAIN_DEFAULTS)]

    def check_free_for(self, job: Job) -> None:
        """Refuse a job that would take over or mix with the results of another."""
        if not self.holds_run:
            foreign = [str(name) for name in (*_RESULTS, _CONFIG, _ERROR) if (self.path / name).exists()]
            require(
                not foreign,
                f"A run would overwrite {', '.join(foreign)} in {self.path}. Choose another folder.",
            )
            return
        if self.error and not self.has_results:
            return  # it ended with nothing to lose
        changed = self.differences(job)
        require(
            not changed,
            f"{self.path} holds another run, which differs in {', '.join(changed[:4])}. Choose another, or delete it.",
        )

    def assign(self, job: Job, **fields: Any) -> None:
        """Write down the job, so that any process can carry it out from the folder alone."""
        check_not_read([self.path / name for name in (*_RESULTS, _ERROR)], [job.config["data"].get("path")])
        with self.locked():
            record = self.record if self.has_results else {"id": _new_id(), "first_format": FORMAT}
            if (old := self.path / CHECKPOINT).exists() and self.format == 1:
                aside = old.replace(old.with_name("format_1.ckpt"))
                print(
                    f"An earlier tsgraft began this run, so it starts again. Its checkpoint is now {aside}."
                )
            write_text(yaml.safe_dump(job.config, sort_keys=False, allow_unicode=True), self.path / _CONFIG)
            write_text(yaml.safe_dump(job.overrides, allow_unicode=True), self.path / ".hydra/overrides.yaml")
            asked = {name: getattr(job, name) for name in ("choices", "overrides", "file_digest")}
            stamp = {"format": FORMAT, "tsgraft": __version__}
            write_json(record | asked | fields | stamp, self.path / RUN_RECORD)
            self.clear_error()

    def note(self, **fields: Any) -> None:
        write_json(self.record | fields, self.path / RUN_RECORD)

    def fail(self, cause: str, details: str = "") -> None:
        """The first rank to fail knows the cause; the others only see it vanish."""
        if self.error is None:
            write_text(f"{' '.join(cause.split())}\n{details}", self.path / _ERROR)

    def clear_error(self) -> None:
        (self.path / _ERROR).unlink(missing_ok=True)

    def discard(self) -> None:
        with suppress(TsgraftError), self.locked():
            shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with its process, so a killed run leaves none."""
        with writing(self.path):
            try:
                held = FileLock(self.path / _LOCK).acquire(timeout=0)
            except Timeout:
                raise TsgraftError(f"Another process is training {self.path}. Wait, or stop it.") from None
        with held:
            yield

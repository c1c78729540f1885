"""A run folder: what was asked of it, how far it got, and who may write to it. It imports no torch."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import replacing, write_json

CHECKPOINT = Path("checkpoints/last.ckpt")
_CONFIG, _RECORD, _LOCK, _ERROR = ".hydra/config.yaml", ".hydra/run.json", ".hydra/lock", "error.txt"
_RESULTS = ("metrics.json", "scores.json", "forecast.csv", "report.html", "model", CHECKPOINT)
# Options that say where and how a run is carried out, and not what it computes.
_INCIDENTAL = ("logger.", "objective", "resume", "trainer.checkpoint_every_s", "accelerator.")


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
        options = flattened(self.config)
        kept = {key: options[key] for key in options if "precision" in key or not key.startswith(_INCIDENTAL)}
        return kept | {"the content of data.path": self.file_digest}

    def settings(self, keys: Collection[str]) -> list[str]:
        """The overrides of those keys."""
        return [text for text in self.overrides if text.lstrip("+").partition("=")[0] in keys]


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def short_hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def all_under(cls, root: Path) -> list["RunFolder"]:
        paths = [record.parent.parent for record in root.rglob(_RECORD)]
        return [
            cls(path) for path in sorted(paths, key=lambda path: (path.parent, len(path.name), path.name))
        ]

    @property
    def holds_run(self) -> bool:
        return (self.path / _RECORD).is_file()

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").is_file()

    @property
    def has_results(self) -> bool:
        return any((self.path / name).exists() for name in _RESULTS)

    @property
    def job(self) -> Job:
        # Plain YAML, so that nothing in a saved file is resolved or called.
        config, record = self._read(_CONFIG, yaml.safe_load), self.record
        return Job(config, record["choices"], record["overrides"], record["file_digest"])

    @property
    def record(self) -> dict[str, Any]:
        return self._read(_RECORD, json.loads)

    @property
    def metrics(self) -> dict[str, Any]:
        return self._read("metrics.json", json.loads)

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
        held, asked = self.job.identity, job.identity
        changed = [key for key in held | asked if held.get(key) != asked.get(key)]
        require(
            not changed,
            f"{self.path} holds another run, which differs in {', '.join(changed[:4])}. Choose another, or delete it.",
        )

    def assign(self, job: Job, **fields: Any) -> None:
        """Write down the job, so that any process can carry it out from the folder alone."""
        with self.locked():
            record = self.record if self.has_results else {"id": secrets.token_hex(6)}
            self._write(_CONFIG, yaml.safe_dump(job.config, sort_keys=False, allow_unicode=True))
            self._write(".hydra/overrides.yaml", yaml.safe_dump(job.overrides, allow_unicode=True))
            asked = {name: getattr(job, name) for name in ("choices", "overrides", "file_digest")}
            write_json(record | asked | fields | {"tsgraft": __version__}, self.path / _RECORD)
            self.clear_error()

    def note(self, **fields: Any) -> None:
        write_json(self.record | fields, self.path / _RECORD)

    def fail(self, cause: str, details: str = "") -> None:
        """The first rank to fail knows the cause; the others only see it vanish."""
        if self.error is None:
            self._write(_ERROR, f"{' '.join(cause.split())}\n{details}")

    def clear_error(self) -> None:
        (self.path / _ERROR).unlink(missing_ok=True)

    def _write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def discard(self) -> None:
        with suppress(TsgraftError), self.locked():
            shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with its process, so a killed run leaves none."""
        try:
            held = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise TsgraftError(f"Another process is training {self.path}. Wait for it, or stop it.") from None
        except OSError as error:
            raise TsgraftError(f"Cannot write {self.path}: {error.strerror}. Choose another place.") from None
        with held:
            yield

"""Finding a model's files, in a folder or on the Hugging Face hub, and reading them strictly."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors.torch import load_file
from torch import Tensor

from tsgraft.core.errors import TsgraftError

CONFIG, WEIGHTS = "config.json", "model.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a hub id, or the absolute path of `folder`
    folder: Path
    commit: str | None = None

    @classmethod
    def find(cls, name: str, revision: str | None) -> "Checkpoint":
        """A local folder, else the hub's cache, and only then the network."""
        folder = Path(name).expanduser().absolute()
        if folder.is_dir():
            if not _is_whole(folder):
                raise TsgraftError(f"The folder {folder} lacks {CONFIG} or {WEIGHTS}. Check backbone.name.")
            found = cls(str(folder), folder)
            if revision and revision != found.identity:
                raise TsgraftError(
                    f"The weights in {folder} are not those of revision {revision}, which this model or run uses. "
                    "Restore them, or fit anew without backbone.revision."
                )
            return found
        try:
            folder = _cached(name, revision) or _download(name, revision)
        except Exception as error:  # the hub client raises its own, its HTTP library's and the system's
            raise TsgraftError(
                f"{name} (revision {revision or 'main'}) is no folder, and the Hugging Face hub did not "
                f"supply it ({type(error).__name__}). Check the name and the network, or put its {CONFIG} "
                f"and {WEIGHTS} in a folder and set backbone.name to that."
            ) from error
        return cls(name, folder, folder.name)

    @cached_property
    def config(self) -> dict[str, Any]:
        return json.loads((self.folder / CONFIG).read_text())

    @property
    def identity(self) -> str:
        """Changes whenever the files do."""
        return self.commit or self.digest

    @cached_property
    def digest(self) -> str:
        digest = xxhash.xxh3_128((self.folder / CONFIG).read_bytes())
        with (self.folder / WEIGHTS).open("rb") as file:
            while block := file.read(1 << 22):
                digest.update(block)
        return digest.hexdigest()

    def weights(self) -> "Weights":
        return Weights(load_file(self.folder / WEIGHTS))

    def pretrained(self, model_class: Any) -> Any:
        """Load through transformers, which would leave missing weights random."""
        model, report = model_class.from_pretrained(
            self.folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True
        )
        for kind in ("missing_keys", "unexpected_keys", "mismatched_keys"):
            if report[kind]:
                raise ValueError(f"{kind.replace('_', ' ')} such as {min(report[kind])}")
        return model

    @contextmanager
    def explained(self, label: str) -> Iterator[None]:
        """Turn what a wrong or damaged model raises while it loads into one message."""
        try:
            yield
        except TsgraftError:
            raise
        except Exception as error:  # the libraries raise almost anything, even AssertionError
            raise TsgraftError(
                f"{self.name} does not hold a whole {label} model "
                f"({type(error).__name__}: {str(error)[:300]}). "
                f"Check backbone.name, or delete {self.folder} if it is a damaged download."
            ) from error


@dataclass(frozen=True)
class Weights:
    """Tensors under a prefix. A `with` block must take or drop each exactly once."""

    tensors: dict[str, Tensor]
    prefix: str = ""

    def __enter__(self) -> "Weights":
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        if self.tensors and failure is None:
            raise ValueError(f"unexpected weights such as {min(self.tensors)}")

    def __truediv__(self, part: str | int) -> "Weights":
        return Weights(self.tensors, f"{self.prefix}{part}.")

    def __bool__(self) -> bool:
        return any(key.startswith(self.prefix) for key in self.tensors)

    def take(self, name: str = "weight") -> Tensor:
        # A copy, since the file is mapped into memory and may be rewritten.
        return self.tensors.pop(self.prefix + name).float().clone()

    def drop(self) -> None:
        for key in [key for key in self.tensors if key.startswith(self.prefix)]:
            del self.tensors[key]


def _is_whole(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and (folder / WEIGHTS).is_file()


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, CONFIG, revision=revision)
    return Path(path).parent if isinstance(path, str) and _is_whole(Path(path).parent) else None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download(name, CONFIG, revision=revision)
    return Path(hf_hub_download(name, WEIGHTS, revision=revision)).parent

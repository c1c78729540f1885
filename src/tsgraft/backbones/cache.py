"""The disk cache that all jobs share. It holds raw arrays, and no fault in it ever stops a job."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

import diskcache
import numpy as np
import torch
import xxhash
from torch import Tensor

from tsgraft.core.errors import TsgraftError

_place: ContextVar[Path | None] = ContextVar("place", default=None)
_CHECKSUM_BYTES = 8
# Faults of the disk or of timing, which say nothing against the file.
_PASSING = tuple(
    f"SQLITE_{name}" for name in ["BUSY", "LOCKED", "PROTOCOL", "FULL", "IOERR", "READONLY", "CANTOPEN"]
)


@contextmanager
def kept_in(place: Path) -> Iterator[None]:
    """Let a run or a sweep cache under `place`. SQLite cannot lock across machines, so each has its own."""
    token = _place.set(place / socket.gethostname())
    try:
        yield
    finally:
        _place.reset(token)


def folder() -> Path | None:
    """Where the cache lies. It holds forecasts of the user's data, so it is off unless it is given a place."""
    if not (root := os.environ.get("TSGRAFT_CACHE")):
        return _place.get()
    return None if root == "off" else Path(root).expanduser().absolute() / "backbones"


def digest(*parts: Any) -> str:
    """A key made of tensors' contents and of anything else's `repr`."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, Tensor):
            flat = part.detach().cpu().contiguous().as_strided((part.numel(),), (1,))
            state.update(flat.view(torch.uint8).numpy().data)
            part = part.shape, part.dtype
        state.update(repr(part).encode())
    return state.hexdigest()


def unpadded(group: Tensor) -> Tensor:
    """Series [member, time] from their first value on. The padding depends on the batch, so a key must omit it."""
    return group[:, int((~group.isnan()).any(0).byte().argmax()) :]


def memoised(
    setting: Callable[[], str], inputs: Sequence[tuple[Tensor, ...]], compute: Callable[[list[int]], Any]
) -> list[Tensor]:
    """A tensor for each input, flat if it was stored. `compute` gets the positions of those that are not."""
    if folder() is None:
        return [*compute([*range(len(inputs))])]
    common = setting()
    known = read(keys := [digest(common, *parts) for parts in inputs])
    if new := {key: row for row, key in enumerate(keys) if key not in known}:
        write(computed := dict(zip(new, compute([*new.values()]), strict=True)))
        known |= computed
    return [known[key] for key in keys]


def read(keys: Sequence[str]) -> dict[str, Tensor]:
    """The flat float32 tensors that are stored whole under any of the keys."""
    found = {}
    if place := folder():
        with _surviving(place):
            store = _open(place, _size_limit())
            for key in keys:
                entry = store.get(key)
                if entry and entry[:_CHECKSUM_BYTES] == _checksum(key, data := entry[_CHECKSUM_BYTES:]):
                    found[key] = torch.from_numpy(np.frombuffer(data, np.float32).copy())
    return found


def write(tensors: Mapping[str, Tensor]) -> None:
    if place := folder():
        with _surviving(place):
            store = _open(place, limit := _size_limit())
            with store.transact():
                for key, tensor in tensors.items():
                    data = tensor.float().cpu().numpy().tobytes()
                    if len(data) < limit:
                        store.set(key, _checksum(key, data) + data)
            if store.volume() > limit:
                store.cull()


def _checksum(key: str, data: bytes) -> bytes:
    return xxhash.xxh3_64_digest(key.encode() + data)


def _size_limit() -> int:
    text = os.environ.get("TSGRAFT_CACHE_MB", "2048")
    if not text.isdecimal():
        raise TsgraftError(f"TSGRAFT_CACHE_MB must be a whole number of megabytes, not {text!r}.")
    return int(text) << 20


class _BytesOnly(diskcache.Disk):
    """diskcache would unpickle an entry that claims to be a pickle."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes | None:
        return value if isinstance(value, bytes) else None


@lru_cache(maxsize=1)
def _open(place: Path, size_limit: int) -> diskcache.Cache:
    place.mkdir(0o700, parents=True, exist_ok=True)
    return diskcache.Cache(
        place,
        timeout=10,
        disk=_BytesOnly,
        size_limit=size_limit,
        cull_limit=0,  # once a write is enough
        disk_min_file_size=1 << 30,  # one file, so that a killed writer leaves no strays
        sqlite_mmap_size=0,  # a mapped file that is cut short kills its readers
        sqlite_cache_size=512,
    )


@contextmanager
def _surviving(place: Path) -> Iterator[None]:
    try:
        yield
    except TsgraftError:
        raise
    except Exception as error:  # diskcache trusts the settings in its file, so damage can raise anything
        _open.cache_clear()
        code = getattr(error, "sqlite_errorname", "")
        damaged = not (isinstance(error, OSError | diskcache.Timeout) or code.startswith(_PASSING))
        _warn_once(f"The cache in {place} is {'being rebuilt' if damaged else 'not usable'}: {error!r}")
        if damaged:
            for file in place.glob(f"{diskcache.core.DBNAME}*"):
                with suppress(OSError):
                    file.unlink()


@lru_cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)

"""Where a saved model's frozen weights lie: on the hub, in its own folder, or in a copy that the user names."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from tsgraft.backbones.checkpoint import CONFIG, WEIGHTS, Checkpoint
from tsgraft.core.errors import require
from tsgraft.core.files import replacing
from tsgraft.pipeline.recipe import Recipe

_INSIDE = "./"  # no hub id starts so
_HUB = "sha256:"


def to_save(recipe: Recipe, folder: Path, offline: bool) -> Recipe:
    """With each backbone's digest. If `offline`, its files are copied into the folder."""
    backbones = []
    for options in recipe["backbones"]:
        digest = str(options["revision"])
        inside = Path(options["name"]).resolve() == (folder / "backbones" / digest).resolve()
        if offline and not inside:
            found = Checkpoint.find(options["name"], options["revision"])
            digest = found.digest
            for name in CONFIG, WEIGHTS:
                with replacing(folder / "backbones" / digest / name) as copy:
                    shutil.copyfile(found.folder / name, copy)
        own = {"name": f"{_INSIDE}backbones/{digest}", "revision": digest}
        backbones.append(options | own if offline or inside else options)
    return recipe | {
        "backbones": backbones,
        "digests": recipe.get("digests") or [*map(_digest, recipe["backbones"])],
    }


def to_load(recipe: Recipe, folder: Path, copies: Sequence[Path]) -> Recipe:
    backbones = [dict(options) for options in recipe["backbones"]]
    for options in backbones:
        if options["name"].startswith(f"{_INSIDE}backbones/"):
            options["name"] = str(folder.absolute() / options["name"])
    digests = recipe.get("digests", [options["revision"] for options in backbones])
    for copy in copies:
        require(copy.is_dir(), f"backbone.name={copy} is not a folder.")
        found = Checkpoint.find(str(copy), None)
        own = {found.digest}
        if any(digest.startswith(_HUB) for digest in digests):
            with (copy / WEIGHTS).open("rb") as weights:
                own.add(_hub_digest(copy, hashlib.file_digest(weights, "sha256").hexdigest()))
        require(
            own & {*digests},
            f"The weights in {copy} are not known to be this model's. Where it loads, `tsgraft export` bundles them.",
        )
        for options, digest in zip(backbones, digests, strict=True):
            options |= {"name": str(copy), "revision": found.digest} if digest in own else {}
    return recipe | {"backbones": backbones}


def _digest(options: Recipe) -> str:
    """Without reading the weights: a folder's revision is its digest, and the hub names a file by its SHA-256."""
    if Path(options["name"]).is_absolute() and options["revision"]:
        return options["revision"]
    found = Checkpoint.find(options["name"], options["revision"])
    blob = (found.folder / WEIGHTS).resolve().name
    return _hub_digest(found.folder, blob) if re.fullmatch("[0-9a-f]{64}", blob) else found.digest


def _hub_digest(folder: Path, weights: str) -> str:
    return _HUB + hashlib.sha256((folder / CONFIG).read_bytes() + weights.encode()).hexdigest()

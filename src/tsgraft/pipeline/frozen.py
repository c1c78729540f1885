"""Where a saved model's frozen weights lie: on the hub, in its own folder, or in a copy that the user names."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tsgraft.backbones.checkpoint import CONFIG, WEIGHTS, Checkpoint
from tsgraft.core.errors import require
from tsgraft.core.files import replacing
from tsgraft.pipeline.recipe import Recipe

_INSIDE = "./"  # no hub id starts so


def to_save(recipe: Recipe, folder: Path, offline: bool) -> Recipe:
    """With each backbone's digest. If `offline`, its files are copied into the folder."""
    backbones, digests = [], []
    for place, options in enumerate(recipe["backbones"]):
        digest = recipe["digests"][place] if "digests" in recipe else _found(options).digest
        target = folder / "backbones" / digest
        inside = Path(options["name"]).resolve() == target.resolve()
        if offline and not inside:
            for name in CONFIG, WEIGHTS:
                with replacing(target / name) as copy:
                    shutil.copyfile(_found(options).folder / name, copy)
        own = {"name": f"{_INSIDE}backbones/{digest}", "revision": digest}
        backbones.append(options | own if offline or inside else options)
        digests.append(digest)
    return recipe | {"backbones": backbones, "digests": digests}


def to_load(recipe: Recipe, folder: Path, copies: Sequence[Path]) -> Recipe:
    backbones = [dict(options) for options in recipe["backbones"]]
    for options in backbones:
        if options["name"].startswith(f"{_INSIDE}backbones/"):
            options["name"] = str(folder.absolute() / options["name"])
    digests = recipe.get("digests", [options["revision"] for options in backbones])
    for copy in copies:
        require(copy.is_dir(), f"backbone.name={copy} is not a folder.")
        digest = Checkpoint.find(str(copy), None).digest
        require(
            digest in digests,
            f"The weights in {copy} are not known to be this model's. Where it loads, `tsgraft export` bundles them.",
        )
        for options, own in zip(backbones, digests, strict=True):
            options |= {"name": str(copy), "revision": digest} if own == digest else {}
    return recipe | {"backbones": backbones}


def _found(options: Recipe) -> Checkpoint:
    return Checkpoint.find(options["name"], options["revision"])

"""One job as one Weights & Biases run."""

import io
import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wandb
from matplotlib.figure import Figure
from PIL import Image
from pytorch_lightning.loggers import WandbLogger

from tsgraft.core.errors import TsgraftError
from tsgraft.tracking import wandb_account
from tsgraft.tracking.loggers import Figures, RunLabel, Tracker

if TYPE_CHECKING:
    from tsgraft.pipeline.forecaster import Forecaster

_CONNECT_S = 30


class WandbTracker(Tracker):
    def __init__(self, config: dict[str, Any], folder: RunLabel | None, place: Path) -> None:
        self.options, self.folder = config["logger"], folder
        place.mkdir(parents=True, exist_ok=True)
        # Tables and artifacts pass through these, which by default lie in the user's home.
        self.moved = [name for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR") if name not in os.environ]
        os.environ.update(dict.fromkeys(self.moved, str(place.absolute() / "wandb")))
        try:
            self.run = _start(self._description(config) | {"dir": place.absolute()}, self.options["offline"])
        except BaseException:
            self._move_back()
            raise
        self.run.define_metric("*", step_metric="trainer/global_step")
        super().__init__(WandbLogger(experiment=self.run))

    def _move_back(self) -> None:
        for name in self.moved:
            del os.environ[name]

    def _description(self, config: dict[str, Any]) -> dict[str, Any]:
        options, label = self.options, self.folder
        return {
            "id": label and label.id,
            "project": str(options["project"] or os.environ.get("WANDB_PROJECT") or "tsgraft"),
            "entity": options["entity"],
            "name": options["name"] or (label and label.name),
            "group": options["group"] or (label and label.sweep),
            "job_type": "train",
            "tags": [str(tag) for tag in options["tags"]],
            "config": config | {"choices": label.choices if label else {}},
        }

    def log_results(
        self, forecaster: "Forecaster", scores: dict[str, float], figures: Figures = dict
    ) -> None:
        super().log_results(forecaster, scores)
        self.run.log({f"figures/{name}": _image(drawn) for name, drawn in figures().items()})
        if gains := forecaster.model.findings.get("gains"):
            self.run.log({"gains": wandb.Table(list(gains[0]), [list(stage.values()) for stage in gains])})
        if grown := forecaster.model.findings.get("mal"):
            self.run.log(_growth(grown))
        if not self.options["log_model"]:
            return
        saved = self.folder.path / "model" if self.folder else Path(self.run.dir).parent / "model"
        if not self.folder:
            forecaster.save(saved)
        artifact = wandb.Artifact(
            re.sub(r"[^\w.-]", "", f"model-{self.run.id}"), "model", metadata=forecaster.metrics
        )
        # Neither staged nor cached: both would leave copies outside the run folder.
        artifact.add_dir(str(saved), policy="immutable", skip_cache=True)
        self.run.log_artifact(artifact)

    def close(self, succeeded: bool) -> None:
        """Without `finish`, the next job of a sweep would write into this run."""
        files, offline = Path(self.run.dir).parent, self.run.offline
        url = None if offline or self.run.disabled else self.run.url
        self.run.finish(0 if succeeded else 1)
        self._move_back()
        if offline:
            attempts = sorted(files.parent.glob(f"offline-run-*-{files.name.rpartition('-')[2]}"))
            command = shlex.join(["wandb", "sync", *map(str, attempts)])
            print(f"W&B logged offline. To upload: wandb login && {command}", file=sys.stderr)
        elif url:
            print(f"W&B run: {url}", file=sys.stderr)


def _start(description: dict[str, Any], offline: bool) -> Any:
    def start(mode: Any) -> Any:
        return wandb.init(
            **description,
            mode=mode,
            resume="allow",
            reinit="create_new",  # a run that the caller has open is not ours to write to, or to end
            settings=wandb.Settings(console="off", silent=True, init_timeout=_CONNECT_S),
        )

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the SDK reports to its makers even offline
    try:
        return start("offline" if offline else wandb_account.mode())
    except (wandb.errors.CommError, wandb.errors.AuthenticationError) as error:
        print(
            f"W&B refused the key or did not answer, so the run is logged offline: {error}", file=sys.stderr
        )
        if description.get("id"):
            wandb.teardown()  # its service still holds the id
        return start("offline")
    except wandb.errors.UsageError as error:
        raise TsgraftError(f"W&B refused the run: {error}. Correct the logger's options.") from None


def _image(figure: Figure) -> Any:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130)
    return wandb.Image(Image.open(content))


def _growth(grown: dict[str, Any]) -> dict[str, Any]:
    """MAL's totals as figures, so that runs can be compared, and its blocks as tables."""
    totals = grown["totals"]
    logged = {f"mal/{name}": value for name, value in totals.items() if isinstance(value, int | float)}
    for name in ("wins_by_unit", "blocks_by_unit"):
        logged |= {f"mal/{name}/{unit}": count for unit, count in totals[name].items()}
    blocks, errors = [], []
    for target in grown["targets"]:
        errors += [[target["name"], count, loss] for count, loss in enumerate(target["validation_loss"])]
        for number, block in enumerate(target["blocks"], 1):
            pruned = sum(link["pruned"] for link in block["connections"])
            blocks.append([target["name"], number, block["unit"], block["gain"], block["mask_zeros"], pruned])
    by_block = wandb.Table(["target", "blocks", "validation loss"], errors)
    return logged | {
        "mal/block_list": wandb.Table(["target", "block", "unit", "gain", "mask zeros", "pruned"], blocks),
        "mal/error_by_block": wandb.plot.line(
            by_block, "blocks", "validation loss", "target", "Error by block"
        ),
    }

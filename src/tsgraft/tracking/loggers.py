"""The `logger` options, as Lightning loggers that live as long as one run."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytorch_lightning import LightningModule
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from pytorch_lightning.utilities.rank_zero import rank_zero_only

from tsgraft.core.building import target_class
from tsgraft.core.distributed import rank

if TYPE_CHECKING:
    from tsgraft.pipeline.forecaster import Forecaster

Figures = Callable[[], dict[str, Any]]  # drawn only for a logger that shows them
_WITHOUT_RUN_FOLDER = Path("outputs")


@dataclass(frozen=True)
class RunLabel:
    """What a logger is told of a run folder."""

    path: Path
    id: str  # kept in the folder, so a resumed job continues its run
    name: str
    sweep: str | None
    choices: dict[str, str]


class Tracker:
    """Stages log their curves to `loggers`, and the scores follow when they are known."""

    def __init__(self, *loggers: Logger) -> None:
        self.loggers = loggers

    def log_results(
        self, forecaster: "Forecaster", scores: dict[str, float], figures: Figures = dict
    ) -> None:
        for logger in self.loggers:
            logger.log_metrics(scores)

    def close(self, succeeded: bool) -> None:
        for logger in self.loggers:
            logger.finalize("success" if succeeded else "failed")


@contextmanager
def tracking(config: dict[str, Any], folder: RunLabel | None) -> Iterator[Tracker]:
    """Only rank 0 logs. Without a run folder nothing is logged, unless a logger was chosen."""
    # Lightning guessed the rank at import, before the ranks were known.
    rank_zero_only.rank = rank()  # type: ignore[attr-defined]
    tracker, succeeded = _tracker(config, folder), False
    try:
        yield tracker
        succeeded = True
    finally:
        tracker.close(succeeded)


def uses_backbone(config: dict[str, Any]) -> bool:
    takes = inspect.signature(target_class(config["model"], LightningModule)).parameters
    return "backbone" in takes or "backbones" in takes


def _tracker(config: dict[str, Any], folder: RunLabel | None) -> Tracker:
    kind = config["logger"]["kind"]
    if rank() > 0 or (kind == "auto" and folder is None):
        return Tracker()
    place = folder.path if folder else _WITHOUT_RUN_FOLDER
    if kind == "wandb":
        from tsgraft.tracking.wandb_run import WandbTracker

        return WandbTracker(config if uses_backbone(config) else config | {"backbone": None}, folder, place)
    # Each attempt gets a version of its own, so a resumed run keeps its earlier curves.
    if kind == "tensorboard":
        return Tracker(TensorBoardLogger(place, "logs", default_hp_metric=False))
    return Tracker(CSVLogger(place, "logs"))

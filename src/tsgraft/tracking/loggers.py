"""The `logger` options, as Lightning loggers that live as long as one run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from pytorch_lightning.utilities.rank_zero import rank_zero_only

from tsgraft.core.distributed import rank
from tsgraft.core.errors import require

if TYPE_CHECKING:
    from tsgraft.pipeline.fit import Outcome
    from tsgraft.pipeline.forecaster import Forecaster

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

    def log_fit(self, forecaster: "Forecaster") -> None:
        self.log_scores(forecaster.metrics)

    def log_outcome(self, outcome: "Outcome", figures: Callable[[], dict[str, Any]]) -> None:
        self.log_scores(outcome.metrics)

    def log_scores(self, scores: dict[str, float]) -> None:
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


def _tracker(config: dict[str, Any], folder: RunLabel | None) -> Tracker:
    kind, known = config["logger"]["kind"], ("auto", "csv", "tensorboard", "wandb")
    require(kind in known, f"logger.kind={kind} is not a choice. The choices are: {', '.join(known)}.")
    if rank() > 0 or (kind == "auto" and folder is None):
        return Tracker()
    place = folder.path if folder else _WITHOUT_RUN_FOLDER
    if kind == "wandb":
        from tsgraft.tracking.wandb_run import WandbTracker

        return WandbTracker(config, folder, place)
    # Each attempt gets a version of its own, so a resumed run keeps its earlier curves.
    if kind == "tensorboard":
        return Tracker(TensorBoardLogger(place, "logs", default_hp_metric=False))
    return Tracker(CSVLogger(place, "logs"))

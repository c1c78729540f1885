"""Lightning's Trainer, from the groups `trainer`, `accelerator`, `optimizer`, `scheduler` and `callbacks`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger

from tsgraft.core.building import build
from tsgraft.core.errors import require
from tsgraft.training.checkpoint import AtomicCheckpointIO, ResumeCheckpoint
from tsgraft.training.strategy import trainer_hardware

_OWN = ("effort", "checkpoint_every_s")
_REFUSED = {
    "accelerator devices num_nodes strategy plugins use_distributed_sampler": "the accelerator options set it",
    "logger": "use logger=",
    "callbacks enable_checkpointing": "use callbacks=",
    "overfit_batches": "batches are drawn at random",
}


def training_options(config: dict[str, Any]) -> dict[str, Any]:
    """The module's arguments that differ from their defaults."""
    optimizer = {key: value for key, value in config["optimizer"].items() if value is not None}
    options = {
        "optimizer": optimizer,
        "scheduler": config["scheduler"],
        "effort": config["trainer"]["effort"],
    }
    return {key: value for key, value in options.items() if value not in ({}, 1)}


def build_trainer(config: dict[str, Any], checkpoint: Path | None, loggers: Sequence[Logger]) -> Trainer:
    hardware, cluster = trainer_hardware(config["accelerator"])
    given = {key: value for key, value in config["trainer"].items() if value is not None and key not in _OWN}
    for keys, reason in _REFUSED.items():
        for key in keys.split():
            require(key not in given, f"trainer.{key} cannot be set: {reason}.")
    require(
        str(given.get("precision", 32)).endswith(("32", "32-true", "-mixed")),
        "trainer.precision must be 32 or mixed, as closed-form fits need float32. See accelerator.precision.",
    )
    callbacks = [build(options, Callback) for options in config["callbacks"].values() if options]
    for_steps = [f"trainer.{key}" for key in given if key not in ("max_steps", "max_time")]
    for_steps += [key for key in ("optimizer", "scheduler", "callbacks") if any(config[key].values())]
    callbacks += [_NeedsSteps(for_steps)] if for_steps else []
    if checkpoint:
        callbacks.append(ResumeCheckpoint(checkpoint, config["trainer"]["checkpoint_every_s"]))
    defaults = {
        "_target_": Trainer,
        "max_epochs": -1,
        "num_sanity_val_steps": 0,
        "default_root_dir": checkpoint.parent.parent if checkpoint else "outputs",
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
    } | dict.fromkeys(("enable_progress_bar", "enable_model_summary", "enable_autolog_hparams"), False)
    plugins = [AtomicCheckpointIO(), cluster]
    return build(
        defaults | given,
        Trainer,
        **hardware,
        logger=[*loggers] or False,
        callbacks=callbacks,
        plugins=plugins,
    )


class _NeedsSteps(Callback):
    """Refuses options that a fit without gradient steps would ignore."""

    def __init__(self, options: list[str]) -> None:
        self.options = options

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        require(
            module.runner.epoch_length(),
            f"This model takes no gradient steps, so {', '.join(self.options)} would do nothing. Leave that out.",
        )

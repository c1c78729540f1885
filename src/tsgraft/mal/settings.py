"""The settings of growth, and checks of options."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tsgraft.core.errors import TsgraftError
from tsgraft.mal.likelihoods import LIKELIHOODS, Gaussian


def check_number(name: str, value: Any, least: int = 0, whole: bool = False) -> None:
    if type(value) not in ((int,) if whole else (int, float)) or not least <= value < float("inf"):
        kind = "whole number" if whole else "number"
        raise TsgraftError(f"MAL's {name} must be a {kind} of at least {least}, not {value!r}.")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise TsgraftError(f"MAL's {name} must be one of {', '.join(map(str, choices))}, not {value!r}.")


@dataclass(frozen=True)
class Growth:
    """How blocks are trained and judged. Budgets are in steps, for each block."""

    max_blocks: int = 6  # attempts, the rejected ones included
    warmup_steps: int = 40  # every candidate trains
    contest_steps: int = 20  # only each batch's winner trains
    train_steps: int = 200  # the locked unit trains
    tune_steps: int = 60  # post-tuning; 0 turns it off
    check_every: int = 20
    patience: int = 3  # checks without a gain for any task before a phase ends
    batch_size: int = 128
    lr: float = 0.02
    weight_decay: float = 0.1
    # A mask entry, or a connection, survives if its gradient's mean exceeds this share of its size.
    mask_l1: float = 0.2
    connection_l1: float = 0.25
    connection_threshold: float = 0.01  # δc, on the Frobenius norm
    likelihood: str = "gaussian"
    output: str = "ridge"  # the output layer learns by "gradient"; with "ridge", in closed form too
    min_gain: float = 0.01  # the share of the validation loss that a block must remove
    folds: int = 3  # it must also help in more than half of this many consecutive parts of validation
    min_t: float = 2.0  # and its gain must exceed this many standard errors, taken over 16 such parts
    min_information: float = 0.01  # nats about the target that earn a rejected block one more try
    tune_information: float = 0.1  # nats a hidden dimension that an earlier block must share to be tuned

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is not str:
                positive = field.name in ("check_every", "patience", "batch_size", "folds")
                check_number(field.name, getattr(self, field.name), int(positive), field.type is int)
        check_choice("likelihood", self.likelihood, tuple(LIKELIHOODS))
        check_choice("output", self.output, ("gradient", "ridge"))

    @property
    def family(self) -> Gaussian:
        return LIKELIHOODS[self.likelihood]

    @classmethod
    def of(cls, options: Mapping[str, Any] | None) -> "Growth":
        """Settings from a config, with a plain error for a misspelt name."""
        for name in options or ():
            check_choice("growth setting", name, tuple(field.name for field in fields(cls)))
        return cls(**(options or {}))

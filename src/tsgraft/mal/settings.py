"""The settings of growth."""

from dataclasses import dataclass

from tsgraft.core.building import Settings
from tsgraft.core.errors import require_choice, require_counts, require_number
from tsgraft.mal.likelihoods import LIKELIHOODS


@dataclass(frozen=True)
class Growth(Settings):
    """How blocks are trained and judged. Budgets are in steps, for each block."""

    max_blocks: int = 6  # attempts, the rejected ones included
    warmup_steps: int = 40  # every candidate trains
    contest_steps: int = 20  # only each batch's winner trains
    train_steps: int = 200  # the locked unit trains
    tune_steps: int = 60  # post-tuning; 0 turns it off
    check_every: int = 20
    patience: int = 3  # checks without a gain for any task before a phase ends
    batch_size: int | None = None  # by default the data's, or else 128
    lr: float = 0.02
    weight_decay: float = 0.1
    # A mask entry, or a connection, survives if its gradient's mean exceeds this share of its size.
    mask_l1: float = 0.2
    connection_l1: float = 0.25
    connection_threshold: float = 0.01  # δc, on the Frobenius norm
    likelihood: str = "gaussian"
    output: str = "ridge"  # the output layer learns by "gradient"; with "ridge", in closed form too
    gates: bool = True  # false keeps every block; only min_gain and min_information then count, to end growth
    min_gain: float = 0.01  # the share of the validation loss that a block must remove
    folds: int = 3  # it must also help in more than half of this many consecutive parts of validation
    min_t: float = 2.0  # and its gain must exceed this many standard errors, taken over 16 such parts
    min_information: float = 0.01  # nats about the target that earn a rejected block one more try
    tune_information: float = 0.1  # nats a hidden dimension that an earlier block must share to be tuned

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("check_every", "patience", "batch_size", "folds"):
                require_counts("model.growth.", **{name: value})
            elif name not in ("likelihood", "output", "gates"):
                require_number(f"model.growth.{name}", value, whole=name.endswith(("_steps", "_blocks")))
        require_choice("model.growth.likelihood", self.likelihood, LIKELIHOODS)
        require_choice("model.growth.gates", self.gates, (True, False))
        require_choice("model.growth.output", self.output, ("gradient", "ridge"))

"""`model=mal_reservoir`: wide random blocks, of which only the output layers are trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from tsgraft.core.errors import TsgraftError
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import describe
from tsgraft.mal.growing import GrowingModule
from tsgraft.mal.network import Network
from tsgraft.mal.readout import JointRidge, agreed, through
from tsgraft.mal.settings import Growth, check_number
from tsgraft.mal.stage import GrowthStage
from tsgraft.training.stage import ClosedForm, Stage

_PENALTIES = [10.0**power for power in range(-13, 2)]
_HELD_TARGETS = 2**23
_MOST_OUTPUTS = 20_000
RESERVOIR_UNITS = (
    {"_target_": "tsgraft.mal.units.RandomFeatures", "gain": 1.4, "fade": 0.0},
    {"_target_": "tsgraft.mal.units.RandomFeatures", "gain": 0.7, "fade": 0.4},
)


@dataclass(frozen=True)
class _Solution:
    penalty: float
    loss: Tensor
    val: Examples
    earlier: Tensor  # the change to the earlier blocks' output layers
    own: Tensor
    extension: tuple[Tensor, Tensor]


def _add_to_outputs(network: Network, weights: Tensor) -> None:
    for level, part in enumerate(agreed(weights).split(network.shape.hidden)):
        (block,) = network.at(level)
        block.parts()["output"][0, :-1] += part / block.scale


class ReservoirStage(GrowthStage):
    """One step a block: each candidate is solved for together with all earlier output layers. One task."""

    def begin(self) -> None:
        super().begin()
        self.ridge = JointRidge()
        self.penalties: list[float] = []

    @torch.no_grad()
    def step(self, batch: Tensor) -> dict[str, float]:
        self.solutions = {}
        for block in self.network.candidates:
            hidden, held_out = (
                through(block, part, self.network.chunk)[0][0] for part in (self.train, self.val)
            )
            problem = self.ridge.joined_by(hidden, self.train.states, self.train.residual(self.likelihood)[0])
            novel = held_out - problem.explained(self.val.states)
            tried = [
                replace(self.val, offset=self.val.offset + novel @ problem.path.weights(penalty))
                for penalty in _PENALTIES
            ]
            loss, best = torch.cat([self.loss(val) for val in tried]).min(0)
            penalty = _PENALTIES[int(best)]
            own = problem.path.weights(penalty)
            self.solutions[block.kind] = _Solution(
                penalty, loss, tried[int(best)], -problem.projection @ own, own, problem.extension(penalty)
            )
        self.losses = torch.stack([solution.loss for solution in self.solutions.values()])[:, None]
        return {}

    def update(self, lr: float, winners: Tensor | None = None) -> None:
        """`step` has done all the learning."""

    def check(self) -> bool:
        return False

    def polish(self) -> None:
        self.winner = self.solutions[self.network.candidates[0].kind]

    def _val_with_candidates(self) -> Examples:
        return self.winner.val

    def settle(self, kept: Tensor) -> None:
        if kept.any():
            _add_to_outputs(self.network, torch.cat([self.winner.earlier, self.winner.own]))
            self.ridge.extend(*self.winner.extension)
            self.penalties.append(self.winner.penalty)
            self.train, self.val = self.given_train, self.given_val  # every level's output has changed
        super().settle(kept)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"penalties": self.penalties}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.penalties = state["penalties"]
        self.ridge = JointRidge.of(self.train.states, self.penalties)


class MALReservoir(GrowingModule):
    """One network for all targets. It reads the last state and its differences, and predicts the change.

    A difference of order k reaches k + 1 steps back, and takes the place of that lag in the window.
    """

    input_dtype = torch.float64
    sizes: Tensor

    def __init__(
        self,
        task: Task,
        differences: int = 3,
        hidden: int = 400,
        embedding: int = 32,
        units: Sequence[Mapping[str, Any]] = RESERVOIR_UNITS,
        max_blocks: int = 10,
        max_examples: int = 6000,
        min_gain: float = 0.002,
        folds: int = 1,
        refit: bool = True,
    ) -> None:
        super().__init__(task, refit)
        check_number("differences", differences, whole=True)
        check_number("max_examples", max_examples, least=2, whole=True)
        outputs = task.horizon * task.n_targets
        if outputs > _MOST_OUTPUTS:
            raise TsgraftError(
                f"mal_reservoir solves for every step of every target at once, at most {_MOST_OUTPUTS} in all, "
                f"and this data has {outputs}. Use model=mal, or fewer data.targets."
            )
        self.max_examples = min(max_examples, _HELD_TARGETS // outputs)
        fixed = {"warmup_steps": 0, "contest_steps": 1, "train_steps": 0, "tune_steps": 0, "min_t": 0}
        self.growth = Growth.of({"max_blocks": max_blocks, "min_gain": min_gain, "folds": folds, **fixed})
        lags = min(differences + 1, task.context)
        self.network = Network(
            1, lags, task.n_channels, outputs, hidden, embedding, units, False, False
        ).double()
        self.register_buffer("sizes", torch.ones(lags, task.n_channels, dtype=torch.float64))

    def stages(self, data: WindowDataModule) -> list[Stage]:
        train, val = data.train.thinned(self.max_examples), data.val.thinned(self.max_examples)

        def measure() -> None:
            sizes = self._differences(train).square().mean(0).sqrt()
            self.sizes.copy_(torch.where(sizes > 0, sizes, 1.0))

        def report(summary: list[dict[str, Any]]) -> None:
            names = ["all targets"], self.task.schema.channels
            extra: dict[str, Any] = {"likelihood": "gaussian", "penalties": growth.penalties}
            self.findings["mal"] = describe(self.network, summary, *names, **extra)

        def examples() -> tuple[Examples, Examples]:
            return self.examples(train), self.examples(val)

        growth = ReservoirStage(
            self.network, examples, self.growth, replace(self.schedule, effort=1.0), report
        )
        return [ClosedForm("sizes", measure), growth]

    def refit_on(self, windows: Windows) -> None:
        if not self.network.depth:
            return
        given = self.examples(windows.thinned(2 * self.max_examples))
        grown = given.after(self.network)
        # A missing target takes the value that the network forecasts for it.
        change = torch.where(given.observed, given.target, grown.offset) - given.offset
        ridge = JointRidge.of(grown.states, self.findings["mal"]["penalties"])
        for block in self.network:
            block.parts()["output"].zero_()
        _add_to_outputs(self.network, ridge.solve(grown.states, change[0]))

    def _differences(self, batch: Windows) -> Tensor:
        """[batch, order, channel], the highest order first and the state itself last."""
        lags = len(self.sizes)
        recent = carry_forward(batch.recent(lags)).double()
        return torch.stack([recent.diff(order, dim=1)[:, -1] for order in reversed(range(lags))], 1)

    def _inputs_and_offset(self, batch: Windows) -> tuple[Tensor, Tensor]:
        differences = self._differences(batch)
        last = differences[:, -1, : self.task.n_targets]
        return (differences / self.sizes)[None], last.repeat(1, self.task.horizon)[None]

    def examples(self, windows: Windows) -> Examples:
        """These windows as the network sees them, also for the tools of `tsgraft.mal.analysis`."""
        return Examples(*self._inputs_and_offset(windows), windows.target.flatten(1)[None].double())

    def forward(self, batch: Windows) -> Forecast:
        inputs, offset = self._inputs_and_offset(batch)
        return Forecast((offset + self.network(inputs)).view(len(batch), self.task.horizon, -1))

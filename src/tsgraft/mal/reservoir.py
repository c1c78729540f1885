"""`model=mal_reservoir`: wide random blocks, of which only the output layers are trained."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.distributed import agreed
from tsgraft.core.errors import require, require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.mal.budgets import sampling_notes
from tsgraft.mal.callback import GrowthCallback
from tsgraft.mal.examples import Examples
from tsgraft.mal.findings import describe
from tsgraft.mal.network import Network
from tsgraft.mal.readout import JointRidge, explained, through
from tsgraft.mal.settings import Growth
from tsgraft.mal.stage import GrowthStage
from tsgraft.training.model import Model
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import Schedule, Stage

_PENALTIES = [10.0**power for power in range(-13, 2)]
_HELD_TARGETS = 2**23
_MOST_OUTPUTS = 20_000
RESERVOIR_UNITS = (
    {"_target_": "tsgraft.mal.units.RandomFeatures", "gain": 2.8, "fade": 0.0, "latest": 1},
    {"_target_": "tsgraft.mal.units.RandomFeatures", "gain": 0.85, "fade": 0.6, "latest": 1},
)


def _change(given: Examples, grown: Examples) -> Tensor:
    """What the blocks are to add. A missing target takes the value that they forecast for it."""
    return (torch.where(given.observed, given.target, grown.offset) - given.offset)[0]


def _add_to_outputs(network: Network, weights: Tensor) -> None:
    for level, part in enumerate(agreed(weights).split(network.shape.hidden)):
        (block,) = network.at(level)
        block.parts()["output"][0, :-1] += part / block.scale


class ReservoirStage(GrowthStage):
    """Growth in closed form: each candidate is solved for together with all earlier output layers. One task."""

    parameters = ()

    def start(self) -> None:
        self.ridge, policy = JointRidge(), GrowthCallback()
        with torch.no_grad():
            super().start()
            while not self.done:
                policy.before_batch(self)
                self._solve()
                policy.after_batch(self)

    def _solve(self) -> None:
        self.solutions, losses = {}, []
        for block in self.network.candidates:
            hidden, held_out = (
                through(block, part, self.network.chunk)[0][0] for part in (self.train, self.val)
            )
            _, projection, path = level = self.ridge.joined_by(hidden, _change(self.given_train, self.train))
            novel = held_out - explained(self.val.states, projection)
            tried = [replace(self.val, offset=self.val.offset + novel @ path.weights(p)) for p in _PENALTIES]
            loss, best = torch.cat([self.error(val) for val in tried]).min(0)
            self.solutions[block.kind] = tried[int(best)], (*level, _PENALTIES[int(best)])
            losses.append(loss)
        self.losses, self.steps = torch.stack(losses)[:, None], self.steps + 1

    def check(self) -> bool:
        return False

    def polish(self) -> None:
        self.winning_val, self.winner = self.solutions[self.network.candidates[0].kind]

    def _val_with_candidates(self) -> Examples:
        return self.winning_val

    def settle(self, kept: Tensor) -> None:
        if kept.any():
            _, projection, path, penalty = self.winner
            own = path.weights(penalty)
            earlier = -projection @ own
            _add_to_outputs(self.network, torch.cat([earlier, own]))
            self.ridge.levels.append(self.winner)
            parts = self.train, self.val
            self.train, self.val = (replace(x, offset=x.offset + explained(x.states, earlier)) for x in parts)
        super().settle(kept)


class Reservoir(Model, FittedBuffers):
    """One network for all targets. It reads the last state and its differences, and predicts the change.

    A difference of order k reaches k + 1 steps back, and takes the place of that lag in the window.
    """

    input_dtype = torch.float64
    sizes: Tensor
    penalties: Tensor  # of each block's ridge

    def __init__(self, task: Task, differences: int, max_examples: int, **network: Any) -> None:
        super().__init__(task)
        require_counts("model.", 0, differences=differences)
        require_counts("model.", 2, max_examples=max_examples)
        outputs, lags = task.horizon * task.n_targets, min(differences + 1, task.context)
        require(
            outputs <= _MOST_OUTPUTS,
            f"mal_reservoir solves for every step of every target at once, at most {_MOST_OUTPUTS} in all, "
            f"and this data has {outputs}. Use model=mal, or fewer data.targets.",
        )
        self.max_examples = min(max_examples, _HELD_TARGETS // outputs)
        self.network = Network(1, lags, task.n_channels, outputs, masks=False, connections=False, **network)
        self.register_buffer("sizes", torch.ones(lags, task.n_channels))
        self.register_buffer("penalties", torch.zeros(0))
        self.double()

    def covariates(self) -> tuple[str, ...]:
        return ("past",)

    def measure(self, windows: Windows) -> None:
        sizes = self._differences(windows).square().mean(0).sqrt()
        self.sizes.copy_(torch.where(sizes > 0, sizes, 1.0))

    def refit_on(self, windows: Windows) -> None:
        if not self.network.depth:
            return
        given = self.examples(windows.thinned(2 * self.max_examples))
        grown, ridge = given.after(self.network), JointRidge()
        for state, penalty in zip(grown.states, self.penalties.tolist(), strict=True):
            ridge.levels.append((*ridge.joined_by(state[0], state[0, :, :0]), penalty))
        for block in self.network:
            block.parts()["output"].zero_()
        _add_to_outputs(self.network, ridge.solve(_change(given, grown))[0])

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


class MALReservoir(ForecastModule):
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
        **training: Any,
    ) -> None:
        super().__init__(task, **training)
        self.model = Reservoir(
            task, differences, max_examples, hidden=hidden, embedding=embedding, units=units
        )
        fixed = {"warmup_steps": 0, "contest_steps": 1, "train_steps": 0, "tune_steps": 0, "min_t": 0}
        fixed["min_information"] = 0  # a random block fails by luck, so it always earns one more try
        self.growth = Growth.of({"max_blocks": max_blocks, "min_gain": min_gain, "folds": folds, **fixed})
        self.refit = refit

    def stages(self, data: WindowDataModule) -> list[Stage]:
        model, network = self.model, self.model.network
        train, val = data.train.thinned(model.max_examples), data.val.thinned(model.max_examples)

        def examples() -> tuple[Examples, Examples]:
            network.blocks = nn.ModuleList()  # a second fit solves all output layers anew
            network.depth.zero_()
            model.measure(train)
            advice = " model.max_examples sets how many, and the refit takes twice as many."
            self.findings["notes"] = [
                *sampling_notes("reservoir", len(train), data.train, "training", advice),
                *sampling_notes("verdicts", len(val), data.val, "validation"),
            ]
            return model.examples(train), model.examples(val)

        def report(summary: list[dict[str, Any]]) -> None:
            network.trim()
            model.penalties = model.sizes.new_tensor([penalty for *_, penalty in growth.ridge.levels])
            extra = {"likelihood": "gaussian", "penalties": model.penalties.tolist()}
            self.findings["mal"] = describe(
                network, summary, ["all targets"], self.task.schema.channels, **extra
            )

        growth = ReservoirStage(network, examples, self.growth, Schedule(), report)
        network.trim()  # no optimiser needs the reserve
        return [growth]

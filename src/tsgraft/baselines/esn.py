"""An echo state network: a fixed random reservoir, read out by ridge regression."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from tsgraft.baselines.sequences import Reading, can_be_joint
from tsgraft.core.buffers import FittedBuffers
from tsgraft.core.distributed import map_sharded, share, total
from tsgraft.core.errors import require
from tsgraft.core.forecast import Forecast
from tsgraft.core.ridge import RidgePath
from tsgraft.core.task import Task
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward, masked_mse
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import ClosedForm, Schedule, Stage

_LINKS = 8  # into each state
_SEQUENCES_AT_ONCE = 128  # their states stay in the processor's cache
_PENALTIES = [10.0**power for power in range(-11, 3)]  # as shares of the features' mean square
_SEARCH_STATES, _SEARCH_ROWS, _ROWS = 300, 4_000, 20_000
_SWEEPS = 2


class Reservoir(FittedBuffers):
    """Leaky tanh units. Links of ±radius / √links give about that spectral radius."""

    entry: Tensor  # [state, input]
    bias: Tensor
    sources: Tensor  # [state, link]
    links: Tensor
    leak: Tensor
    readout: Tensor  # [feature, output]

    def __init__(self) -> None:
        super().__init__()
        for name in ("entry", "bias", "links", "leak", "readout"):
            self.register_buffer(name, torch.zeros(0))
        self.register_buffer("sources", torch.zeros(0, dtype=torch.int64))

    def draw(self, states: int, inputs: int, setting: dict[str, Any], seed: int) -> None:
        """The same seed wires every setting alike, so that they differ by more than luck."""
        random, like = torch.Generator().manual_seed(seed), self.entry
        self.sources = torch.randint(states, (states, _LINKS), generator=random).to(like.device)
        signs = torch.randn(states, _LINKS, generator=random).sign()
        self.links = (signs * setting["radius"] / _LINKS**0.5).to(like)
        self.bias = (2 * torch.rand(states, 1, generator=random) - 1).to(like)
        self.entry = (torch.randn(states, inputs, generator=random) * setting["scale"] / inputs**0.5).to(like)
        self.leak = like.new_tensor(setting["leak"])

    def forward(self, steps: Tensor) -> Tensor:
        """The state [sequence, state] after reading [sequence, step, input] from rest."""
        ends = []
        for part in steps.split(_SEQUENCES_AT_ONCE):
            state = part.new_zeros(len(self.entry), len(part))
            for step in part.permute(1, 2, 0).contiguous():
                # A product with a sparse matrix, on any device.
                drive = nn.functional.embedding_bag(
                    self.sources, state, mode="sum", per_sample_weights=self.links
                )
                state.lerp_(drive.add_(self.bias).addmm_(self.entry, step).tanh_(), self.leak)
            ends.append(state.T)
        return torch.cat(ends)


class EchoStates(Model):
    """Validation picks one setting at a time on a smaller reservoir, and then the penalty on the full one."""

    choice: Tensor  # a position in each list of `options`

    def __init__(self, task: Task, states: int = 1000) -> None:
        super().__init__(task)
        require(1 <= states <= 8000, f"model.states must be from 1 to 8,000, not {states}.")
        self.states, self.reservoir = states, Reservoir()
        self.options: dict[str, list[Any]] = {  # the search starts from the first of each
            "form": [
                (joint, centre)
                for joint in sorted({False, can_be_joint(task)})
                for centre in ("mean", "last", "none")
            ],
            "lags": sorted({min(task.context, lags) for lags in (4, 12, 32, 128, 512)}),
            "scale": [0.5, 0.05, 0.15, 1.5],
            "leak": [0.5, 0.15, 1.0],
            "radius": [0.8, 0.4, 1.1],
        }
        self.register_buffer("choice", torch.zeros(len(self.options), dtype=torch.int64))

    @property
    def setting(self) -> dict[str, Any]:
        return {
            name: values[n]
            for (name, values), n in zip(self.options.items(), self.choice.tolist(), strict=True)
        }

    @property
    def reading(self) -> Reading:
        joint, centre = self.setting["form"]
        return Reading(self.task, joint, centre, self.setting["lags"])

    def forward(self, batch: Windows) -> Forecast:
        features, base = self._features(batch)
        return Forecast(base + self.reading.merge(features @ self.reservoir.readout))

    def _features(self, batch: Windows) -> tuple[Tensor, Tensor]:
        steps, extras, base = self.reading(batch)
        states = self.reservoir(steps.flatten(0, 1)).unflatten(0, steps.shape[:2])
        return torch.cat([states, extras, torch.ones_like(extras[..., :1])], -1), base

    def fit(self, data: WindowDataModule, schedule: Schedule) -> dict[str, Any]:
        """Returns what was chosen."""
        seed = int(torch.randint(2**62, ()))
        states = min(self.states, max(32, schedule.scaled(_SEARCH_STATES)))
        rows = max(256, schedule.scaled(_SEARCH_ROWS))

        @cache
        def score(choice: tuple[int, ...]) -> float:
            return self._fit(data, choice, states, rows, seed)[0]

        best = (0,) * len(self.options)
        for _ in range(_SWEEPS):
            for place, values in enumerate(self.options.values()):
                best = min(((*best[:place], n, *best[place + 1 :]) for n in range(len(values))), key=score)
        _, penalty = self._fit(data, best, self.states, max(2 * self.states, schedule.scaled(_ROWS)), seed)
        return self.setting | {"penalty": penalty, "settings_tried": score.cache_info().currsize}

    def _fit(
        self, data: WindowDataModule, choice: tuple[int, ...], states: int, rows: int, seed: int
    ) -> tuple[float, float]:
        """Fit one setting on about `rows` sequences. Returns its validation MSE and its best penalty."""
        self.choice.copy_(torch.tensor(choice))
        reading = self.reading
        self.reservoir.draw(states, reading.inputs, self.setting, seed)
        gram, cross = self._products(data.train.thinned(max(16, rows // reading.sequences)), states)
        path, size = RidgePath(gram, cross), gram.diagonal().mean()
        readouts = [path.weights(penalty * size).to(self.reservoir.entry) for penalty in _PENALTIES]
        check = data.val_sample.thinned(max(16, rows // 2 // self.task.n_targets))
        features = map_sharded(lambda part: self._features(check[part])[0], len(check))
        wanted = reading.split(check.target - reading(check)[2])
        scores = torch.stack([masked_mse(features @ readout, wanted) for readout in readouts])
        best = int(scores.nan_to_num(torch.inf).argmin())
        self.reservoir.readout = readouts[best]
        return scores[best].item(), _PENALTIES[best]

    def _products(self, windows: Windows, states: int) -> tuple[Tensor, Tensor]:
        reading = self.reading
        size = states + reading.extras + 1
        sums = self.reservoir.entry.new_zeros(size, size + reading.outputs, dtype=torch.float64)
        for batch in windows[share(len(windows))].batches():
            features, base = self._features(batch)
            change = batch.target - base
            # One readout serves all steps, so a gap takes the value before it, and an empty horizon is left out.
            features = features * ~reading.split(change).isnan().all(-1, keepdim=True)
            rows = torch.cat([features, reading.split(carry_forward(change))], -1).flatten(0, 1).double()
            sums.addmm_(rows[:, :size].T, rows)
        sums = total(sums)
        return sums[:, :size], sums[:, size:]


class ESN(ForecastModule):
    def __init__(self, task: Task, states: int = 1000, **training: Any) -> None:
        super().__init__(task, **training)
        self.model = EchoStates(task, states)

    def stages(self, data: WindowDataModule) -> list[Stage]:
        return [
            ClosedForm("esn", lambda: self.findings.update({"chosen": self.model.fit(data, self.schedule)}))
        ]

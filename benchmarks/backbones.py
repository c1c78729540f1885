"""Times each backbone beside its own library, on the same ETTh1 validation windows and one thread.

    python -m benchmarks.backbones

Both sides compute in fp32, unless a row says that ours is in bf16.
"""

import logging
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from benchmarks.common import save_tables, table
from tests.backbones.tiny import moment_config
from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.backbones.chronos_bolt import ChronosBolt
from tsgraft.backbones.moment import Moment
from tsgraft.backbones.ttm import TTM
from tsgraft.data.standard import ETTh1DataModule
from tsgraft.data.windows import Windows

CONTEXT, HORIZON, HEAD_EPOCHS = 512, 96, 10
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
SCALE = 16 if ON_GPU else 1  # times the windows, to fill the device
OPTIONS: dict[str, Any] = {"context": CONTEXT, "horizon": HORIZON, "precision": "fp32"}
MOMENT_SMALL = {"d_model": 512, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "d_kv": 64}


@dataclass
class Race:
    """Each side returns its point forecast of `target`, where there is one."""

    work: str
    peer_name: str
    peer: Callable[[], Any]
    ours: Callable[[], Any]
    target: Tensor | None = None
    rounds: int = 1
    peer_times: int = 1  # how often the peer's timed slice would run in the whole work

    def run(self) -> list[Any]:
        # Taking turns, and the best round of each, evens out a noisy machine.
        # A GPU's first round loads its kernels.
        rounds = [(timed(self.peer), timed(self.ours)) for _ in range(self.rounds + 2 * ON_GPU)]
        peer, ours = (min(seconds for seconds, _ in side) for side in zip(*rounds, strict=True))
        peer_mse, ours_mse = (
            None if self.target is None else round(mse_loss(mean.to(DEVICE), self.target).item(), 4)
            for _, mean in rounds[0]
        )
        peer *= self.peer_times
        return [self.work, self.peer_name, peer, ours, round(peer / ours, 2), peer_mse, ours_mse]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    clock = time.perf_counter if ON_GPU else time.process_time
    start = clock()
    result = work()
    if ON_GPU:
        torch.cuda.synchronize()
    return clock() - start, result


def pairs(windows: Windows, count: int) -> tuple[Tensor, Tensor]:
    some = windows.thinned(SCALE * count)
    return some.context.to(DEVICE), some.target.to(DEVICE)


def with_gradient(forecast: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    with torch.enable_grad():
        mean = forecast(x.clone().requires_grad_())
        mse_loss(mean, y).backward()
    return mean.detach()


def ttm_races(data: ETTh1DataModule) -> Iterator[Race]:
    from tsfm_public.models.tinytimemixer import TinyTimeMixerForPrediction

    full, half = (TTM(**OPTIONS | {"precision": precision}) for precision in ("fp32", "bf16"))
    model = full.checkpoint.pretrained(TinyTimeMixerForPrediction).requires_grad_(False).to(DEVICE)
    x, y = pairs(data.val, 32)

    def race(work: str, backbone: TTM, call: Callable[[Any], Tensor], target: Tensor = y) -> Race:
        return Race(
            f"TTM, {work}",
            "granite-tsfm",
            lambda: call(lambda x: model(past_values=x).prediction_outputs),
            lambda: call(lambda x: backbone(x).mean),
            target,
            rounds=20,
        )

    for note, backbone in {"": full, ", ours in bf16": half}.items():
        size = f"{len(x)} windows{note}"
        yield race(f"forward, {size}", backbone, lambda forecast: forecast(x))
        yield race(
            f"with the input gradient, {size}", backbone, lambda forecast: with_gradient(forecast, x, y)
        )
    yield race("forward, 1 window", full, lambda forecast: forecast(x[:1]), y[:1])


def chronos_race(backbone: Any, work: str, x: Tensor, y: Tensor, rounds: int, scored: bool = True) -> Race:
    """Both sides' point forecast is the mean of their quantiles."""
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(backbone.checkpoint.folder, dtype=torch.float32)
    pipeline.model.to(DEVICE)
    series = list(x.mT.flatten(0, 1).cpu())

    def peer() -> Tensor:
        quantiles = torch.stack(list(pipeline.predict(series, prediction_length=y.shape[1])))
        return quantiles.mean(-2).reshape(len(x), -1, y.shape[1]).mT

    backbone.network(x.device)
    name = f"{work}, {len(x)} windows"
    return Race(
        name, "chronos-forecasting pipeline", peer, lambda: backbone(x).mean, y if scored else None, rounds
    )


def chronos_races(data: ETTh1DataModule, random_chronos2: str | None = None) -> Iterator[Race]:
    x, y = pairs(data.val, 24)
    # Past 64 steps the pipeline unrolls nine paths and we one, which is another computation.
    yield chronos_race(
        ChronosBolt(**OPTIONS | {"horizon": 64}), "Chronos-Bolt tiny, 64 steps", x, y[:, :64], rounds=3
    )
    work = "Chronos-2 (random weights)" if random_chronos2 else "Chronos-2"
    backbone = Chronos2(**OPTIONS, name=random_chronos2, memory_mb=1024)  # as in its config
    yield chronos_race(backbone, work, *pairs(data.val, 4), rounds=2, scored=not random_chronos2)


def moment_races(data: ETTh1DataModule, folder: str) -> Iterator[Race]:
    """The weights are random, so accuracy is left out."""
    from momentfm import MOMENTPipeline

    config = moment_config(MOMENT_SMALL, CONTEXT)
    MOMENTPipeline(config, model_kwargs={}).save_pretrained(folder, config=config)
    task = {"task_name": "forecasting", "forecast_horizon": HORIZON}
    model = MOMENTPipeline.from_pretrained(folder, model_kwargs=task)
    model.init()
    model.to(DEVICE).train()
    backbone = Moment(**OPTIONS, name=folder, memory_mb=1024)  # as in its config
    backbone.network(DEVICE)
    train, val = pairs(data.train, 16), pairs(data.val, 4)

    def by_channel(x: Tensor) -> Tensor:
        return torch.cat([model(x_enc=channel).forecast for channel in x.mT.split(1, 1)], 1).mT

    def epoch() -> None:
        optimiser = torch.optim.Adam(model.head.parameters())
        with torch.enable_grad():
            mse_loss(by_channel(train[0]), train[1]).backward()
        optimiser.step()
        by_channel(val[0])

    yield Race(
        f"MOMENT-small (random weights), head fit, {len(train[0])} + {len(val[0])} windows",
        f"momentfm, {HEAD_EPOCHS} epochs scaled up from one",
        epoch,
        lambda: backbone.fit_head([train], [val]),
        peer_times=HEAD_EPOCHS,
    )
    model.requires_grad_(False)
    x, y = pairs(data.val, 8)
    yield Race(
        f"MOMENT-small (random weights), adapter step, {len(x)} windows",
        "momentfm's defaults, channel by channel",
        lambda: with_gradient(by_channel, x, y),
        lambda: with_gradient(lambda x: backbone(x).mean, x, y),
    )


def prepared() -> ETTh1DataModule:
    os.environ["TSGRAFT_CACHE"] = "off"
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data = ETTh1DataModule(HORIZON, CONTEXT, val_share=0.2)
    data.setup()
    return data


@torch.no_grad()
def table_of(races: Iterable[Race], device: str) -> dict[str, Any]:
    columns = ["work", "peer", "peer, s", "ours", "ratio", "peer's MSE", "ours"]
    title = f"Backbones on {device}, on ETTh1's validation windows"
    return table(title, columns, [race.run() for race in races])


def main() -> None:
    data = prepared()
    with tempfile.TemporaryDirectory() as folder:
        races = chain(ttm_races(data), chronos_races(data), moment_races(data, folder))
        save_tables("backbones", [table_of(races, "a GPU" if ON_GPU else "the CPU")])


if __name__ == "__main__":
    main()

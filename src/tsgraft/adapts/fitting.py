"""The closed-form fits around an adapter, and the stage that trains it."""

from collections.abc import Callable, Iterator

from torch import Tensor, nn

from tsgraft.adapts.model import Adapted, hide_empty_rows, normalise
from tsgraft.adapts.shrinking import AdapterStage
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.missing import carry_forward
from tsgraft.data.windows import Windows
from tsgraft.training.model import forecast
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import OptimizerSettings, Schedule

_HEAD_SERIES = 4096
_SERIES_A_STEP = 128


def initialise(model: Adapted, data: WindowDataModule, schedule: Schedule) -> None:
    """The adapter's first weights, then the backbone's head and the likelihood, where there are such."""
    sample = data.train.thinned(max(8, 2**22 // (model.task.context * model.task.n_channels)))
    model.adapter.initialise(normalise(sample.context, model.revin)[0][~sample.context.isnan().all(-1)])
    if model.backbone.needs_head:
        fit_head(model, data, schedule)
    if model.likelihood is not None:
        sample = data.train.thinned(max(32, 1024 // model.adapter.latents))
        model.likelihood.initialise(forecast(model.at_mean, sample).mean, sample.target)


def fit_head(model: Adapted, data: WindowDataModule, schedule: Schedule) -> None:
    count = max(8, schedule.scaled(_HEAD_SERIES) // model.adapter.latents)
    parts = data.train.thinned(count), data.val_sample.thinned(max(4, count // 4))
    model.backbone.fit_head(*(_latent_pairs(model, windows) for windows in parts))


def _latent_pairs(model: Adapted, windows: Windows) -> Iterator[tuple[Tensor, Tensor]]:
    """Contexts and futures as the backbone sees them."""
    for batch in windows.batches():
        x, loc, scale = normalise(batch.context, model.revin)
        future = batch.panel.read(batch.cutoffs, 1, model.task.horizon)
        ahead = model.adapter.encode(carry_forward((future - loc) / scale))[0][0]
        yield hide_empty_rows(model.adapter.encode(x)[0][0], batch.context), hide_empty_rows(ahead, future)


def adapter_stage(
    module: ForecastModule,
    model: Adapted,
    loss: Callable[[Windows], Tensor],
    settings: OptimizerSettings,
    shrink: bool = True,
) -> AdapterStage:
    trained = nn.ModuleList(part for part in (model.adapter, model.likelihood) if part is not None)
    size = max(2, min(32, _SERIES_A_STEP // model.adapter.latents))
    stage = AdapterStage(
        "adapter",
        trained,
        module.data.train,
        loss,
        module.check_mse,
        settings,
        module.schedule,
        module.findings,
        size,
    )
    stage.adapter, stage.check = model.adapter, module.check_forecast
    stage.judged = module.validation_windows if shrink else None
    return stage

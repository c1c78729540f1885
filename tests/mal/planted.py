"""Planted problems, and the least module that can grow a network on them."""

import numpy as np
import torch
from pytorch_lightning import Trainer

from tsgraft.core.forecast import Forecast
from tsgraft.core.task import Schema
from tsgraft.data.datamodule import WindowDataModule
from tsgraft.data.table import Table
from tsgraft.mal.callback import GrowthCallback
from tsgraft.mal.examples import Examples
from tsgraft.mal.learner import RowAdamW
from tsgraft.mal.network import Network, grouped
from tsgraft.mal.settings import Growth
from tsgraft.mal.stage import GrowthStage
from tsgraft.training.module import ForecastModule


class Arrays(WindowDataModule):
    def __init__(self, values, targets=None, known=0, seasons=(), series=1, **options):
        super().__init__(**options)
        names = tuple(f"c{channel}" for channel in range(values.shape[1]))
        targets, seen = targets or len(names) - known, len(names) - known
        schema = Schema(names[:targets], names[targets:seen], names[seen:], seasons=seasons)
        length = len(values) // series
        ids = tuple(range(series)) if series > 1 else None
        ticks, bounds = np.tile(np.arange(length), series), np.arange(series + 1) * length
        self.table = Table(schema, values.astype(float), ticks, bounds, ids)

    def load_table(self, schema=None):
        return self.table


def fit(module, data, callbacks=(), checkpoint=None, **limits):
    quiet = {
        "logger": False,
        "enable_checkpointing": bool(callbacks),
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = Trainer(
        accelerator="cpu", max_epochs=-1, limit_val_batches=0, callbacks=list(callbacks), **quiet, **limits
    )
    torch.manual_seed(0)
    trainer.fit(module, datamodule=data, ckpt_path=checkpoint)
    return module


class Grower(ForecastModule):
    optimizer_class = RowAdamW

    def __init__(self, examples, options=None, **growth):
        self.filler = Arrays(np.arange(60.0)[:, None], horizon=1)
        super().__init__(self.filler.task)
        split = len(examples) * 3 // 4
        self.examples = examples[:split], examples[split:]
        tasks, _, outputs = examples.target.shape
        groups = grouped(examples.inputs)
        features = sum(group.shape[-1] for group in groups)
        self.network = Network(tasks, groups[0].shape[2], features, outputs, **(options or {}))
        self.network.to(examples.target.dtype)
        self.growth = Growth(**growth)

    def forward(self, batch):
        return Forecast(batch.recent(1))

    def stages(self, data):
        def report(summary):
            self.findings["summary"] = summary

        return [GrowthStage(self.network, lambda: self.examples, self.growth, self.schedule, report)]

    def configure_callbacks(self):
        return GrowthCallback()

    def grown(self, **options):
        return fit(self, self.filler, **options)

    @property
    def summary(self):
        return self.findings["summary"]


def planted(*rules, count=2000, lags=4, features=10, noise=0.3, seed=0):
    """One task for each rule, which maps shared inputs [example, lag, feature] to its target."""
    random = torch.Generator().manual_seed(seed)
    inputs = torch.randn(count, lags, features, generator=random)
    errors = noise * torch.randn(count, generator=random)
    target = torch.stack([rule(inputs) + errors for rule in rules])[..., None]
    return Examples(inputs[None], torch.zeros_like(target), target)

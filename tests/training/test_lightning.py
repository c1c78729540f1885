"""Every model that trains by gradient, as a researcher would use it under a plain Trainer."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.callbacks import EarlyStopping, LambdaCallback, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner
from sklearn.metrics import mean_pinball_loss

from tests.series import frame_of
from tsgraft.adapts.adapters import Adapter
from tsgraft.adapts.module import AdapterModule
from tsgraft.backbones.ttm import TTM
from tsgraft.baselines.ridge import Ridge
from tsgraft.core.forecast import DECILES, Forecast
from tsgraft.data.demo import DemoDataModule
from tsgraft.data.file import FileDataModule
from tsgraft.training.calibrating import calibrate
from tsgraft.training.model import forecast, mse


class Watch(Callback):
    def __init__(self):
        self.losses, self.sizes, self.checks, self.modes, self.norms = [], [], [], set(), []

    def on_before_backward(self, trainer, module, loss):
        self.modes.add(("train", module.training))

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.losses.append(outputs["loss"].item())
        self.sizes.append(len(batch))
        self.norms.append(
            torch.nn.utils.get_total_norm([p.grad for p in module.parameters() if p.grad is not None])
        )

    def on_validation_batch_start(self, trainer, module, *_):
        self.modes.add(("validate", any(part.training for part in module.modules())))

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.checks.append({name: x.item() for name, x in trainer.callback_metrics.items()})


def means(module, data):
    return forecast(module, data.test).mean


def test_steps_return_the_loss_and_validation_logs_in_eval_mode(build, trainer, family):
    module, data = build(family)
    (fit := trainer(watch := Watch())).fit(module, data)
    assert len(watch.losses) == fit.global_step >= 20
    assert watch.modes == {("train", True), ("validate", False)}
    assert all({"val/mse", "val/pinball", "train/loss"} <= {*check} for check in watch.checks)
    assert len({check["val/mse"] for check in watch.checks}) > 3
    assert watch.checks[-1]["val/mse"] < watch.checks[0]["val/mse"]
    assert all(group["lr"] > 0 for group in fit.optimizers[0].param_groups)


def test_the_optimiser_and_the_loss_are_there_without_a_trainer(build, family):
    module, _ = build(family)
    held = {p for group in module.configure_optimizers().param_groups for p in group["params"]}
    assert held == {p for p in module.parameters() if p.requires_grad}


def with_sgd(lr):
    def subclass(base):
        class Own(base):
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr)

        return Own

    return subclass


def test_an_overridden_optimiser_is_the_one_that_learns(build, trainer, family):
    moved = {}
    for lr in (0.0, 0.1):
        module, data = build(family, subclass=with_sgd(lr))
        seen = []
        note = LambdaCallback(
            on_train_batch_start=lambda _, m, *__, seen=seen: seen.append([p.clone() for p in m.parameters()])
        )
        trainer(note, max_steps=3).fit(module, data)
        moved[lr] = not all(map(torch.equal, seen[0], seen[2]))
    assert moved == {0.0: False, 0.1: True}


def test_early_stopping_ends_the_fit_with_a_whole_model(build, trainer, family):
    module, data = build(family)
    (fit := trainer(stop := EarlyStopping("val/mse", min_delta=100, patience=2))).fit(module, data)
    assert (stop.stopped_epoch, fit.global_step) == (2, 12)
    assert fit.test(module, data, verbose=False)[0]["test/coverage_80"] == pytest.approx(0.8, abs=0.15)


def test_the_best_checkpoint_loads_alone_and_scores_what_was_monitored(build, trainer, family):
    module, data = build(family)
    trainer(best := ModelCheckpoint(monitor="val/mse"), watch := Watch()).fit(module, data)
    assert best.best_model_score == min(check["val/mse"] for check in watch.checks)
    loaded = type(module).load_from_checkpoint(best.best_model_path)
    (scores,) = trainer().validate(loaded, data, verbose=False)
    # A VAE's checks draw fewer samples.
    assert scores["val/mse"] == pytest.approx(
        best.best_model_score.item(), rel=0.02 if family == "vae" else 1e-5
    )


def test_the_rate_is_monitored_and_follows_a_scheduler(build, trainer, family, tmp_path):
    halving = {
        "_target_": "torch.optim.lr_scheduler.StepLR",
        "step_size": 1,
        "gamma": 0.5,
        "interval": "step",
    }
    module, data = build(family, optimizer={"lr": 0.04}, scheduler=halving)
    monitor = LearningRateMonitor("step")
    trainer(monitor, logger=CSVLogger(tmp_path), log_every_n_steps=1, max_steps=3).fit(module, data)
    assert monitor.lrs
    assert all(rates == pytest.approx([0.04, 0.02, 0.01]) for rates in monitor.lrs.values())


def test_the_tuner_finds_a_rate_and_a_batch_size_that_the_fit_then_uses(build, trainer, family):
    module, data = build(family)
    tuner = Tuner(fit := trainer(watch := Watch(), max_steps=4))
    found = tuner.lr_find(
        module, datamodule=data, min_lr=1e-5, max_lr=0.1, num_training=20, early_stop_threshold=None
    )
    assert len(found.results["loss"]) == 20
    size = tuner.scale_batch_size(module, datamodule=data, init_val=3, max_trials=2, steps_per_trial=1)
    fit.fit(module, data)
    assert fit.optimizers[0].param_groups[0]["lr"] == found.suggestion()
    assert watch.sizes == [size] * 4


def test_gradients_are_clipped(build, trainer, family):
    largest = {}
    for clip in (None, 1e-4):
        trainer(watch := Watch(), gradient_clip_val=clip, max_steps=3).fit(*build(family))
        largest[clip] = max(watch.norms)
    assert largest[1e-4] <= 1.001e-4 < largest[None]


def test_accumulation_takes_one_step_for_several_batches_of_the_datas_size(build, trainer, family):
    (fit := trainer(watch := Watch(), accumulate_grad_batches=2, max_steps=10)).fit(
        *build(family, batch_size=5)
    )
    assert (fit.global_step, watch.sizes) == (10, [5] * 20)


def test_validate_and_predict_compute(build, trainer, family):
    module, data = build(family)
    (fit := trainer(max_steps=20)).fit(module, data)
    assert torch.equal(Forecast.cat(fit.predict(module, data)).mean, means(module, data))
    other = DemoDataModule(rows=500, channels=3, horizon=4, context=32, seed=5)
    (scores,) = fit.validate(module, other, verbose=False)
    made, actual = forecast(module, other.val_sample), other.val_sample.target.flatten()
    losses = [mean_pinball_loss(actual, made.at([q]).flatten(), alpha=q) for q in DECILES]
    assert scores["val/mse"] == pytest.approx((made.mean.flatten() - actual).square().mean().item(), rel=1e-5)
    assert scores["val/pinball"] == pytest.approx(2 * np.mean(losses), rel=1e-4)


def test_a_second_fit_goes_on_from_the_first(build, trainer, family):
    module, data = build(family)
    trainer(max_steps=20).fit(module, data)
    first, grown = mse(module, data.val_sample), module.findings.get("mal")
    (again := trainer()).fit(module, data)
    assert again.global_step > 0
    assert mse(module, data.val_sample) <= first * 1.001
    if family == "mal":
        assert module.findings["mal"]["totals"]["blocks"] >= grown["totals"]["blocks"] > 0
    if family == "ae":
        assert module.findings["stages"]["adapter"]["first_score"] == pytest.approx(first)


def test_seed_everything_decides_the_fit(build, trainer, family):
    losses = []
    for seed in (1, 1, 2):
        trainer(watch := Watch(), max_steps=6).fit(*build(family, seed))
        losses.append(watch.losses)
    assert losses[0] == losses[1] != losses[2]


@pytest.mark.parametrize("options", [{"max_steps": 0}, {"fast_dev_run": True}, {"limit_val_batches": 0}])
def test_any_limit_leaves_a_whole_model(build, trainer, family, options):
    module, data = build(family)
    trainer(**options).fit(module, data)
    (tested,) = trainer().test(module, data, verbose=False)
    assert tested["test/mse"] == pytest.approx(mse(calibrate(module, data).model, data.test))
    assert tested["test/windows"] == 100 - 4 + 1


def test_a_minimum_of_steps_is_met_or_given_up(build, trainer):
    (adapter := trainer(min_steps=30)).fit(*build("ae"))
    (growth := trainer(min_steps=10_000, max_epochs=-1)).fit(*build("mal"))
    assert adapter.global_step == 30
    assert growth.global_step <= 2 * 24


def test_a_closed_form_model_takes_no_step(trainer):
    data = DemoDataModule(rows=500, channels=3, horizon=4, context=32)
    (fit := trainer()).fit(module := Ridge(data.task), data)
    (tested,) = fit.test(module, data, verbose=False)
    assert fit.global_step == 0
    assert tested["test/mse"] < 0.8 * tested["test/persistence/mse"]


class Shift(Adapter):
    def __init__(self, channels):
        super().__init__(channels)
        self.shift = torch.nn.Parameter(torch.zeros(channels))

    def encode(self, x, noise=None):
        return super().encode(x + self.shift)


class Shifted(AdapterModule):
    def __init__(self, task, backbone, **options):
        super().__init__(task, backbone, Shift, **options)


def test_a_users_adapter_trains_without_a_flag(trainer, tiny_backbone):
    data = FileDataModule(frame=frame_of(rising=np.arange(500.0)), horizon=4, context=32)
    module = Shifted(
        data.task, TTM(32, 4, tiny_backbone[1].partition("=")[2]), descent={"lr": 0.05, "steps": 50}
    )
    assert module.training_step(next(iter(data.train_dataloader())), 0).requires_grad
    (fit := trainer()).fit(module, data)
    assert module.model.adapter.shift.abs().min() > 0
    assert Shifted.load_from_checkpoint(fit.checkpoint_callback.best_model_path).model.adapter.shift.any()


def test_another_module_gets_every_training_window_once_an_epoch(trainer):
    class Mine(LightningModule):
        def __init__(self):
            super().__init__()
            self.level, self.seen = torch.nn.Parameter(torch.zeros(())), []

        def training_step(self, batch):
            self.seen += batch.cutoffs.tolist()
            return (self.level - batch.target).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    trainer(max_epochs=1).fit(module := Mine(), data := DemoDataModule(rows=200, horizon=4, context=8))
    assert sorted(module.seen) == data.train.cutoffs.tolist()

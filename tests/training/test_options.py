"""Options under our own entry points: each is read, or refused."""

import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback

import tsgraft
from tests.series import seasonal
from tsgraft.launch import config as configuration

FRAME = seasonal(300)
SMALL = ["model=lstm", "model.hidden=4", "model.descent.steps=40", "model.descent.check_every=4"]
SPY = "+callbacks.spy._target_=tests.training.test_options.Spy"


class Spy(Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        Spy.trainer, Spy.size = trainer, len(batch)


def fit(*overrides):
    return tsgraft.fit(FRAME, *SMALL, *overrides, horizon=4, context=16)


def test_optimizer_scheduler_and_trainer_options_reach_lightning():
    options = ["optimizer=sgd", "optimizer.lr=0.1", "optimizer.momentum=0.5", "scheduler=step"]
    options += ["scheduler.step_size=2", "trainer.gradient_clip_val=0.3", "trainer.accumulate_grad_batches=2"]
    fit(SPY, *options, "+trainer.limit_val_batches=1", "trainer.max_epochs=2", "data.batch_size=7")
    (optimizer,), trainer = Spy.trainer.optimizers, Spy.trainer
    assert type(optimizer) is torch.optim.SGD
    assert {(group["lr"], group["momentum"]) for group in optimizer.param_groups} == {(0.025, 0.5)}
    assert (trainer.gradient_clip_val, trainer.limit_val_batches, trainer.global_step, Spy.size) == (
        0.3,
        1,
        4,
        7,
    )


@pytest.mark.parametrize(
    "choice", ["optimizer=adam", "optimizer=adamw", "scheduler=cosine", "scheduler=plateau"]
)
def test_every_optimizer_and_scheduler_trains(choice):
    assert fit(choice).model.findings["stages"]["lstm"]["best_step"] > 0


def test_the_callbacks_stop_save_and_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chosen = (
        "callbacks=[early_stopping,model_checkpoint,lr_monitor]",
        "callbacks.early_stopping.min_delta=100",
    )
    fit(*chosen, SPY, "logger=csv")
    assert Spy.trainer.global_step == 4 * 4
    assert len([*tmp_path.rglob("epoch=*.ckpt")]) == 1
    logged = pd.read_csv(*tmp_path.rglob("metrics.csv"))
    assert logged["lr-AdamW"].dropna().tolist() == [0.003] * 4
    assert logged["val/pinball"].count() == 4 + 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+trainer.gradient_clip=1"], "Trainer does not take"),
        (["+trainer.devices=2"], "accelerator options"),
        (["+trainer.precision=bf16-true"], "32 or mixed"),
        (["+trainer.limit_val_batches=-1"], "refuses"),
        (["+optimizer.momentum=0.9"], "AdamW does not take"),
        (["optimizer.lr=-1"], "refuses its options"),
        (["+scheduler.gamma=0.5"], "_target_"),
        (["+callbacks.patience=3"], "_target_"),
        (["callbacks=early_stopping", "callbacks.early_stopping.monitor=val/msee"], "val/msee"),
        (["callbacks=lr_monitor"], "logger"),
        (["+model.descent.momentum=1"], "not a choice"),
        (["+model.dropout=0.1"], "LSTM does not take"),
    ],
)
def test_what_nothing_would_read_is_refused(overrides, message):
    with pytest.raises(tsgraft.TsgraftError, match=message):
        fit(*overrides)


@pytest.mark.parametrize("option", ["optimizer=sgd", "scheduler=step", "trainer.gradient_clip_val=1"])
def test_a_closed_form_model_refuses_the_options_of_steps(option):
    with pytest.raises(tsgraft.TsgraftError, match="no gradient steps"):
        tsgraft.fit(FRAME, "model=ridge", option, horizon=4)


def test_a_chronos2_with_options_of_its_own_is_not_joined_by_the_default_one():
    config = configuration.plain(configuration.compose(["backbone=chronos2", "backbone.name=copy"]))
    assert [own["name"] for own in configuration.with_backbones(config)["backbones"]] == ["copy"]

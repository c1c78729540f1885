import pytest
import torch
from pytorch_lightning import Callback, Trainer

from tsgraft.adapts.variants import VAE
from tsgraft.backbones.ttm import TTM
from tsgraft.baselines.ridge import Ridge
from tsgraft.data.demo import DemoDataModule
from tsgraft.graft.module import Graft

QUIET = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


@pytest.fixture
def build(tiny_backbone):
    def build(family):
        torch.manual_seed(0)
        data = DemoDataModule(rows=700, channels=3, horizon=8, context=32)
        backbone = TTM(32, 8, tiny_backbone[1].partition("=")[2])
        descent = {"steps": 20, "check_every": 4, "patience": 9, "lr": 0.01}
        if family == "graft":
            growth = {
                "max_blocks": 2,
                "warmup_steps": 10,
                "contest_steps": 5,
                "train_steps": 40,
                "tune_steps": 5,
            }
            return Graft(data.task, [backbone], descent=descent, growth=growth, refit=False), data
        return (VAE(data.task, backbone, descent=descent) if family == "vae" else Ridge(data.task)), data

    return build


class SaveAt(Callback):
    def __init__(self, steps, folder):
        self.steps, self.folder = steps, folder

    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.global_step in self.steps:
            trainer.save_checkpoint(self.folder / f"{trainer.global_step}.ckpt", weights_only=False)


@pytest.mark.parametrize(("family", "steps"), [("vae", [0, 7]), ("graft", [7, 20, 32, 50])])
def test_a_fit_resumes_from_any_step_to_the_same_result(build, family, steps, tmp_path):
    whole, data = build(family)
    Trainer(callbacks=SaveAt(steps, tmp_path), **QUIET).fit(whole, data)
    for step in steps:
        resumed, data = build(family)
        Trainer(**QUIET).fit(resumed, data, ckpt_path=tmp_path / f"{step}.ckpt", weights_only=True)
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
        assert resumed.findings == whole.findings


@pytest.mark.parametrize("family", ["ridge", "vae", "graft"])
def test_a_plain_trainer_with_a_limit_leaves_a_whole_model(build, family):
    model, data = build(family)
    trainer = Trainer(max_steps=3, **QUIET)
    trainer.fit(model, data)
    (validated,), (tested,) = (
        trainer.validate(model, data, verbose=False),
        trainer.test(model, data, verbose=False),
    )
    assert trainer.global_step == (0 if family == "ridge" else 3)
    assert validated["val/mse"] == pytest.approx(model.mse(data.val_sample))
    assert tested["test/mse"] == pytest.approx(model.mse(data.test))
    assert tested["test/windows"] == 140 - 8 + 1

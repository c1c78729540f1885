import shutil

import pytest
import torch

from tsgraft.training.checkpoint import ResumeCheckpoint

COSINE = {"_target_": "torch.optim.lr_scheduler.CosineAnnealingLR", "T_max": 30}


class KeepAll(ResumeCheckpoint):
    def _save_if(self, due, trainer, module):
        super()._save_if(True, trainer, module)
        shutil.copy(self.path, self.path.with_name(f"step{trainer.global_step}.ckpt"))


@pytest.mark.parametrize(
    ("family", "steps", "limits", "options"),
    [
        ("vae", [1, 3, 4, 5, 20], {}, {}),
        ("ae", [1, 2, 4], {"accumulate_grad_batches": 2, "max_steps": 9}, {"scheduler": COSINE}),
        ("lstm", [4, 5, 16, 36, 37], {}, {}),
        ("mal", [2, 6, 8, 13, 20, 21, 41], {}, {}),
        ("graft", [7, 8, 9, 14, 28], {}, {}),
    ],
)
def test_a_fit_resumes_from_any_step_to_the_same_result(
    build, trainer, tmp_path, family, steps, limits, options
):
    whole, data = build(family, **options)
    trainer(KeepAll(tmp_path / "last.ckpt", 0), **limits).fit(whole, data)
    for step in steps:
        resumed, data = build(family, seed=step, **options)
        trainer(**limits).fit(resumed, data, ckpt_path=tmp_path / f"step{step}.ckpt", weights_only=True)
        torch.testing.assert_close(
            resumed.state_dict(), whole.state_dict(), rtol=0, atol=0, msg=f"step {step}"
        )
        assert resumed.findings == whole.findings

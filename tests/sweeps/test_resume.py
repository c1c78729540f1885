import errno
import os
import signal
from pathlib import Path

import pytest
import torch

from tests.series import seasonal
from tests.sweeps.running import FRAGILE, SMALL, assert_same_run, findings

CHECKPOINT = Path("run/checkpoints/last.ckpt")


def stopped(tsgraft, *data):
    tsgraft(
        "train", *FRAGILE, *(data or SMALL), "model.fault=SIGTERM", "hydra.run.dir=run", faults=1, status=143
    )


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_saves_and_the_run_resumes_from_anywhere(tsgraft, monkeypatch, tmp_path, name):
    seasonal(channels=2).to_csv("sales.csv", index=False)
    command = ["train", *FRAGILE, "data.path=sales.csv", "data.horizon=8", f"model.fault={name}"]
    number, handlers = getattr(signal, name), [signal.getsignal(number) for number in (2, 15)]
    tsgraft(*command, "hydra.run.dir=whole")
    printed = tsgraft(*command, "hydra.run.dir=run", faults=1, status=128 + number)
    assert f"tsgraft train resume={tmp_path / 'run'}" in printed
    assert torch.load(CHECKPOINT)["global_step"] == 14
    assert [signal.getsignal(number) for number in (2, 15)] == handlers
    monkeypatch.chdir("fuses")
    tsgraft("train", "resume=../run", "accelerator=cpu", "trainer.checkpoint_every_s=5")
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert len(list(tmp_path.glob("run/logs/*/metrics.csv"))) == 2


def test_a_stopped_run_is_finished_by_its_own_command_only(tsgraft):
    stopped(tsgraft)
    before = CHECKPOINT.read_bytes()
    command = ["train", *FRAGILE, *SMALL, "model.fault=SIGTERM", "hydra.run.dir=run"]
    assert "differs in model.lr" in tsgraft(*command, "model.lr=0.1", status=2)
    assert "seed cannot be given" in tsgraft("train", "resume=run", "seed=1", status=2)
    assert "cannot be given" in tsgraft("train", "resume=run", "hydra.run.dir=other", status=2)
    assert CHECKPOINT.read_bytes() == before
    tsgraft(*command)
    assert Path("run/metrics.json").exists()


@pytest.mark.parametrize("limit", ["trainer.max_steps=5", "trainer.max_time='00:00:00:00'"])
def test_a_limit_that_is_already_passed_finishes_the_run_at_once(tsgraft, limit):
    stopped(tsgraft)
    tsgraft("train", "resume=run", limit)
    assert findings("run")["stages"]["map"]["steps"] == 14


def test_changed_data_is_refused(tsgraft):
    frame = seasonal(channels=2)
    frame.to_csv("sales.csv", index=False)
    stopped(tsgraft, "data.path=sales.csv", "data.horizon=8")
    frame.loc[100, "c0"] += 1
    frame.to_csv("sales.csv", index=False)
    assert "data has changed" in tsgraft("train", "resume=run", status=2)
    assert CHECKPOINT.exists()


def test_a_full_disk_is_an_error_that_leaves_the_last_checkpoint_whole(tsgraft, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    stopped(tsgraft)
    before = CHECKPOINT.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in tsgraft("train", "resume=run", status=2)
    assert [path.read_bytes() for path in CHECKPOINT.parent.iterdir()] == [before]
    tsgraft("train", "resume=run")
    assert not Path("run/error.txt").exists()


class Payload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


def test_resuming_executes_nothing_from_the_folder(tsgraft):
    stopped(tsgraft)
    torch.save(torch.load(CHECKPOINT) | {"extra": Payload()}, CHECKPOINT)
    assert "holds more than tensors" in tsgraft("train", "resume=run", status=2)
    CHECKPOINT.unlink()
    config = Path("run/.hydra/config.yaml")
    config.write_text(
        config.read_text().replace("tests.sweeps.running.Fragile", "os.mkdir\n  path: executed")
    )
    assert "neither part of this tsgraft" in tsgraft("train", "resume=run", status=2)
    assert not Path("executed").exists()


def test_a_loss_that_is_not_finite_stops_the_run(tsgraft):
    printed = tsgraft("train", *FRAGILE, *SMALL, "model.lr=1e30", "hydra.run.dir=run", status=2)
    assert "not finite at step 2 of the stage 'map'" in printed
    assert not Path("run/metrics.json").exists()

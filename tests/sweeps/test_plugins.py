"""Hydra's own machinery carries the jobs."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock

from tests.series import seasonal
from tests.sweeps.running import FRAGILE, SMALL, assert_same_run
from tests.sweeps.witness import witnessed
from tsgraft.launch import machine, ranks
from tsgraft.launch.folder import RunFolder

WITNESS = ["train", *FRAGILE[:2], "model=witness", *SMALL]
DIARY = "+hydra.callbacks.diary._target_=tests.sweeps.witness.Diary"
PLUGIN = """
from hydra.core.config_store import ConfigStore
from hydra.core.utils import run_job
from hydra.plugins.launcher import Launcher

class Backwards(Launcher):
    def setup(self, *, hydra_context, task_function, config):
        self.context, self.task, self.config = hydra_context, task_function, config

    def launch(self, job_overrides, initial_job_idx):
        returns = []
        for number, overrides in reversed(list(enumerate(job_overrides, initial_job_idx))):
            config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
            config.hydra.job.num = config.hydra.job.id = number
            returns.insert(0, run_job(self.task, config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context))
        return returns

ConfigStore.instance().store("backwards", {"_target_": f"{__name__}.Backwards"}, "hydra/launcher")
"""


def fuses():
    """joblib keeps its workers, and their environment, from one command of this process to the next."""
    return f"+hydra.job.env_set.FUSES={os.environ['FUSES']}"


def test_callbacks_see_runs_sweeps_and_failures(tsgraft):
    printed = tsgraft(*WITNESS, DIARY, "hydra.run.dir=run")
    assert "callback: run starts" in printed
    assert "callback: job 0 COMPLETED in run" in printed
    assert "callback: sweep ends" in tsgraft(*WITNESS, "-m", "seed=3,4", DIARY)
    printed = tsgraft(
        "train", "-m", *FRAGILE, *SMALL, "model.fault=bug", "seed=3,4", DIARY, faults=1, status=1
    )
    assert "callback: job 3 FAILED in 0" in printed
    assert "callback: job 4 COMPLETED in 1" in printed


@pytest.mark.parametrize("place", [["hydra.run.dir=out"], ["-m", "hydra.sweep.dir=out"]])
def test_the_jobs_environment_folder_and_log_are_hydras(tsgraft, monkeypatch, place):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    seasonal().to_csv("sales.csv", index=False)
    job = ["+hydra.job.env_set.GREETING=hello", "hydra.job.chdir=true", "hydra/job_logging=default"]
    tsgraft(*WITNESS[:4], "data.path=sales.csv", *job, *place)
    (folder,) = RunFolder.all_under(Path("out"))
    assert folder.finished
    assert (folder.path / "train.log").exists()
    assert witnessed()[0]["GREETING"] == "hello"


def test_a_launcher_that_tsgraft_does_not_know_runs_the_jobs(tsgraft):
    Path("hydra_plugins").mkdir()
    Path("hydra_plugins/backwards.py").write_text(PLUGIN)
    command = [sys.executable, "-m", "tsgraft", *WITNESS, "-m", "seed=5,6", "hydra/launcher=backwards"]
    printed = subprocess.check_output(command, text=True)
    assert printed.index("1  seed=6") < printed.index("0  seed=5") < printed.index("Leaderboard")


def test_a_failure_in_one_batch_does_not_end_the_next(tsgraft):
    options = ["model.fault=bug,null", "hydra.sweeper.max_batch_size=1"]
    assert "1 of 2 jobs failed" in tsgraft("train", "-m", *FRAGILE, *SMALL, *options, faults=1, status=1)


def test_an_option_may_belong_to_the_swept_models_only(tsgraft, tiny_backbone):
    options = ["model=pca,svd", "model.latents=1", "hydra.sweep.dir=sweep"]
    tsgraft("train", "-m", *options, *SMALL, *tiny_backbone)
    assert [folder.job.config["model"]["latents"] for folder in RunFolder.all_under(Path("sweep"))] == [1, 1]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_parallel_jobs_each_get_a_gpu_and_a_share_of_the_cores(tsgraft, monkeypatch, launcher):
    monkeypatch.setattr(machine, "visible_gpus", lambda: ["3", "5"])
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    workers = ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    tsgraft(*WITNESS, "-m", "seed=0,1", "model.company=2", f"hydra/launcher={launcher}", *workers, fuses())
    assert {job["CUDA_VISIBLE_DEVICES"] for job in witnessed()} == {"3", "5"}
    assert {job["threads"] for job in witnessed()} == {max(1, ranks.cores() // 2)}


def test_a_killed_job_is_tried_again_alone_and_ends_no_other(tsgraft):
    options = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "trainer.checkpoint_every_s=0"]
    options += [fuses(), "hydra.sweep.dir=sweep"]
    command = ["train", "-m", *FRAGILE, *SMALL, *options, "model.fault=SIGKILL,null"]
    printed = tsgraft(*command, faults=2, status=1)
    assert "1 of 2 jobs failed:\n  0  model.fault=SIGKILL  failed: Its process was killed" in printed
    assert not list(Path("fuses").iterdir())
    tsgraft("train", "resume=sweep/0")
    assert_same_run("sweep/0", "sweep/1")


def test_jobs_of_several_ranks_take_turns_under_joblib(tsgraft):
    options = ["accelerator=ddp_cpu", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", fuses()]
    tsgraft("train", "-m", *FRAGILE, *SMALL, "seed=0,1", *options, "hydra.sweep.dir=sweep")
    files = sorted(Path("sweep").glob("*/*"), key=lambda file: file.stat().st_mtime)
    order = [file.name for file in files if file.name in ("checkpoints", "metrics.json")]
    assert order == ["checkpoints", "metrics.json"] * 2


def test_a_stopped_command_leaves_no_job_running(tsgraft):
    options = ["model.company=2", "accelerator=cpu", "hydra/launcher=submitit_local", "hydra.run.dir=run"]
    command = subprocess.Popen([sys.executable, "-m", "tsgraft", *WITNESS, *options])
    while not Path("witnessed").exists():
        assert command.poll() is None
        time.sleep(0.1)
    command.send_signal(signal.SIGTERM)
    assert command.wait() == 143
    with FileLock("run/.hydra/lock", timeout=60):
        assert not RunFolder(Path("run")).finished


def test_ranks_start_where_there_is_no_fork_server(monkeypatch):
    monkeypatch.setattr("multiprocessing.get_all_start_methods", lambda: ["spawn"])
    assert ranks.run_ranks(2, sys.exit, 7) == 7


def test_ray_runs_the_jobs(tsgraft):
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    ray = ["+hydra.launcher.ray.init.include_dashboard=false", "hydra.launcher.ray.init.address=local"]
    options = ["hydra/launcher=ray", *ray, "model.fault=bug,null", "hydra.sweep.dir=sweep"]
    command = [sys.executable, "-m", "tsgraft", "train", "-m", *FRAGILE, *SMALL, *options]
    Path("fuses/0").touch()
    # Ray stays on loopback. Told of its provider, it does not ask the clouds' metadata services for it.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment["HOME"] = str(Path.cwd())
    assert [subprocess.run(command, env=environment).returncode for _ in range(2)] == [1, 0]
    assert_same_run("sweep/0", "sweep/1")

"""A real Slurm on loopback. These tests need root, so they run only with TSGRAFT_SLURM=1."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from tests.sweeps.running import FRAGILE, SMALL, assert_same_run, scores
from tsgraft.launch import slurm as slurm_launcher
from tsgraft.training.hardware import adopt_srun_tasks

opt_in = pytest.mark.skipif(os.environ.get("TSGRAFT_SLURM") != "1", reason="set TSGRAFT_SLURM=1, as root")
SLURM = ["train", *FRAGILE, *SMALL, "accelerator=slurm"]
HELD = "+hydra.launcher.additional_parameters.hold=true"
# submitit learns of a killed job from the accounting database, which this cluster lacks.
SACCT = "#!/bin/sh\necho 'JobID|State|NodeList'; squeue --noheader --array --states=all --format='%i|%T|%N'\n"


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    daemons = subprocess.Popen([Path(__file__).with_name("one_node_slurm.sh"), folder])
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
            (folder / "sacct").write_text(SACCT)
            (folder / "sacct").chmod(0o755)
            patch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
            patch.setenv("GLOO_SOCKET_IFNAME", "lo")
            for _ in range(60):
                time.sleep(0.5)
                assert daemons.poll() is None, f"the cluster did not start: see {folder}"
                if "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout:
                    break
            yield
            subprocess.run(["scancel", "--me"], check=True)
    finally:
        daemons.terminate()
        daemons.wait()


@opt_in
def test_a_sweep_is_an_array_whose_killed_job_is_reported(slurm, tsgraft):
    command = [*SLURM, "-m", "model.fault=SIGKILL,null", "hydra.sweep.dir=sweep"]
    assert "SIGKILL  failed: It was killed or cancelled" in tsgraft(*command, faults=1, status=1)
    assert "Leaderboard" in tsgraft(*command)
    assert_same_run("sweep/0", "sweep/1")


@opt_in
@pytest.mark.parametrize("fault", ["SIGUSR2", "preemption"])
def test_a_job_of_two_ranks_is_requeued_and_ends_like_an_unbroken_one(slurm, tsgraft, fault):
    """SIGUSR2 is the warning before the time limit."""
    tsgraft(*SLURM, "accelerator.devices=2", f"model.fault={fault}", "hydra.run.dir=run", faults=1)
    while subprocess.check_output(["squeue", "--noheader"]):  # a job may finish within Slurm's grace time
        time.sleep(0.5)
    (log,) = Path("run/.submitit").glob("*/*_0_log.out")
    assert log.read_text().count("Starting with") == 2
    curves = pd.concat(map(pd.read_csv, sorted(Path("run/logs").glob("*/metrics.csv"))))
    steps = curves.dropna(subset="map/loss")["step"].tolist()
    assert steps == list(range(5, 41, 5))  # none was taken twice
    tsgraft("train", *FRAGILE, *SMALL, "accelerator=ddp_cpu", "hydra.run.dir=whole")
    assert scores("run") == scores("whole")


@opt_in
def test_the_tasks_of_an_srun_are_the_ranks_of_one_run(slurm, tsgraft):
    command = [sys.executable, "-m", "tsgraft", "train", *FRAGILE, *SMALL, "accelerator=ddp"]
    assert subprocess.check_output(["srun", "--ntasks=2", *command], text=True).count("Run folder") == 1
    assert len(list(Path("outputs").glob("*/*"))) == 1


@opt_in
def test_a_stop_cancels_the_jobs_and_resume_submits_again(slurm, tsgraft):
    command = subprocess.Popen([sys.executable, "-m", "tsgraft", *SLURM, "hydra.run.dir=run", HELD])
    while not list(Path("run/.submitit").glob("*/*_submitted.pkl")):
        assert command.poll() is None
        time.sleep(0.1)
    command.terminate()
    assert command.wait() == 143
    assert not subprocess.check_output(["squeue", "--noheader", "--states=pending"])
    assert "Run folder" in tsgraft("train", "resume=run", "accelerator=slurm")


@opt_in
def test_slurms_refusal_is_one_line(slurm, tsgraft):
    assert "Slurm refused the job" in tsgraft(*SLURM, "hydra.launcher.partition=absent", status=2)


def test_without_slurm_it_is_refused_at_once(tsgraft, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "no sbatch" in tsgraft(*SLURM, status=2)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(("partition", "gpus"), [("big", True), ("null", False)])
def test_a_job_asks_for_its_nodes_and_for_gpus_where_there_are_some(tsgraft, monkeypatch, partition, gpus):
    Path("sbatch").write_text('#!/bin/sh\ncat "$1" > script; echo full >&2; exit 1\n')
    Path("sbatch").chmod(0o755)
    Path("srun").symlink_to("sbatch")
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm_launcher, "_lines", lambda *command: ["small* (null)", "big gpu:a100:4"])
    options = ["accelerator.num_nodes=3", "accelerator.devices=4", f"hydra.launcher.partition={partition}"]
    assert "Slurm refused the job (full)" in tsgraft(*SLURM, *options, status=2)
    script = Path("script").read_text()
    assert "--nodes=3" in script
    assert "--ntasks-per-node=4" in script
    assert ("--gpus-per-node=4" in script) == gpus


def test_a_task_that_sees_only_its_own_gpu_takes_that_one(monkeypatch):
    """This is what gpus_per_task=1 gives."""
    task = {"STEP_NUM_TASKS": 4, "STEP_NODELIST": "a", "JOB_ID": 1, "NODEID": 0, "PROCID": 3, "LOCALID": 3}
    variables = {f"SLURM_{name}": str(value) for name, value in (task | {"GPUS_PER_TASK": 1}).items()}
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(subprocess, "check_output", lambda *command, text: "a")
    adopt_srun_tasks({"strategy": "ddp"})
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    assert [variables[name] for name in names] == ["3", "4", "0", "1"]

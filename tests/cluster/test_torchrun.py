import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sweeps.running import FRAGILE, SMALL, scores


def test_two_nodes_on_loopback_write_one_run(tsgraft):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["-m", "tsgraft", "train", *FRAGILE, *SMALL]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    nodes = [
        subprocess.Popen(
            [*torchrun, f"--node-rank={node}", *command, "accelerator=ddp_cpu"],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for node in range(2)
    ]
    try:
        printed = [node.communicate(timeout=300)[0] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0]
    assert ["Run folder" in text for text in printed] == [True, False]
    (run,) = Path("outputs").glob("*/*")
    tsgraft(*command[2:], "hydra.run.dir=alone")
    assert scores(run) == pytest.approx(scores("alone"), rel=0.1, abs=0.03)


def test_a_sweep_under_torchrun_is_refused(tsgraft, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert "cannot run under torchrun" in tsgraft("train", "-m", "seed=0,1", status=2)

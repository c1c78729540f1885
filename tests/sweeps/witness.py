"""A model and a Hydra callback that write down what they meet."""

import json
import os
import time
from pathlib import Path

import torch
from hydra.experimental.callback import Callback

from tests.sweeps.running import no_report
from tsgraft.backbones import cache
from tsgraft.baselines.naive import Naive
from tsgraft.launch import run


def _notes():
    return Path(os.environ["FUSES"]).with_name("witnessed")


def witnessed():
    return [json.loads(line) for line in _notes().read_text().splitlines()]


class Witness(Naive):
    """It waits until `company` jobs are under way."""

    def __init__(self, task, company):
        super().__init__(task)
        run.write_report = no_report
        cache.write({"key": torch.ones(1)})
        seen = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "GREETING")}
        seen |= {"threads": torch.get_num_threads(), "cache": str(cache.folder()), "pid": os.getpid()}
        with _notes().open("a") as file:
            file.write(json.dumps(seen) + "\n")
        deadline = time.monotonic() + 120
        while len(witnessed()) < company:
            assert time.monotonic() < deadline, "no other job came"
            time.sleep(0.1)


class Diary(Callback):
    def on_run_start(self, config, **others):
        print("callback: run starts")

    def on_multirun_end(self, config, **others):
        print("callback: sweep ends")

    def on_job_end(self, config, job_return, **others):
        print(
            f"callback: job {config.seed} {job_return.status.name} in {Path(config.hydra.runtime.output_dir).name}"
        )

"""The command in this process, and a model that can be made to fail."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tsgraft.commands import cli
from tsgraft.core.distributed import rank, world_size
from tsgraft.core.forecast import Forecast
from tsgraft.data.missing import masked_mse
from tsgraft.launch import run
from tsgraft.training.module import ForecastModule
from tsgraft.training.stage import GradientDescent, OptimizerSettings

ROOT = Path(__file__).parents[2]
SMALL = ["data.rows=400", "data.channels=2", "data.context=32", "data.horizon=8"]
FRAGILE = ["--config-dir", str(Path(__file__).parent / "conf"), "model=fragile"]


def no_report(outcome, path):
    """Drawing is most of a small run's time."""


class Fragile(ForecastModule):
    """A linear map. At step 13 its last rank sends itself `fault`, once for each file that $FUSES holds."""

    def __init__(self, task, fault, lr):
        super().__init__(task)
        run.write_report = no_report  # also in the processes that a launcher starts
        self.fault, self.rate, self.map = fault, lr, torch.nn.Linear(task.context, task.horizon)

    def forward(self, batch):
        return Forecast(self.map(batch.context.nan_to_num().mT).mT)

    def stages(self, data):
        self.findings["threads"] = torch.get_num_threads()
        settings = OptimizerSettings(steps=40, lr=self.rate, check_every=5, patience=99)
        loss, score = (
            (lambda batch: masked_mse(self(batch).mean, batch.target)),
            self.check_mse,
        )
        return [
            GradientDescent("map", self.map, data.train, loss, score, settings, self.schedule, self.findings)
        ]

    def training_step(self, batch, index):
        fuses = list(Path(os.environ["FUSES"]).iterdir())
        if self.fault and fuses and self.global_step == 13 and rank() == world_size() - 1:
            fuses[0].unlink()
            if self.fault == "bug":
                raise ZeroDivisionError("a bug")
            if self.fault == "preemption":
                subprocess.run(["sbatch", "--partition=urgent", "--ntasks=2", "--wrap=true"], check=True)
                signal.pause()
            else:
                os.kill(os.getpid(), getattr(signal, self.fault))
        return super().training_step(batch, index)


@pytest.fixture
def tsgraft(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder, checks its exit status, and returns what it printed."""
    (tmp_path / "fuses").mkdir()
    monkeypatch.setenv("FUSES", str(tmp_path / "fuses"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "write_report", no_report)

    def command(*arguments, status=0, faults=0):
        for number in range(faults):
            (tmp_path / "fuses" / str(number)).touch()
        capfd.readouterr()
        try:
            cli.main([str(argument) for argument in arguments])
            found = 0
        except SystemExit as stop:
            found = stop.code
        printed = "".join(capfd.readouterr())
        assert found == status, printed
        return printed

    return command


def scores(folder):
    metrics = json.loads(Path(folder, "metrics.json").read_text())
    return {name: value for name, value in metrics.items() if not name.startswith("time/")}


def findings(folder):
    return json.loads(Path(folder, "model/model.json").read_text())["findings"]


def assert_same_run(folder, other):
    weights = [load_file(*Path(path, "model").glob("*.safetensors")) for path in (folder, other)]
    torch.testing.assert_close(*weights, rtol=0, atol=0, equal_nan=True)
    assert scores(folder) == scores(other)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}

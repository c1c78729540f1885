"""Run folders of format 1, and what a stored folder may make the command import."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.sweeps.running import ROOT, SMALL, contents
from tsgraft.launch.folder import RunFolder

OWN_MODULE = "from tsgraft.baselines.naive import Naive\n\nclass Mine(Naive):\n    pass\n"


def stored(name, to="run"):
    """A copy of a run of format 1, and the command that made it."""
    shutil.copytree(ROOT / "tests/api/format_1/runs" / name, to)
    return ["train", *RunFolder(Path(to)).job.overrides]


def test_a_finished_run_of_format_1_is_used_and_recognised(tsgraft):
    command = [*stored("finished"), "hydra.run.dir=run"]
    before = contents("run")
    assert "finished already" in tsgraft(*command)
    for change in ("optimizer=sgd", "model.descent.batch_size=8", "data.lead=2", "trainer.max_epochs=3"):
        assert "holds another run" in tsgraft(*command, change, status=2)
    assert "time,channel,mean" in tsgraft("forecast", "run=run")
    tsgraft("evaluate", "run=run")
    assert "lstm" in tsgraft("compare", "run", "output=boards")
    assert contents("run") == before


def test_a_sweep_finds_its_jobs_of_format_1(tsgraft):
    command = stored("finished", "sweep/0")
    printed = tsgraft(*command, "-m", "seed=2,0", "hydra.sweep.dir=sweep")
    assert printed.count("finished already") == 1
    assert [folder.format for folder in RunFolder.all_under(Path("sweep"))] == [1, 2]
    assert Path("sweep/leaderboard.csv").read_text().count("lstm") == 1  # two seeds of one row


def test_an_unfinished_run_of_format_1_starts_again_and_keeps_its_checkpoint(tsgraft):
    command = stored("stopped")
    old = Path("run/checkpoints/last.ckpt").read_bytes()
    assert "starts again" in tsgraft("train", "resume=run")
    assert Path("run/checkpoints/format_1.ckpt").read_bytes() == old
    assert json.loads(Path("run/.hydra/run.json").read_text())["format"] == 2
    assert "finished already" in tsgraft(*command, "hydra.run.dir=run")


def test_a_run_of_a_later_format_is_refused(tsgraft):
    stored("stopped")
    RunFolder(Path("run")).note(format=3)
    assert "Upgrade tsgraft" in tsgraft("train", "resume=run", status=2)


@pytest.fixture
def own_run(tsgraft, monkeypatch, tmp_path):
    """A run of a class of the user's, whose module is importable and not imported."""
    Path("own_models.py").write_text(OWN_MODULE)
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/mine.yaml").write_text("_target_: own_models.Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    tsgraft("train", "-cd", "conf", "model=mine", *SMALL, "hydra.run.dir=run")
    del sys.modules["own_models"]
    yield
    sys.modules.pop("own_models", None)


@pytest.mark.parametrize("permission", ["imports=[own_models]", "--config-dir=conf"])
def test_resume_imports_only_what_the_user_names(tsgraft, own_run, permission):
    Path("run/metrics.json").unlink()
    assert "imports=[own_models]" in tsgraft("train", "resume=run", status=2)
    assert "own_models" not in sys.modules
    tsgraft("train", "resume=run", permission)


@pytest.mark.parametrize("command", ["forecast", "evaluate"])
def test_imports_lets_a_model_of_the_users_load(tsgraft, own_run, command):
    assert "imports=[own_models]" in tsgraft(command, "run=run", status=2)
    assert "Cannot import absent" in tsgraft(command, "run=run", "imports=[absent]", status=2)
    tsgraft(command, "run=run", "imports=[own_models]")


@pytest.mark.parametrize(
    "section",
    [
        {"optimizer": {"_target_": "this.SGD"}},
        {"callbacks": {"mine": {"_target_": "this.Callback"}}},
        {"model": {"units": [{"_target_": "this.Unit"}]}, "imports": ["this"]},
    ],
)
def test_no_part_of_a_saved_config_chooses_an_import(tsgraft, section):
    stored("stopped")
    file = Path("run/.hydra/config.yaml")
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | section))
    assert "imports=[this]" in tsgraft("train", "resume=run", status=2)
    assert "this" not in sys.modules

"""What the commands write, and what they leave alone."""

import io
import os
import sys
from pathlib import Path

import pytest

from tests.series import seasonal
from tests.sweeps.running import FRAGILE, SMALL, contents
from tests.sweeps.witness import witnessed
from tsgraft.commands.cli import main


@pytest.fixture
def run(tsgraft, monkeypatch, tmp_path):
    """The home folder holds the data, newer data, and a run."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("sales.csv", "latest.csv"):
        seasonal(200, channels=1).to_csv(name, index=False)
    tsgraft("train", "model=naive", "data.path=~/sales.csv", "data.horizon=4", "hydra.run.dir=~/run")


def test_no_spelling_of_a_path_overwrites_an_input_or_a_runs_file(tsgraft, run):
    Path("soft.csv").symlink_to("latest.csv")
    Path("hard.csv").hardlink_to("latest.csv")
    Path("door").symlink_to("run")
    Path("table.csv").symlink_to("run/forecast.csv")
    Path("run/model/notes.csv").write_text("mine")
    before = contents(".")
    inputs = ["~/latest.csv", "absent/../latest.csv", "soft.csv", "hard.csv", "sales.csv"]
    for output in [*inputs, "~/run/forecast.csv", "door/forecast.csv", "table.csv", "run/model/notes.csv"]:
        for command in ("forecast", "evaluate"):
            options = ["run=~/run", "data.path=~/latest.csv", f"output={output}"]
            assert "would overwrite" in tsgraft(command, *options, status=2)
    assert "would overwrite" in tsgraft("dashboard", "entity=team", "output=door/model/model.json", status=2)
    assert contents(".") == before


def test_an_output_in_the_run_folder_can_be_written_again(tsgraft, run):
    for _ in range(2):
        tsgraft("forecast", "run=run", "output=~/run/next.csv")
        tsgraft("compare", "~/run")
    assert Path("run/next.csv").read_text() == Path("run/forecast.csv").read_text()


def test_a_leaderboard_does_not_replace_the_data(tsgraft):
    seasonal(200, channels=1).to_csv("leaderboard.csv", index=False)
    command = ["train", "model=naive", "data.path=leaderboard.csv", "data.horizon=4"]
    assert "would overwrite" in tsgraft(*command, "-m", "hydra.sweep.dir=.", status=2)
    tsgraft(*command)
    assert "would overwrite" in tsgraft("compare", "outputs", "output=.", status=2)


def test_a_run_does_not_replace_its_data(tsgraft):
    Path("run").mkdir()
    seasonal(200, channels=1).to_csv("run/forecast.csv", index=False)
    command = ["train", "model=naive", "data.horizon=4", "hydra.run.dir=run"]
    assert "would overwrite" in tsgraft(*command, "data.path=run/forecast.csv", status=2)
    Path("run/forecast.csv").rename("run/sales.csv")
    tsgraft(*command, "data.path=run/sales.csv")
    assert Path("run/sales.csv").exists()


def test_a_printed_table_has_one_line_end_on_windows(run, monkeypatch):
    monkeypatch.setattr(os, "linesep", "\r\n")
    monkeypatch.setattr(sys, "stdout", io.StringIO(newline="\r\n"))
    main(["forecast", "run=run"])
    assert sys.stdout.getvalue().count("\r") == sys.stdout.getvalue().count("\n") == 5


def test_the_cache_is_the_sweeps_or_lasts_as_long_as_the_run(tsgraft, monkeypatch, tmp_path):
    monkeypatch.delenv("TSGRAFT_CACHE")
    command = ["train", *FRAGILE[:2], "model=witness", *SMALL]
    tsgraft(*command, "hydra.run.dir=run")
    tsgraft(*command, "-m", "seed=0,1", "hydra.sweep.dir=sweep")
    alone, *shared = (Path(job["cache"]) for job in witnessed())
    assert alone.is_relative_to(tmp_path / "run")
    assert not alone.exists()
    assert {place.parent for place in shared} == {tmp_path / "sweep/.hydra/cache"}
    assert any(shared[0].iterdir())

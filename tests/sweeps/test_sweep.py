import csv
from pathlib import Path

import optuna
import pytest
import yaml

from tests.series import seasonal
from tests.sweeps.running import FRAGILE, SMALL, assert_same_run, contents, scores
from tsgraft.launch import config
from tsgraft.launch.folder import RunFolder
from tsgraft.launch.groups import choices
from tsgraft.launch.overrides import parse, values_of
from tsgraft.launch.ranks import threads_each

SWEEP = ["train", "-m", *FRAGILE, *SMALL]


def test_a_failed_job_loses_no_other_and_the_same_command_does_what_is_left(tsgraft):
    printed = tsgraft(*SWEEP, "model.fault=bug,null", faults=1, status=1)
    (sweep,) = Path("outputs/sweeps").iterdir()
    assert "1 of 2 jobs failed:\n  0  model.fault=bug  failed: ZeroDivisionError: a bug" in printed
    assert "Traceback" in (sweep / "0/error.txt").read_text()
    finished = contents(sweep / "1")
    assert tsgraft(*SWEEP, "model.fault=bug,null").count("finished already") == 1
    assert contents(sweep / "1") == finished
    assert_same_run(sweep / "0", sweep / "1")


def test_a_grown_grid_and_a_changed_file_get_new_folders(tsgraft):
    command = ["train", "-m", "model=naive", "data.path=sales.csv", "hydra.sweep.dir=sweep"]
    seasonal(channels=1).to_csv("sales.csv", index=False)
    tsgraft(*command, "model.season=24")
    tsgraft(*command, "model.season=1,24")
    seasonal(channels=1, seed=1).to_csv("sales.csv", index=False)
    assert "finished already" not in tsgraft(*command, "model.season=24")
    assert [folder.job.config["model"]["season"] for folder in RunFolder.all_under(Path("sweep"))] == [
        24,
        1,
        24,
    ]
    assert "sales.csv, horizon 24, version 2 of the data" in tsgraft("compare", "sweep")


def test_a_signal_stops_the_whole_sweep(tsgraft):
    printed = tsgraft(*SWEEP, "model.fault=SIGTERM,null", "hydra.sweep.dir=sweep", faults=1, status=143)
    assert "run the same command again" in printed
    assert not Path("sweep/1/checkpoints").exists()


def test_a_recipe_can_be_a_sweep(tsgraft):
    Path("conf/experiment").mkdir(parents=True)
    hydra = {"mode": "MULTIRUN", "sweeper": {"params": {"model": "naive", "seed": "0,1,2"}}}
    hydra["sweep"] = {"dir": "sweep", "subdir": "season${model.season}"}
    Path("conf/experiment/mine.yaml").write_text("# @package _global_\n" + yaml.safe_dump({"hydra": hydra}))
    tsgraft("train", "-cd", "conf", "experiment=mine", "model.season=2", "seed=3,4", *SMALL)
    found = {folder.path.name: folder.job.config["seed"] for folder in RunFolder.all_under(Path("sweep"))}
    assert found == {"season2": 3, "season2_1": 4}


def test_a_stopped_search_is_continued_and_extended(tsgraft):
    command = [*SWEEP, "hydra/sweeper=optuna", "model.lr=tag(log,interval(0.001,0.1))", "model.fault=SIGTERM"]
    command += ["objective=val/mae", "hydra.sweeper.sampler.n_startup_trials=2"]
    tsgraft(*command, "hydra.sweeper.n_trials=2", "hydra.sweep.dir=whole")
    tsgraft(*command, "hydra.sweeper.n_trials=2", "hydra.sweep.dir=broken", faults=1, status=143)
    tsgraft(*command, "hydra.sweeper.n_trials=2", "hydra.sweep.dir=broken")
    tsgraft(*command, "hydra.sweeper.n_trials=3", "hydra.sweep.dir=broken", faults=1, status=143)
    tsgraft(*command, "hydra.sweeper.n_trials=3", "hydra.sweep.dir=broken")
    assert "Best of 3 trials" in tsgraft(*command, "hydra.sweeper.n_trials=3", "hydra.sweep.dir=broken")
    assert len(RunFolder.all_under(Path("broken"))) == 3
    assert len(list(Path("broken/2/logs").iterdir())) == 2  # the open trial was resumed
    for number in range(2):
        assert_same_run(f"broken/{number}", f"whole/{number}")
    errors = [scores(f"broken/{number}")["val/mae"] for number in range(3)]
    assert len(set(errors)) == 3
    (study,) = optuna.get_all_study_summaries("sqlite:///broken/study.db")
    assert (study.n_trials, study.best_trial.value) == (3, min(errors))
    assert yaml.safe_load(Path("broken/optimization_results.yaml").read_text())["best_value"] == min(errors)
    with Path("broken/leaderboard.csv").open() as file:
        assert [float(row["val/mae"]) for row in csv.DictReader(file)] == sorted(errors)


@pytest.mark.parametrize("faults", [1, 3])
def test_a_failed_trial_counts_and_ends_no_other(tsgraft, faults):
    options = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "model.lr=interval(0.001,0.1)"]
    assert f"{faults} of 3 jobs failed" in tsgraft(
        *SWEEP, *options, "model.fault=bug", faults=faults, status=1
    )


def test_a_search_on_a_changed_file_is_a_new_study(tsgraft):
    command = ["train", "search=context", "model=naive", "data.path=sales.csv", "data.context=16,32"]
    for seed in range(2):
        seasonal(channels=1, seed=seed).to_csv("sales.csv", index=False)
        tsgraft(*command, "hydra.sweeper.n_trials=3", "hydra.sweep.dir=sweep")
    assert [study.n_trials for study in optuna.get_all_study_summaries("sqlite:///sweep/study.db")] == [3, 3]
    assert len(RunFolder.all_under(Path("sweep"))) <= 4  # a repeated proposal is not fitted again


def test_a_search_across_horizons_is_refused(tsgraft):
    assert "not comparable" in tsgraft("train", "search=context", "data.horizon=8,16", status=2)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("name", choices("search"))
def test_each_search_space_names_real_options(name):
    composed = config.compose([f"search={name}"])
    assert composed.hydra.sweeper.params
    space = parse([f"{key}={values}" for key, values in composed.hydra.sweeper.params.items()])
    for end in (0, -1):
        config.compose([f"search={name}", *(values_of(override)[end] for override in space)])


def test_processes_share_the_cores_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr("tsgraft.launch.ranks.cores", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads_each(count) for count in (1, 3, 40)] == [16, 5, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert threads_each(3) == 2

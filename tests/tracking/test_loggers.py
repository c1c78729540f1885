import json
import re
import time
from pathlib import Path

import pandas as pd
import pytest
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tsgraft as api
from tests.series import autoregressive, frame_of, seasonal
from tests.sweeps.running import FRAGILE, SMALL, findings, scores
from tests.tracking.offline import runs_in
from tsgraft.tracking import dashboard, wandb_account, wandb_run


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("tsgraft.report.figures", lambda outcome: {})


def test_by_default_curves_and_scores_go_to_csv_alone(tsgraft, monkeypatch):
    monkeypatch.setattr(wandb, "init", None)
    tsgraft("train", *FRAGILE, *SMALL, "hydra.run.dir=run")
    logged = pd.read_csv("run/logs/version_0/metrics.csv")
    assert logged["map/val_mse"].count() == 8
    assert logged["test/mse"].dropna().item() == pytest.approx(scores("run")["test/mse"])


def test_tensorboard_gets_them_too(tsgraft):
    tsgraft("train", *FRAGILE, *SMALL, "logger=tensorboard", "hydra.run.dir=run")
    events = EventAccumulator("run/logs/version_0").Reload()
    assert len(events.Scalars("map/val_mse")) == 8
    assert events.Scalars("test/mse")[0].value == pytest.approx(scores("run")["test/mse"])


def test_each_job_is_one_run_of_the_sweeps_group_and_a_resumed_one_continues(tsgraft, no_figures):
    command = [
        "train",
        "-m",
        *FRAGILE,
        *SMALL,
        "model.fault=null,SIGTERM",
        "logger=wandb",
        "hydra.sweep.dir=sweep",
    ]
    tsgraft(*command, faults=1, status=143)
    time.sleep(1)  # the SDK names an attempt's folder by the second
    assert tsgraft(*command).count("offline-run-") == 2
    (whole,), (stopped, resumed) = runs_in("sweep/0"), runs_in("sweep/1")
    assert whole.run.run_id != stopped.run.run_id == resumed.run.run_id
    assert whole.run.run_group == resumed.run.run_group != ""
    assert resumed.run.display_name == "fragile demo model.fault=SIGTERM"
    assert whole.config["data"]["horizon"] == 8
    assert (whole.status, stopped.status, resumed.status) == ([0], [1], [0])

    def curve(*attempts):
        rows = [row for attempt in attempts for row in attempt.history if "map/loss" in row]
        return [(row["trainer/global_step"], row["map/loss"]) for row in rows]

    assert curve(stopped, resumed) == curve(whole) != []
    assert resumed.last["test/mse"] == scores("sweep/1")["test/mse"]
    assert "model.json" in [entry.path for entry in resumed.models[0].manifest.contents]


def test_the_dashboard_shows_what_runs_log(tsgraft, tiny_backbone):
    driver = autoregressive(801, 0)
    frame_of(driver=driver[1:], square=driver[:-1] ** 2).to_csv("data.csv", index=False)
    common = ["data.path=data.csv", "data.horizon=1", "data.context=32", "logger=wandb", *tiny_backbone]
    tsgraft(
        "train",
        "model=mal",
        "model.lags=2",
        "model.growth.max_blocks=1",
        "trainer=fast",
        *common,
        "hydra.run.dir=mal",
    )
    tsgraft("train", "model=linear_ae", "trainer=debug", *common, "hydra.run.dir=adapter")
    (mal,), (adapter,) = runs_in("mal"), runs_in("adapter")
    totals = findings("mal")["mal"]["totals"]
    assert mal.last["mal/blocks"] == totals["blocks"] > 0
    assert mal.last["mal/wins_by_unit/MLP"] == totals["wins_by_unit"]["MLP"]
    assert len(list(Path("mal").glob("wandb/offline*/files/media/images/figures/*.png"))) == 8

    tsgraft("dashboard", "entity=team", "output=layout.json")
    layout, logged = Path("layout.json").read_text(), {*mal.last, *adapter.last}
    assert len(json.loads(layout)["section"]["panelBankConfig"]["sections"]) == 7
    shown = set(re.findall(r'"(?:summary:)?((?:val|test|time|mal|figures)/[\w/]+)"', layout))
    assert {*dashboard.SCORES, "figures/latents", "mal/mask_zeros"} <= shown <= logged
    for pattern in re.findall(r'"metricRegex": "(.*)"', layout):
        assert any(re.match(pattern, key) for key in logged)
    assert "wandb login" in tsgraft("dashboard", "entity=team", status=2)


def test_without_a_key_the_mode_is_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(wandb_account, "configured_mode", lambda: "online")
    for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert wandb_account.mode() == "offline"
    (tmp_path / "netrc").write_text(f"machine api.wandb.ai login user password {'0' * 40}")
    assert wandb_account.mode() == "online"


def test_an_unreachable_server_leaves_the_run_offline(monkeypatch):
    def init(mode, **options):
        if mode == "online":
            raise wandb.errors.CommError("timed out")
        return mode

    monkeypatch.setattr(wandb_account, "mode", lambda: "online")
    monkeypatch.setattr(wandb, "init", init)
    assert wandb_run._start({}, offline=False) == "offline"


def test_the_python_api_writes_nothing_unless_a_logger_is_chosen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.fit(seasonal(), model="naive", horizon=8)
    assert not list(tmp_path.iterdir())
    model = api.fit(seasonal(), model="naive", horizon=8, logger="wandb")
    (logged,) = runs_in("outputs")
    assert (logged.last["val/mse"], logged.status, len(logged.models)) == (model.metrics["val/mse"], [0], 1)

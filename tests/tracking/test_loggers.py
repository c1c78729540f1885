import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
import wandb
import yaml
from hydra.utils import instantiate
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tsgraft as api
from tests.series import autoregressive, frame_of, seasonal
from tests.sweeps.running import FRAGILE, ROOT, SMALL, contents, findings, scores
from tests.tracking.offline import runs_in
from tsgraft.tracking import wandb_run


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("tsgraft.report.run.figures", lambda outcome: {})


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
    assert whole.config["backbone"] is None  # the model has none
    assert "backbone" not in whole.config["choices"]
    assert resumed.run.resume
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
    assert len(instantiate(json.loads(layout), _convert_="all").sections) == 7
    shown = set(re.findall(r'"((?:val|test|time|mal|figures)/[\w/]+)"', layout))
    assert {"val/mse", "test/ece", "figures/latents", "mal/mask_zeros"} <= shown <= logged
    for pattern in re.findall(r'"metric_regex": "(.*)"', layout):
        assert any(re.match(pattern, key) for key in logged)
    assert "wandb login" in tsgraft("dashboard", "entity=team", status=2)


@pytest.fixture
def refusing_server():
    """Its address, and the requests that it has answered with 401."""
    requests = []

    class Refusal(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.fixture
def with_variables(tsgraft, monkeypatch, tmp_path):
    """Trains with only these W&B variables, and an empty home folder. The SDK reads them when it is set up."""

    def train(*arguments, status=0, **variables):
        wandb.teardown()
        for name in [name for name in os.environ if name.startswith(("WANDB", "XDG", "NETRC"))]:
            monkeypatch.delenv(name)
        for name, value in {"HOME": tmp_path / "home", "WANDB_ERROR_REPORTING": "false", **variables}.items():
            monkeypatch.setenv(name, str(value))
        return tsgraft("train", *arguments, *SMALL, "hydra.run.dir=run", status=status)

    (tmp_path / "home").mkdir()
    yield train
    wandb.teardown()


@pytest.mark.parametrize("key", [{}, {"WANDB_API_KEY": "0" * 40}])
def test_without_a_key_or_with_a_refused_one_the_run_is_offline(
    with_variables, no_figures, refusing_server, key
):
    address, requests = refusing_server
    printed = with_variables(*FRAGILE, "logger=wandb", WANDB_BASE_URL=address, **key)
    assert "W&B logged offline" in printed
    assert ("refused the key" in printed) == any("graphql" in path for path in requests) == bool(key)
    assert "test/mse" in runs_in("run")[0].last


@pytest.mark.parametrize("variable", [{"WANDB_API_KEY": "short"}, {"WANDB_PROJECT": "team/name"}])
def test_a_bad_setting_of_wandbs_is_a_message(with_variables, refusing_server, variable):
    printed = with_variables(
        *FRAGILE, "logger=wandb", status=2, WANDB_BASE_URL=refusing_server[0], **variable
    )
    assert "Correct" in printed


def test_an_agent_drives_the_example_sweep(with_variables, no_figures, tiny_backbone):
    example = yaml.safe_load((ROOT / "examples/wandb_sweep.yaml").read_text())
    assert example["command"] == ["tsgraft", "train", "${args}"]
    chosen = {
        key: space.get("value") or space.get("min") or space["values"][0]
        for key, space in example["parameters"].items()
    }
    arguments = [f"--{key}={value}" for key, value in (chosen | {"data": "demo"}).items()]
    agent = {"WANDB_SWEEP_ID": "sweep1", "WANDB_RUN_ID": "trial1", "WANDB_MODE": "offline"}
    with_variables(*arguments, *tiny_backbone, "trainer=debug", **agent)
    (logged,) = runs_in("run")
    assert (logged.run.run_id, logged.run.sweep_id) == ("trial1", "sweep1")
    assert (logged.config["model"]["latents"], logged.config["model"]["revin"]) == (None, True)
    assert example["metric"]["name"] in logged.last
    assert not contents("home")


def test_tables_leave_nothing_at_home(with_variables, no_figures):
    with_variables("model=mal", "trainer=debug", "logger=wandb", WANDB_MODE="offline")
    assert "mal/block_list" in runs_in("run")[0].last
    assert not contents("home")


def test_an_unreachable_server_leaves_the_run_offline(monkeypatch):
    def init(mode, **options):
        if mode == "online":
            raise wandb.errors.CommError("timed out")
        return mode

    monkeypatch.setattr(wandb_run.wandb_account, "mode", lambda: "online")
    monkeypatch.setattr(wandb, "init", init)
    assert wandb_run._start({}, offline=False) == "offline"


def test_the_python_api_writes_nothing_unless_a_logger_is_chosen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.fit(seasonal(), model="naive", horizon=8)
    assert not list(tmp_path.iterdir())
    model = api.fit(seasonal(), model="naive", horizon=8, logger="wandb")
    (logged,) = runs_in("outputs")
    assert (logged.last["val/mse"], logged.status, len(logged.models)) == (model.metrics["val/mse"], [0], 1)

import hashlib
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from hydra.utils import instantiate
from omegaconf import OmegaConf

from tsgraft.core.errors import TsgraftError
from tsgraft.data import simulators
from tsgraft.data.downloads import PublicFile

needs_files = pytest.mark.skipif("TSGRAFT_DATA" not in os.environ, reason="TSGRAFT_DATA is not set")


def configured(name, **overrides):
    return instantiate(
        OmegaConf.create((files("tsgraft.conf") / f"data/{name}.yaml").read_text()), **overrides
    )


def prepared(name, **overrides):
    data = configured(name, **overrides)
    data.setup()
    return data


@needs_files
@pytest.mark.parametrize(
    ("name", "val", "test", "windows"),
    [("etth1", 8640, 11520, 2785), ("illness", 676, 773, 170), ("weather", 36887, 42157, 10444)],
)
def test_standard_protocol(name, val, test, windows):
    data = prepared(name)
    assert (data.split.val, data.split.test, len(data.test)) == (val, test, windows)
    table, dates = (
        data.panel.table,
        pd.read_csv(data.file.fetch(), usecols=["date"], parse_dates=["date"]).date,
    )
    assert table.times(np.arange(len(dates) + 1)).tolist() == [*dates, dates.iloc[-1] + (dates[1] - dates[0])]


@needs_files
@pytest.mark.parametrize(
    ("name", "first", "windows", "shape", "places", "persistence"),
    [
        ("sh_traffic", 3015, 1273, (48, 68), 68, 1.176),
        ("google_flu", 367, 133, (60, 58), 29, 42.05),
        ("us_climate", 1436, 591, (60, 258), 129, 4.082),
    ],
)
def test_location_protocol(name, first, windows, shape, places, persistence):
    test = prepared(name).test
    assert (test.ticks[0] + 1, len(test), test[:1].context.shape[1:]) == (first, windows, shape)
    count = test.target.shape[-1]
    errors = (test.target - test.recent(1)[..., :count]) * test.scale[..., :count]
    assert errors.square().mean(0).sqrt().mean().item() == pytest.approx(persistence, rel=0.001)
    assert prepared(name, all_locations=True).task.n_targets == places


@pytest.mark.parametrize(("name", "rows"), [("etth2", 17420), ("ettm1", 69680), ("ettm2", 69680)])
def test_the_other_ett_sets_split_by_months(name, rows):
    data, table = configured(name), configured("demo", rows=rows, channels=1).load_table()
    split, month = data.choose_split(table), 720 * rows // 17420
    assert (split.val, split.test, split.end) == (12 * month, 16 * month, 20 * month)


@pytest.mark.parametrize("name", ["exchange", "electricity", "traffic"])
def test_the_other_sets_load_a_file_of_their_layout(name, tmp_path, monkeypatch):
    data = configured(name, horizon=4)
    times = pd.date_range("1990", periods=100, freq=data.freq)
    text = pd.DataFrame({"date": times.strftime("%Y/%m/%d %H:%M"), "0": 1.5, "OT": 2}).to_csv(index=False)
    (tmp_path / "set.csv").write_bytes(text.encode())
    monkeypatch.setenv("TSGRAFT_DATA", str(tmp_path))
    data.file = PublicFile("", "set.csv", hashlib.sha256(text.encode()).hexdigest())
    assert (data.task.schema.targets, data.split.val, data.split.test) == (("0", "OT"), 70, 80)
    assert data.panel.table.times(np.arange(100)).tolist() == list(times)


def test_demo_has_the_structure_it_claims():
    table = configured("demo").load_table()
    assert "Generated" in table.notes[0] and table.values.shape == (3000, 6)
    leader, follower, noise = (table.values[168:] - table.values[:-168]).T[:3]
    assert np.corrcoef(leader[:-24], follower[24:])[0, 1] > 0.9
    assert (
        abs(np.corrcoef(leader, follower)[0, 1]) < 0.25
        and abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.1
    )
    other = configured("demo", rows=50, channels=14, ids=3).load_table()
    assert (other.values.shape, len(other.ids), len(set(other.schema.targets))) == ((150, 14), 3, 14)
    with pytest.raises(TsgraftError, match="other columns"):
        configured("demo").load_table(other.schema)


@pytest.mark.parametrize("links", [2, 3])
def test_pendulums_keep_their_energy(links):
    states = simulators.pendulum(links, 25_000)
    angles, rates = states[:, :links], states[:, links:]
    speeds = np.abs((rates * np.exp(1j * angles)).cumsum(1))
    energy = (speeds**2 / 2 + 9.81 * simulators.bob_positions(states)[:, 1::2]).sum(1)
    assert energy[0] == pytest.approx(9.81 * links * (links + 1) / 4)
    assert np.abs(energy / energy[0] - 1).max() < 1e-6 and speeds.max() > 5


def test_lorenz_obeys_its_equations_and_its_protocol():
    data = prepared("lorenz")
    states = data.panel.table.values
    slopes = (states[:-4] - 8 * states[1:-3] + 8 * states[3:-1] - states[4:]) / 0.12
    x, y, z = states[2:-2].T
    np.testing.assert_allclose(slopes.T, [10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3], atol=0.1)
    assert (data.split.test, len(data.test), data.scored_step) == (15_000, 9981, 20)
    assert prepared("triple_pendulum", rows=300).task.schema.targets == ("x1", "y1", "x2", "y2", "x3", "y3")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A file on a loopback server, and the paths that were requested from it."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if self.path == "/set/a.csv" else 404)
            self.end_headers()
            self.wfile.write(b"rows")

    monkeypatch.setenv("TSGRAFT_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        yield PublicFile(address, "set/a.csv", hashlib.sha256(b"rows").hexdigest()), requests
        server.shutdown()


def test_a_file_is_downloaded_once_and_never_overwritten(served):
    file, requests = served
    path = file.fetch()
    path.parent.chmod(0o555)
    assert file.fetch().read_bytes() == b"rows" and len(requests) == 1
    path.parent.chmod(0o755)
    path.write_text("mine")
    with pytest.raises(TsgraftError, match="not the published file"):
        file.fetch()
    assert path.read_text() == "mine"


@pytest.mark.parametrize("fault", [{"name": "set/b.csv"}, {"sha256": "0" * 64}])
def test_a_failed_download_says_which_file_goes_where(fault, served, tmp_path):
    file = replace(served[0], **fault)
    with pytest.raises(TsgraftError) as refusal:
        file.fetch()
    assert file.base_url + file.name in str(refusal.value) and str(tmp_path / file.name) in str(refusal.value)
    assert not list((tmp_path / "set").iterdir())

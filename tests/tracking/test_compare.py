import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import sem

from tests.sweeps.running import SMALL
from tsgraft.launch.folder import Job, RunFolder
from tsgraft.tracking.leaderboard import mean_and_error


def planted(name, val, test=1.0, seed=0, model="vae", problem="a", **options):
    config = {"seed": seed, "stride": 1, "objective": "val/mse", "data": {"horizon": 8}, "model": options}
    folder = RunFolder(Path("runs", name))
    folder.assign(Job(config, {"model": model, "data": "demo"}, [], None), problem=problem)
    (folder.path / "metrics.json").write_text(json.dumps({"val/mse": val, "val/mae": test, "test/mse": test}))


def board():
    return pd.read_csv("runs/leaderboard.csv")


@given(st.lists(st.floats(0, 100), min_size=2, max_size=8))
def test_the_standard_error_is_scipys(values):
    assert mean_and_error(values)[1] == pytest.approx(sem(values), abs=1e-9)


def test_seeds_are_averaged_and_ranked_by_validation_not_by_test(tsgraft):
    for seed, val in enumerate([1.0, 2.0, 3.0]):
        planted(f"a{seed}", val, test=9.0, seed=seed, beta=0.5, hidden=4)
    planted("copy", 3.0, test=9.0, seed=2, beta=0.5, hidden=4)
    planted("b", 2.5, test=0.1, beta=1.0, hidden=4)
    planted("c", None, model="ridge", per_target=True)
    assert "2 ± 0.58" in tsgraft("compare", "runs")
    assert list(board())[:5] == ["board", "rank", "model", "model.beta", "seeds"]
    assert board()[["model", "seeds"]].to_numpy().tolist() == [["vae", 3], ["vae", 1], ["ridge", 1]]
    assert board()["val/mse_se"][0] == pytest.approx(3**-0.5)
    assert "| 1 | vae | 0.5 | 3 | 2 ± 0.58 | 9 ± 0 |" in Path("runs/leaderboard.md").read_text()
    tsgraft("compare", "runs", "by=val/mae")
    assert board()["model.beta"][0] == 1.0
    assert "not a validation score" in tsgraft("compare", "runs", "by=test/mse", status=2)


def test_users_text_stays_text(tsgraft):
    planted("a", 1.0, label="=1+1")
    planted("b", 2.0, label="<b>|[red]x")
    assert "<b>|[red]x" in tsgraft("compare", "runs")
    assert board()["model.label"][0] == "'=1+1"
    assert r"\<b\>\|\[red\]x" in Path("runs/leaderboard.md").read_text()


def test_other_data_and_horizons_are_ranked_apart(tsgraft):
    tsgraft(
        "train",
        "-m",
        "model=naive",
        *SMALL[:2],
        "data.context=16,32",
        "data.horizon=4,8",
        "hydra.sweep.dir=runs",
    )
    tsgraft("train", "model=naive", *SMALL, "data.seed=1", "hydra.run.dir=runs/other")
    (Path("runs/3") / "metrics.json").unlink()
    assert "Left out runs/3" in tsgraft("compare", "runs")
    assert board().groupby("board")["rank"].max().to_dict() == {
        "demo, horizon 4, data.seed=0": 2,
        "demo, horizon 8, data.context=16, data.seed=0": 1,
        "demo, horizon 8, data.context=32, data.seed=1": 1,
    }


def test_nothing_to_compare_is_an_error(tsgraft):
    assert "no finished run" in tsgraft("compare", ".", status=2)
    assert "not a folder" in tsgraft("compare", "absent", status=2)

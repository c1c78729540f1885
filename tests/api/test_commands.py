import io
import json
from itertools import product

import pandas as pd
import pytest

import tsgraft
from tests.series import seasonal
from tsgraft.commands.cli import main
from tsgraft.launch import config
from tsgraft.launch.groups import choices, groups

FRAME = seasonal(300).rename(columns={"c0": "=SUM(A1)", "c1": "Größe (m²)"})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("données (2024)")
    FRAME.to_csv(folder / "sales.csv", index=False)
    main(
        [
            "train",
            "model=ridge",
            f"data.path={folder / 'sales.csv'}",
            "data.horizon=6",
            f"hydra.run.dir={folder / 'run'}",
        ]
    )
    return folder / "run"


def test_the_run_folder_is_whole(run):
    names = {"metrics.json", "forecast.csv", "report.html", "model", "checkpoints", ".hydra"}
    assert names <= {path.name for path in run.iterdir()}
    scores = (
        "mse",
        "mae",
        "pinball",
        "crps",
        "rmse_raw",
        "mae_raw",
        "mase",
        "coverage_80",
        "ece",
        "energy",
        "windows",
    )
    keys = {"time/fit_cpu_s", "time/test_cpu_s", *map("/".join, product(("val", "test"), scores))}
    assert keys <= {*json.loads((run / "metrics.json").read_text())}


def test_the_command_and_python_agree_and_names_stay_text(run, capsys):
    main(["forecast", f"run={run}"])
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(printed, pd.read_csv(run / "forecast.csv"))
    assert [*printed["channel"][:2]] == ["'=SUM(A1)", "Größe (m²)"]
    assert printed["0.9"].to_numpy() == pytest.approx(
        tsgraft.fit(FRAME, model="ridge", horizon=6).predict()["0.9"]
    )


def test_evaluate_repeats_the_runs_scores(run, tmp_path):
    main(["evaluate", f"run={run}", f"output={tmp_path / 'backtest.parquet'}", "quantiles=[0.1,0.9]"])
    table, metrics = (
        pd.read_parquet(tmp_path / "backtest.parquet"),
        json.loads((run / "metrics.json").read_text()),
    )
    assert table["cutoff"].nunique() == metrics["test/windows"]
    assert table["actual"].between(table["0.1"], table["0.9"]).mean() == pytest.approx(
        metrics["test/coverage_80"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["output={data}"], "would overwrite"),
        (["output=next.pdf"], "must end in"),
        (["quantiles=[0,1]"], "between 0 and 1"),
        (["outptu=x.csv"], "Did you mean output"),
    ],
)
def test_bad_forecast_options_get_one_line(run, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(["forecast", f"run={run}", *(text.format(data=run.parent / "sales.csv") for text in arguments)])
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1


@pytest.mark.parametrize("group", groups())
def test_every_choice_composes(group):
    for choice in choices(group):
        assert "_target_" in config.plain(config.compose([f"{group}={choice}"]))["model"]

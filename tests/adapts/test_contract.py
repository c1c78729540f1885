"""What every model must do, adapters and all others."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import tsgraft
from tests.backbones.tiny import tiny_moment
from tests.series import quantile_columns, seasonal
from tsgraft.backbones.base import Backbone
from tsgraft.launch.groups import choices
from tsgraft.training.model import forecast

EXTRA = {
    "graft": ["model.companions=[]"],
    "linear_ae reduced": ["model.latents=2"],
    "linear_ae held": ["model.hold=encoder"],
    "vae widened": ["model.latents=5", "model.sigma=0.5"],
    "linear_vae after pca": ["model.pca_first=2", "model.revin=false"],
    "flow with dropout": ["model.affine=true", "model.dropout=0.1"],
    "linear_ae on moment": ["model.head_again=true"],
    "graft on moment": ["model.companions=[]"],
}
CASES = sorted({*choices("model"), *EXTRA})
FRAME = seasonal(300)
FRAME.loc[[40, 41, 230, 297], "c1"] = np.nan
FRAME["flat"] = 7.0
RELOAD = """
import sys, pathlib, pandas, tsgraft
folder = pathlib.Path(sys.argv[1])
frame = pandas.read_parquet(folder / "frame.parquet")
for saved in [*folder.glob("*/")]:
    tsgraft.load(saved).predict(frame).to_parquet(saved / "again.parquet")
"""


@pytest.fixture(scope="module")
def fit(tiny_backbone, tmp_path_factory):
    tiny_moment(moment := tmp_path_factory.mktemp("moment"))

    def fit(case, frame=FRAME):
        backbone = ["backbone=moment", f"backbone.name={moment}"] if "moment" in case else tiny_backbone
        overrides = [f"model={case.split()[0]}", *EXTRA.get(case, ()), *backbone, "trainer=debug"]
        return tsgraft.fit(frame, *overrides, horizon=6, context=32)

    return fit


@pytest.fixture(scope="module")
def fitted(fit):
    return {case: fit(case) for case in CASES}


@pytest.fixture(scope="module")
def reloaded(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    FRAME.to_parquet(folder / "frame.parquet")
    for case, model in fitted.items():
        model.save(folder / case)
    subprocess.run([sys.executable, "-c", RELOAD, folder], check=True)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_forecast_is_whole_and_ordered(fitted, case):
    table = fitted[case].predict(FRAME)
    assert len(table) == 6 * 4
    assert table["time"].min() == FRAME["time"].max() + pd.Timedelta(hours=1)
    assert np.isfinite(table["mean"]).all()
    assert (np.diff(quantile_columns(table)) >= 0).all()
    assert table.loc[table["channel"] == "flat", "mean"].to_numpy() == pytest.approx(7, abs=0.5)


@pytest.mark.parametrize("case", CASES)
def test_a_new_process_loads_the_same_forecast(fitted, reloaded, case):
    again = pd.read_parquet(reloaded / case / "again.parquet")
    pd.testing.assert_frame_equal(again, fitted[case].predict(FRAME), rtol=1e-6, check_dtype=False)


@pytest.mark.parametrize("case", CASES)
def test_backbones_are_untouched_and_not_saved(fitted, case):
    model = fitted[case].model
    backbones = [module for module in model.modules() if isinstance(module, Backbone)]
    assert len(backbones) == len(fitted[case].fitted.recipe["backbones"])
    for backbone in backbones:
        fresh = type(backbone)(32, 6, **backbone.pinned())
        torch.testing.assert_close(
            backbone.network().state_dict(), fresh.network().state_dict(), rtol=0, atol=0
        )
        assert backbone.needs_head or not backbone.state_dict()


@pytest.mark.parametrize("case", CASES)
def test_test_rows_change_nothing_that_is_fitted(fit, fitted, case):
    altered = FRAME.copy()
    altered.iloc[240:, 1:] = altered.iloc[240:, 1:] * -3 + 100
    before, after = fitted[case], fit(case, altered)
    torch.testing.assert_close(
        after.model.state_dict(), before.model.state_dict(), rtol=0, atol=0, equal_nan=True
    )
    np.testing.assert_array_equal(after.fitted.scaler.scale, before.fitted.scaler.scale)
    assert after.metrics == before.metrics


@pytest.mark.parametrize("case", CASES)
def test_a_window_does_not_depend_on_its_batch(fitted, case):
    model, windows = fitted[case].model, fitted[case].test_windows()
    together, alone = forecast(model, windows[:9]), forecast(model, windows[4:5])
    torch.testing.assert_close(together[4:5].at((0.1, 0.9)), alone.at((0.1, 0.9)), atol=1e-4, rtol=1e-4)

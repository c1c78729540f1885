import re

import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.series import autoregressive, frame_of, seasonal
from tsgraft.launch import config, run
from tsgraft.report.run import figures

COMMON = {"forecast", "test_forecasts", "error_by_step", "error_by_channel", "reliability"}
NAMES = ["<img src=x onerror=injected=1>", "</svg><b>&amp;{{ 7 }}", "$a^{$ and $b$", "_hidden", "销售额"]
NOTED = "<script>injected=1</script>"


def figures_in(path):
    return set(re.findall(r'<figure id="(\w+)"', path.read_text(encoding="utf-8")))


@pytest.fixture(scope="module")
def graft_run(tiny_backbone, tmp_path_factory):
    """The graft on a file with awkward names, whose first channel leads the second by the horizon."""
    folder = tmp_path_factory.mktemp("run")
    leader = autoregressive(904, 0.5)
    columns = [leader[4:], leader[:-4], *(autoregressive(900, seed=seed) for seed in (1, 2, 3))]
    frame_of(**dict(zip(NAMES, columns, strict=True)), **{NOTED: "word"}).to_csv(
        folder / "data.csv", index=False
    )
    overrides = ["data=file", f"data.path={folder / 'data.csv'}", "data.horizon=4", "data.context=32"]
    overrides += ["model=graft", "model.companions=[]", "trainer=fast", *tiny_backbone]
    return run.train(config.plain(config.compose(overrides)), folder), folder / "report.html"


def test_a_run_writes_one_self_contained_page(graft_run):
    outcome, path = graft_run
    page = path.read_text(encoding="utf-8")
    assert figures_in(path) == set(figures(outcome)) >= COMMON | {"architecture", "masks", "saliency"}
    assert not re.search(r'(src|href)="[^#]|url\((?!#)|@import', page)
    assert str(path.parent.parent) not in page
    ratio = (outcome.metrics["test/mse"] / outcome.metrics["test/persistence/mse"]) ** 0.5
    assert f"{1 - ratio:.0%} below that of repeating the last value" in page
    assert f"contained {outcome.metrics['test/coverage_80']:.0%} of the actual values" in page


@pytest.mark.parametrize("width", [1200, 500])
def test_in_a_browser_it_fits_and_names_stay_text(graft_run, browse, width):
    seen = browse(graft_run[1], width)
    assert seen["headline"].startswith("The model beat the naive forecast")
    assert seen["verdict_bottom"] < 600
    assert seen["figures"].keys() == figures_in(graft_run[1]) and min(seen["figures"].values()) > 50
    assert set(NAMES) == set(seen["channels"]) <= set(seen["drawn_text"])
    assert NAMES[0] in seen["helpers"] and any(NOTED in note for note in seen["notes"])
    assert (seen["foreign"], seen["injected"], seen["overflow"], seen["clipped"]) == (0, False, 0, [])


def test_hundreds_of_channels_stay_readable(tmp_path, browse):
    model = tsgraft.fit(model="naive", channels=400, rows=150, horizon=4, context=16)
    path = model.report(tmp_path / "report.html")
    seen = browse(path)
    assert path.stat().st_size < 500_000 and len(seen["channels"]) == 300
    assert max(seen["figures"].values()) < 800 and seen["clipped"] == []


def test_a_thousand_ids_stay_small(tmp_path):
    model = tsgraft.fit(model="naive", ids=1000, channels=1, rows=60, horizon=4, context=16)
    page = model.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(page) < 300_000
    assert "in 1,000 series" in page and "only 3 separate stretches" in page


def awkward():
    frame = seasonal(120).drop(columns="time").assign(flat=7.0)
    frame["c0"] += 1e9
    frame["c1"] *= 1e-9
    frame.loc[[5, 100, 102, 118], "c1"] = np.nan
    frame.loc[90:, "c2"] = np.nan
    return frame


@pytest.mark.parametrize(
    ("frame", "options", "drawn", "words"),
    [
        (awkward(), {"horizon": 1}, COMMON, "no values for 1 of 4 channels"),
        (seasonal(120, 2), {"calibration.enabled": False}, COMMON - {"reliability"}, "has no intervals"),
        (
            seasonal(120, 2),
            {"known_covariates": ["c1"]},
            COMMON - {"forecast", "error_by_channel"},
            "no forecast",
        ),
        (pd.DataFrame({"y": np.full(60, 3.0)}), {}, COMMON - {"error_by_channel"}, "did no better"),
        (
            seasonal(120, 1),
            {"model": "vae"},
            COMMON - {"error_by_channel"} | {"latents"},
            "before calibration",
        ),
    ],
    ids=["awkward channels", "calibration off", "no forecast", "constant", "one sampled latent"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning:tsgraft.report")
def test_corners(tmp_path, tiny_backbone, frame, options, drawn, words):
    options = {"model": "naive", "horizon": 4, "context": 16, "trainer": "debug"} | options
    path = tsgraft.fit(frame, *tiny_backbone, **options).report(tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert figures_in(path) == drawn
    assert words in page and not re.search(r"\b(nan|inf|None)\b", page)


def test_a_saved_model_reports_on_later_rows_and_spares_other_files(tmp_path):
    frame = seasonal(400)
    tsgraft.fit(frame[:200], model="naive", horizon=4, context=16).save(tmp_path / "model")
    model = tsgraft.load(tmp_path / "model")
    page = model.report(tmp_path / "later.html", frame[250:]).read_text(encoding="utf-8")
    assert f"{frame['time'].iloc[-1]:%Y-%m-%d %H:%M}" in page and "Training part" not in page
    with pytest.raises(tsgraft.TsgraftError, match=r"\.html"):
        model.report(tmp_path / "sales.csv", frame)

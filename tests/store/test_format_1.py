"""Models as the first release stored them, with the forecasts that they gave. Never regenerate these."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import tsgraft
from tests.backbones.tiny import tiny_moment

STORED = Path(__file__).parents[1] / "api/format_1"
MODELS = [path.parent.relative_to(STORED).as_posix() for path in sorted(STORED.rglob("forecast.csv"))]


@pytest.mark.hub
@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("runs")])
def test_each_kind_forecasts_as_it_did_and_again_once_saved_anew(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny_moment(tmp_path / "moment", context=16).parent)
    data = STORED / ("shops.csv" if name.startswith("kinds") else "data.csv")
    folder = shutil.copytree(STORED / name, tmp_path / "model")
    expected = pd.read_csv(folder / "forecast.csv").select_dtypes("number")
    model = tsgraft.load(folder)
    table = model.predict(data)
    assert table["mean"].to_numpy() == pytest.approx(expected["mean"], rel=2e-3)
    slack = 0.15 if "id" in table else 2e-3  # each series now gets a width of its own
    assert table[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), rel=slack)
    model.save(folder)
    assert len([*folder.glob("*.safetensors")]) == 1
    pd.testing.assert_frame_equal(tsgraft.load(folder).predict(data), table)


def test_what_the_fit_found_is_kept():
    findings = tsgraft.load(STORED / "kinds/lstm").model.findings
    assert findings["stages"]["settling"]["steps"] > 0
    assert "centre" in findings["chosen"]["reading"]


@pytest.mark.parametrize(
    "target", ["tsgraft.mal.module.MAL", "tsgraft.mal.units.CNN", "tsgraft.data.file.FileDataModule"]
)
def test_the_file_chooses_no_import(target, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    description = shutil.copytree(STORED / "mal", tmp_path / "model") / "model.json"
    text = description.read_text().replace(target, "planted.Thing").replace('"path": null', '"path": "x.csv"')
    description.write_text(text)
    with pytest.raises(tsgraft.TsgraftError, match=r"planted\.Thing"):
        tsgraft.load(tmp_path / "model").predict()
    assert "planted" not in sys.modules

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import tsgraft
from tests.series import autoregressive, frame_of, seasonal
from tsgraft import TsgraftError
from tsgraft.core.building import target_class
from tsgraft.core.kinds import KINDS

FRAME = seasonal(300)
OWN_UNIT = """
from tsgraft.mal.units import MLP

class Mine(MLP):
    pass
"""


@pytest.fixture(scope="module")
def models():
    return [tsgraft.fit(FRAME, model=name, horizon=6) for name in ("ridge", "naive")]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("fails_at", [1, 2])
def test_a_save_that_fails_leaves_the_earlier_model_whole(models, tmp_path, monkeypatch, fails_at):
    models[0].save(tmp_path)
    calls, replace = [], Path.replace

    def failing(source, target):
        calls.append(target)
        if len(calls) == fails_at:
            raise OSError("the disk is full")
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(TsgraftError, match="disk is full"):
        patch.setattr(Path, "replace", failing)
        models[1].save(tmp_path)
    pd.testing.assert_frame_equal(tsgraft.load(tmp_path).predict(FRAME), models[0].predict(FRAME))


def test_a_save_replaces_a_model_and_no_other_file(models, tmp_path):
    (tmp_path / "weights.safetensors").write_text("mine")
    for model in models:
        model.save(tmp_path)
    assert len(names(tmp_path)) == 3
    assert (tmp_path / "weights.safetensors").read_text() == "mine"
    pd.testing.assert_frame_equal(tsgraft.load(tmp_path).predict(FRAME), models[1].predict(FRAME))
    (tmp_path / "model.json").write_text('{"mine": 1}')
    with pytest.raises(TsgraftError, match="not a tsgraft model's"):
        models[0].save(tmp_path)


@pytest.mark.parametrize(
    "damage", ["a bit of the weights", "a digit of the description", "another model's weights"]
)
def test_damage_is_refused_by_checksum(models, tmp_path, damage):
    models[0].save(tmp_path / "model")
    description, tensors = sorted((tmp_path / "model").iterdir())
    if "digit" in damage:
        description.write_text(description.read_text().replace('"val": 210', '"val": 211'))
    elif "bit" in damage:
        content = bytearray(tensors.read_bytes())
        content[-20] ^= 1
        tensors.write_bytes(content)
    else:
        tsgraft.fit(seasonal(300, seed=1), model="ridge", horizon=6).save(tmp_path / "other")
        next((tmp_path / "other").glob("*.safetensors")).replace(tensors)
    with pytest.raises(TsgraftError, match="checksum"):
        tsgraft.load(tmp_path / "model")


def test_a_later_format_asks_for_an_upgrade(models, tmp_path):
    models[0].save(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(TsgraftError, match="Upgrade tsgraft"):
        tsgraft.load(tmp_path)


def test_every_kind_names_a_class():
    for path in KINDS.values():
        assert target_class({"_target_": path}, object).__name__ == path.rpartition(".")[2]


def test_a_saved_model_names_kinds_and_a_users_class_loads_only_once_imported(tmp_path, monkeypatch):
    (tmp_path / "own_unit.py").write_text(OWN_UNIT)
    monkeypatch.syspath_prepend(tmp_path)
    units = "model.units=[{_target_: tsgraft.mal.units.RNN}, {_target_: own_unit.Mine}]"
    tsgraft.fit(FRAME, "model=mal", units, "trainer=debug", horizon=2, context=8).save(tmp_path / "model")
    assert "tsgraft." not in (tmp_path / "model/model.json").read_text()
    assert len(tsgraft.load(tmp_path / "model").predict(FRAME)) == 6
    monkeypatch.delitem(sys.modules, "own_unit")
    with pytest.raises(TsgraftError, match="import it first"):
        tsgraft.load(tmp_path / "model")
    assert "own_unit" not in sys.modules


@pytest.mark.parametrize("name", ["mal", "graft"])
def test_threads_share_a_model_without_changing_it(name, tiny_backbone):
    driver = autoregressive(602, 0.3)
    frame = frame_of(driver=driver[2:], square=driver[:-2] ** 2, follower=driver[:-2])
    options = {"mal": ["model.lags=2"], "graft": ["model.companions=[]", "model.adapt=[]", *tiny_backbone]}[
        name
    ]
    model = tsgraft.fit(frame, f"model={name}", *options, "trainer=fast", horizon=2, context=32)
    assert model.model.findings["mal"]["totals"]["blocks"]
    frames = [frame, frame[:550], frame[:590]] * 8
    backtest, alone = model.backtest(), [model.predict(part) for part in frames[:3]]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = [*pool.map(model.predict, frames)]
    finally:
        sys.setswitchinterval(interval)
    for made, expected in zip(together, alone * 8, strict=True):
        pd.testing.assert_frame_equal(made, expected, check_exact=True)
    pd.testing.assert_frame_equal(model.backtest(), backtest, check_exact=True)


def test_by_default_nothing_is_written_to_the_users_folders(tiny_backbone, tmp_path):
    overrides = ["model=pca", "data.rows=400", "data.context=32", *tiny_backbone]
    script = f"import tsgraft; tsgraft.fit(overrides={overrides}).predict()"
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("TSGRAFT", "XDG"))}
    subprocess.run(
        [sys.executable, "-c", script], env=kept | {"HOME": str(tmp_path)}, cwd=tmp_path, check=True
    )
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and "matplotlib" not in path.parts]


@pytest.mark.parametrize(
    "forecast",
    [
        "import tsgraft; tsgraft.load('model').predict('data.csv')",
        "from tsgraft.commands.cli import main; main(['forecast', 'run=model', 'data.path=data.csv'])",
    ],
)
def test_a_saved_graft_forecasts_without_the_training_libraries(tiny_backbone, tmp_path, forecast):
    tsgraft.fit(FRAME, "experiment=fast", "trainer=debug", *tiny_backbone, horizon=6).save(tmp_path / "model")
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    heavy = {"pytorch_lightning", "torchmetrics", "transformers", "matplotlib", "scipy"}
    script = f"{forecast}; import sys; assert not (found := {heavy} & {{*sys.modules}}), found"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

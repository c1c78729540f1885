import shutil

import pandas as pd
import pytest

import tsgraft
from tests.backbones.tiny import tiny_ttm
from tests.series import seasonal
from tsgraft.backbones import checkpoint


@pytest.fixture
def fitted(tmp_path):
    (tmp_path / "weights").mkdir()
    tiny_ttm(tmp_path / "weights")
    model = tsgraft.fit(seasonal(), "model=identity", f"backbone.name={tmp_path / 'weights'}", horizon=8)
    return model, model.predict()


def test_a_bundle_loads_after_a_move_and_after_another_save(fitted, tmp_path):
    fitted[0].save(tmp_path / "bundle", offline=True)
    shutil.rmtree(tmp_path / "weights")
    moved = (tmp_path / "bundle").rename(tmp_path / "moved")
    tsgraft.load(moved).save(moved)
    pd.testing.assert_frame_equal(
        tsgraft.load(moved.rename(tmp_path / "again")).predict(seasonal()), fitted[1]
    )


@pytest.mark.hub
def test_a_bundle_of_hub_weights_never_asks_the_hub(tmp_path, monkeypatch):
    model = tsgraft.fit(seasonal(), model="identity", horizon=8)
    model.save(tmp_path, offline=True)
    for name in "_cached", "_download":
        monkeypatch.setattr(checkpoint, name, lambda *_: pytest.fail("the hub was asked"))
    pd.testing.assert_frame_equal(tsgraft.load(tmp_path).predict(seasonal()), model.predict())


def test_a_copy_of_the_same_weights_stands_in_and_other_weights_do_not(fitted, tmp_path):
    fitted[0].save(tmp_path / "model")
    copy = (tmp_path / "weights").rename(tmp_path / "copy")
    pd.testing.assert_frame_equal(
        tsgraft.load(tmp_path / "model", backbone=copy).predict(seasonal()), fitted[1]
    )
    (copy / "config.json").write_text((copy / "config.json").read_text() + " ")
    with pytest.raises(tsgraft.TsgraftError, match="not known to be this model's"):
        tsgraft.load(tmp_path / "model", backbone=copy)


@pytest.mark.hub
def test_saving_does_not_read_hub_weights_and_still_knows_their_copy(tmp_path, monkeypatch):
    model = tsgraft.fit(seasonal(), model="identity", horizon=8)
    (backbone,) = model.fitted.recipe["backbones"]
    copy = shutil.copytree(
        checkpoint.Checkpoint.find(backbone["name"], backbone["revision"]).folder, tmp_path / "copy"
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            checkpoint.Checkpoint, "digest", property(lambda _: pytest.fail("the weights were read"))
        )
        model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        tsgraft.load(tmp_path / "model", backbone=copy).predict(seasonal()), model.predict()
    )
    with (copy / "model.safetensors").open("ab") as weights:
        weights.write(b" ")
    with pytest.raises(tsgraft.TsgraftError, match="not known to be this model's"):
        tsgraft.load(tmp_path / "model", backbone=copy)

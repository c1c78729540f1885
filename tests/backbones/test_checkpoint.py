"""Finding weights, with a stand-in for the hub."""

import huggingface_hub
import pytest
from torch.testing import assert_close

from tests.backbones.tiny import tiny_ttm, waves
from tsgraft.backbones.chronos_bolt import ChronosBolt
from tsgraft.backbones.ttm import TTM, fitting_revision
from tsgraft.core.errors import TsgraftError

COMMITS = {"main": "a" * 40, "512-192-r2": "b" * 40}


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """A hub that is down, and a hub cache that holds two revisions of TTM."""
    made = []

    def refuse(*args, **kwargs):
        made.append(args)
        raise ConnectionError

    for function in "hf_hub_download", "get_hf_file_metadata":
        monkeypatch.setattr(huggingface_hub, function, refuse)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / f"models--{TTM.default_name.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True)
    for revision, commit in COMMITS.items():
        tiny_ttm(repository / "snapshots" / commit)
        (repository / "refs" / revision).write_text(commit)
    return made


@pytest.mark.parametrize(
    ("context", "horizon", "revision"),
    [
        (36, 24, "main"),
        (1023, 96, "main"),
        (512, 97, "512-192-r2"),
        (1024, 8, "1024-96-r2"),
        (9999, 999, "1536-720-r2"),
    ],
)
def test_the_revision_fits(context, horizon, revision):
    assert fitting_revision(context, horizon) == revision


def test_cached_and_pinned_models_need_no_network(requests):
    assert TTM(512, 96).pinned() == {"name": TTM.default_name, "revision": COMMITS["main"]}
    assert TTM(512, 192, revision="fitting").pinned()["revision"] == COMMITS["512-192-r2"]
    assert TTM(512, 192, **TTM(512, 96).pinned())(waves(1, 9)).mean.shape == (1, 192, 3)
    assert not requests


def test_the_weights_follow_from_the_options_and_never_from_what_the_hub_offers(requests):
    assert TTM(512, 192).pinned()["revision"] == TTM(512, 336).pinned()["revision"] == COMMITS["main"]
    assert not requests
    with pytest.raises(TsgraftError, match=r"512-336-r2.*backbone\.name"):
        TTM(512, 336, revision="fitting").pinned()


def test_local_weights_that_have_changed_are_refused(tmp_path):
    pinned = TTM(64, 8, tiny_ttm(tmp_path)).pinned()
    with (tmp_path / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(TsgraftError, match="not those of revision"):
        TTM(64, 8, **pinned)(waves(1, 64))


def test_a_local_folder_is_pinned_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tiny_ttm(tmp_path / "model").parent)
    backbone = TTM(64, 8, "model")
    pinned = backbone.pinned()
    monkeypatch.chdir("model")
    assert_close(TTM(64, 8, **pinned)(waves(1, 64)).mean, backbone(waves(1, 64)).mean)


def test_wrong_folders_are_explained(folder_of, tmp_path):
    wrong = {"lacks config": TTM(8, 8, tmp_path), "model_type": TTM(8, 8, folder_of("chronos_bolt"))}
    wrong["whole chronos_bolt model"] = ChronosBolt(8, 8, folder_of("ttm"))
    for message, backbone in wrong.items():
        with pytest.raises(TsgraftError, match=message):
            backbone(waves(1, 8))

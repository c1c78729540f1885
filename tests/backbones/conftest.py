import functools

import pytest
import torch

from tests.backbones import tiny
from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.backbones.chronos_bolt import ChronosBolt
from tsgraft.backbones.moment import Moment
from tsgraft.backbones.timesfm import TimesFM
from tsgraft.backbones.ttm import TTM

KINDS = {
    "ttm": (TTM, tiny.tiny_ttm),
    "chronos_bolt": (ChronosBolt, tiny.tiny_bolt),
    "chronos2": (Chronos2, tiny.tiny_chronos2),
    "chronos2_joint": (functools.partial(Chronos2, joint=True), tiny.tiny_chronos2),
    "moment": (Moment, tiny.tiny_moment),
    "timesfm": (TimesFM, tiny.tiny_timesfm),
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TSGRAFT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    return functools.cache(lambda kind: KINDS[kind][1](tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def make(folder_of):
    """A tiny backbone that is ready to forecast. The default horizon needs a roll-out."""

    def make(kind, context=64, horizon=20, fit=True, **options):
        options = {"name": folder_of(kind), "precision": "fp32", **options}
        backbone = KINDS[kind][0](context, horizon, **options)
        if fit and backbone.needs_head:
            windows = tiny.waves(200, context + horizon, seed=1).split([context, horizon], 1)
            train, val = zip(*(torch.chunk(part, 2) for part in windows), strict=True)
            backbone.fit_head([train], [val])
        return backbone

    return make

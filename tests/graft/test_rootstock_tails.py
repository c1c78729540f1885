import numpy as np
import pytest
import torch

from tests.backbones.tiny import tiny_chronos2
from tests.series import frame_of
from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.data.file import FileDataModule
from tsgraft.graft.rootstock import Rootstock


def test_the_squared_tail_of_a_mostly_zero_series_ends_at_twice_its_highest(tmp_path, monkeypatch):
    rain = np.where(np.arange(200) % 10 == 0, 9.0, 0)
    data = FileDataModule(frame=frame_of(rain=rain, level=1 + rain), horizon=4, context=32)
    data.setup()
    tiny_chronos2(tmp_path)
    backbone, window = Chronos2(32, 4, str(tmp_path)), data.val[:1]
    monkeypatch.setattr(backbone, "grouped", lambda *_: torch.full((2, 4, len(backbone.levels)), 10.0))
    made = Rootstock(data.task, backbone, ["sqrt"])(window)
    raw = (made.mean * window.scale + window.loc)[0, 0]
    assert raw.tolist() == pytest.approx([18, 100 * window.scale[0, 0, 1].item()], rel=1e-4)

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

import tsgraft
from tests.mal.planted import Arrays, fit
from tsgraft.mal import module
from tsgraft.mal.module import MAL
from tsgraft.mal.wide import WideBlocks
from tsgraft.training.model import mse


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def zero(batch):
    return torch.zeros_like(batch.target)


def judged(data):
    torch.manual_seed(0)
    blocks = WideBlocks(data.task, 128)
    verdicts = blocks.fit(data.train, data.windows_before(data.split.test), zero)
    return blocks, [verdict["name"] for verdict in verdicts if verdict["kept"]]


def bent_walks(rows=150, targets=40):
    """Each series follows the size of its own last value, and is too short to show that alone."""
    values = noise(rows, targets)
    for row in range(1, rows):
        values[row] += 0.8 * np.abs(values[row - 1])
    return values


def test_the_block_across_channels_is_scikit_learns_ridge():
    values = noise(900, 30)
    values[1:, 0] += 0.15 * values[:-1, 1:].sum(1)
    data = Arrays(values, targets=1, horizon=1, context=4)
    blocks, kept = judged(data)
    assert kept == ["across channels"]
    (block,) = blocks.kept
    inputs, later = ((part.context[:, -1] - block.centre).numpy() for part in (data.train, data.test))
    ridge = Ridge(float(block.penalty) * np.square(inputs).sum(), fit_intercept=False)
    expected = ridge.fit(inputs, data.train.target.flatten().numpy()).predict(later)
    np.testing.assert_allclose(blocks(data.test, zero(data.test)).flatten(), expected, atol=1e-4)


@pytest.mark.parametrize("horizon", [1, 12])
def test_noise_keeps_no_block(horizon):
    assert judged(Arrays(noise(600, 5), horizon=horizon, context=10))[1] == []


def test_folds_share_no_target_rows_and_short_data_has_none():
    data = Arrays(noise(900, 1), series=3, horizon=7, context=10)
    folds = WideBlocks(data.task, 4)._folds(data.train)
    assert len(folds) == 5
    for earlier, later in pairwise(folds):
        assert earlier.ticks.max() + 7 < later.ticks.min() + 1
    assert judged(Arrays(noise(50, 2), horizon=2, context=4))[1] == []


def test_short_series_share_a_curve_that_the_start_cannot_draw():
    data = Arrays(bent_walks(), horizon=1, context=10)
    torch.manual_seed(0)
    alone, shared = (
        fit(MAL(data.task, wide=128, growth={"max_blocks": n}, effort=0.01), data) for n in (0, 1)
    )
    assert not alone.model.wide.kept
    assert mse(shared, data.test) < 0.97 * mse(alone, data.test)


def test_a_saved_model_keeps_its_wide_blocks_and_the_start_is_scored_beside_it(tmp_path):
    frame = pd.DataFrame(bent_walks(targets=20)).add_prefix("c")
    frame.iloc[::17, 3] = np.nan
    fitted, start = (
        tsgraft.fit(
            frame, "model=mal", "trainer=debug", f"model.growth.max_blocks={n}", horizon=1, context=10
        )
        for n in (1, 0)
    )
    assert fitted.model.findings["mal"]["wide"][0]["kept"]
    scores = fitted.score()
    assert scores["test/mse"] < scores["test/start/mse"] == pytest.approx(start.score()["test/mse"])
    fitted.save(tmp_path)
    assert tsgraft.load(tmp_path).predict(frame).equals(fitted.predict(frame))


def test_a_fit_says_what_its_budgets_left_out(monkeypatch):
    data, options = Arrays(noise(600, 6), horizon=1, context=8), {"growth": {"max_blocks": 1}, "effort": 0.01}
    assert fit(MAL(data.task, **options), data).findings["notes"] == []
    monkeypatch.setattr(module, "_HELD_VALUES", 1)
    windows, features = fit(MAL(data.task, max_features=5, **options), data).findings["notes"]
    assert f"256 of the {len(data.train)} training windows" in windows
    assert "5 of 12 features" in features

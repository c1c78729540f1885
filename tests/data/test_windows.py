import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tsgraft.core.errors import TsgraftError
from tsgraft.data.file import FileDataModule
from tsgraft.data.missing import carry_forward, masked_mse
from tsgraft.data.windows import Windows


def prepared(frame, **options):
    data = FileDataModule(frame=frame, **options)
    data.setup()
    return data


def panel_frame(spans):
    random = np.random.default_rng(0)
    parts = [
        pd.DataFrame({"id": name, "step": np.arange(start, start + length)})
        for name, (start, length) in zip("abcde", spans, strict=False)
    ]
    frame = pd.concat(parts, ignore_index=True)
    return frame.assign(x=random.normal(5, 2, len(frame)), y=random.normal(size=len(frame)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    spans=st.lists(st.tuples(st.integers(0, 110), st.integers(1, 60)), max_size=3),
    horizon=st.integers(1, 6),
    context=st.integers(2, 40),
)
def test_windows_equal_plain_slices_of_their_own_series_and_part(spans, horizon, context):
    frame = panel_frame([(0, 170), *spans])
    data = prepared(frame, id_column="id", known_covariates="y", horizon=horizon, context=context)
    split, table = data.split, data.panel.table
    padded = np.full((len(table.ids), context + 170, 2), np.nan)
    padded[frame.id.map(table.ids.index), context + frame.step] = frame[["x", "y"]]
    parts = (data.train, 0, split.val), (data.val, split.val, split.test), (data.test, split.test, 170)
    for windows, first, end in parts:
        assert windows.ticks.min() + 1 >= first and windows.ticks.max() + horizon < end
        whole = torch.cat([windows.context, torch.cat([windows.target, windows.known], -1)], 1)
        slices = [
            padded[series, tick + 1 : tick + 1 + context + horizon]
            for series, tick in zip(windows.series, windows.ticks, strict=True)
        ]
        np.testing.assert_allclose(whole * windows.scale + windows.loc, slices, atol=1e-4)
        assert not windows.target.isnan().any()
    assert (data.test.series == 0).sum() == 170 - split.test - horizon + 1


def test_scalers_and_training_windows_see_training_rows_only():
    frame = panel_frame([(0, 200), (0, 200), (120, 80)])
    data = prepared(frame, id_column="id", horizon=2)
    later = frame.step >= data.split.val
    changed = prepared(frame.assign(x=frame.x + 100 * later), id_column="id", horizon=2)
    training = frame[~later].groupby("id")[["x", "y"]]
    np.testing.assert_allclose(changed.panel.scaler.loc[:2], training.mean()[:2])
    np.testing.assert_allclose(changed.panel.scaler.scale[:2], training.std(ddof=0)[:2])
    for part in "context", "target":
        np.testing.assert_array_equal(getattr(data.train, part), getattr(changed.train, part))


def test_a_channel_that_starts_late_in_one_series_borrows_a_scale():
    frame = panel_frame([(0, 100), (0, 100)])
    frame["y"] = (1e6 + frame.y).mask((frame.id == "b") & (frame.step < 75))
    assert prepared(frame, id_column="id", horizon=2).test.target.abs().max() < 6


def test_windows_hold_no_values_of_their_own():
    data = prepared(panel_frame([(0, 100)]), horizon=3, context=8)
    assert data.panel.padded.shape == (8 + 100 + 3, 2)
    data.panel.values[data.test.cutoffs[0]] = 42
    assert data.test[:1].context[0, -1, 0] == 42


@pytest.mark.parametrize("size", [1, 7, None])
def test_batches_hold_every_test_window_once(size):
    data = prepared(panel_frame([(0, 100)]), horizon=3, batch_size=size)
    batches = list(data.test_dataloader())
    assert len(batches) == len(data.test_dataloader())
    assert np.concatenate([batch.cutoffs for batch in batches]).tolist() == list(range(79, 97))


def test_extreme_and_constant_channels_are_standardised():
    wave = np.sin(np.arange(100))
    data = prepared(pd.DataFrame({"big": 1e9 + wave / 100, "small": wave * 1e-9, "flat": 0.1}), horizon=3)
    expected = (wave - wave[:70].mean()) / wave[:70].std()
    np.testing.assert_allclose(data.panel.values, np.stack([expected, expected, 0 * wave], 1), atol=1e-4)


def test_a_hundred_months_need_no_option():
    frame = pd.DataFrame({"x": np.arange(100.0)}, pd.date_range("2015", periods=100, freq="MS"))
    data = prepared(frame, horizon=12)
    assert min(len(data.train), len(data.val), len(data.test)) >= 5 and data.task.context >= 24
    np.testing.assert_allclose(
        data.test.calendar[0, :, 0], np.sin(2 * np.pi * np.arange(80, 92) / 12), atol=1e-6
    )
    assert "data.horizon=30 or less" in prepared(frame, horizon=48).shortage
    assert len(prepared(frame, horizon=30).test)


def test_the_known_future_follows_the_last_row():
    frame = panel_frame([(0, 103)]).assign(x=lambda f: f.x.mask(f.step >= 100))
    data = prepared(frame, known_covariates="y", horizon=3)
    last = Windows.at(data.panel, np.array([99]))
    np.testing.assert_allclose((last.known * last.scale + last.loc)[0, :, 1], frame.y[100:], atol=1e-6)


@pytest.mark.parametrize(
    "option", [{"horizon": 0}, {"context": "long"}, {"val_share": 0.9}, {"test_share": "x"}]
)
def test_bad_options_are_named(option):
    with pytest.raises(TsgraftError, match=f"data.{next(iter(option))}"):
        prepared(panel_frame([(0, 200)]), **option)


def test_missing_cells():
    nan = torch.nan
    context = torch.tensor([[[nan, nan], [1, nan], [nan, nan], [3, nan]]])
    assert carry_forward(context)[0].T.tolist() == [[1, 1, 1, 3], [0, 0, 0, 0]]
    forecast = torch.zeros(3, requires_grad=True)
    loss = masked_mse(forecast, torch.tensor([1, nan, 3]))
    loss.backward()
    assert (loss.item(), forecast.grad.tolist()) == (5, [-1, 0, -3])

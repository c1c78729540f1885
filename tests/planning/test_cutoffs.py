import pandas as pd
import pytest

import tsgraft
from tests.backbones.tiny import tiny_chronos2
from tests.series import seasonal
from tsgraft.backbones.base import Backbone
from tsgraft.backbones.chronos2 import Chronos2
from tsgraft.data.reading import read_table


def test_a_backtest_at_cutoffs_is_that_part_of_the_whole(model):
    whole, cutoffs = model.backtest(), pd.to_datetime(["2023-12-20", "2024-01-15"])
    expected = whole[whole["cutoff"].isin(cutoffs)].reset_index(drop=True)
    table = model.backtest(cutoffs=["2024-01-15 18:00", "2023-12-20"])
    pd.testing.assert_frame_equal(table, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("cutoff", "message"), [("2023-03-01", "cross_validate"), ("soon", "must be times from")]
)
def test_a_cutoff_that_the_fit_has_seen_or_that_is_no_time_is_refused(model, cutoff, message):
    with pytest.raises(tsgraft.TsgraftError, match=message):
        model.backtest(cutoffs=[cutoff])


def test_cutoffs_may_lie_on_both_sides_of_a_change_of_the_clocks():
    days = pd.date_range("2024-03-01", periods=90, tz="Europe/Berlin")
    table = read_table(pd.DataFrame({"date": days, "y": range(90)}))
    assert table.ticks_at([days[3], days[60], "2024-03-11"]).tolist() == [3, 10, 60]


@pytest.mark.parametrize("kind", ["ridge", "graft"])
def test_later_rows_change_nothing_before_them(sales, kind, tiny_backbone):
    overrides = ["experiment=fast", "trainer=debug", *tiny_backbone] if kind == "graft" else ["model=ridge"]
    cutoff = pd.Timestamp("2023-11-30")
    changed = sales.assign(units=sales["units"].where(sales["date"] <= cutoff, 7 - 5 * sales["units"]))
    options = {"horizon": 14, "context": 56, "id_column": "sku", "cutoffs": ["2023-10-31", cutoff]}
    before, after = (tsgraft.cross_validate(frame, *overrides, **options) for frame in (sales, changed))
    assert before["cutoff"].nunique() == 2
    pd.testing.assert_frame_equal(before.drop(columns="actual"), after.drop(columns="actual"), rtol=1e-5)


def test_a_window_is_what_a_fit_on_the_rows_up_to_it_forecasts():
    frame, options = seasonal(500), {"model": "ridge", "horizon": 12}
    table = tsgraft.cross_validate(frame, windows=2, **options)
    assert table["cutoff"].unique().tolist() == frame["time"].iloc[[-25, -13]].tolist()
    expected = tsgraft.fit(frame[:-24], **options).predict()
    pd.testing.assert_frame_equal(table[[*expected]][: len(expected)], expected, rtol=1e-3)


def test_later_fits_reuse_the_backbones_passes(tiny_backbone, monkeypatch):
    monkeypatch.delenv("TSGRAFT_CACHE")
    forward, seen = Backbone.forward, []
    monkeypatch.setattr(Backbone, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
    counts = []
    for windows in 1, 4:
        seen.clear()
        tsgraft.cross_validate(
            seasonal(900), "model=identity", *tiny_backbone, horizon=6, context=64, windows=windows
        )
        counts.append(sum(seen))
    assert counts[1] < 1.5 * counts[0]


def test_later_fits_reuse_the_rootstocks_passes(tmp_path, monkeypatch):
    monkeypatch.delenv("TSGRAFT_CACHE")
    tiny_chronos2(tmp_path)
    grouped, seen = Chronos2._grouped, []
    monkeypatch.setattr(
        Chronos2, "_grouped", lambda self, x, *rest: seen.append(len(x)) or grouped(self, x, *rest)
    )
    overrides = [
        "backbone=chronos2",
        f"backbone.name={tmp_path}",
        "model.companions=[]",
        "model.members=[ridge]",
    ]
    tables, counts = [], []
    for windows in 1, 3:
        seen.clear()
        tables.append(tsgraft.cross_validate(seasonal(400, 1), *overrides, horizon=6, windows=windows))
        counts.append(sum(seen))
    assert counts[1] < 1.5 * counts[0]
    monkeypatch.setenv("TSGRAFT_CACHE", "off")
    uncached = tsgraft.cross_validate(seasonal(400, 1), *overrides, horizon=6, windows=3)
    pd.testing.assert_frame_equal(tables[1], uncached, rtol=1e-3)

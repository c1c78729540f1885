import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.series import frame_of


@pytest.mark.parametrize("by", [["region"], "region", []])
def test_means_add_up_exactly(model, sales, by):
    single, totals = model.predict(), model.predict(by=by)
    keys = ["region"] * bool(by) + ["time"]
    single["region"] = single["id"].map(sales.groupby("sku")["region"].first())
    expected = single.groupby(keys)["mean"].sum()
    pd.testing.assert_series_equal(totals.set_index(keys)["mean"], expected)
    assert [*totals][: len(keys) + 2] == ["time", *keys[:-1], "channel", "mean"]


@pytest.mark.parametrize(("period", "freq"), [("week", "W"), ("month", "M"), ("horizon", "Y")])
def test_a_period_sums_its_own_steps(model, period, freq):
    single, totals = model.predict(), model.predict(period=period)
    expected = single.groupby(["id", single["time"].dt.to_period(freq)]).agg(
        time=("time", "min"), until=("time", "max"), mean=("mean", "sum")
    )
    pd.testing.assert_frame_equal(totals[[*expected]], expected.reset_index(drop=True))


def test_a_total_of_independent_channels_has_the_spread_of_their_sum():
    noise = np.random.default_rng(0).standard_normal((9, 3000))
    model = tsgraft.fit(
        frame_of(**{f"shop {n}": 100 + own for n, own in enumerate(noise)}), model="ridge", horizon=4
    )
    (total,) = model.predict(by=[], period="horizon").to_dict("records")
    assert total["mean"] == pytest.approx(3600, abs=3)
    assert total["0.9"] - total["0.1"] == pytest.approx(2 * 1.2816 * 36**0.5, rel=0.2)


def test_paths_of_totals_are_the_sums_of_the_series_paths(model):
    expected = model.sample(paths=20).groupby(["time", "sample"])["value"].sum()
    assert model.sample(paths=20, by=[])["value"].to_numpy() == pytest.approx(expected.to_numpy())


def test_a_backtest_of_totals_has_their_actuals_and_covers_them(model, sales):
    table = model.backtest(by="region", stride=2)
    actual = sales.groupby(["region", "date"])["units"].sum()
    settled = table[table["cutoff"] == table["cutoff"].max()]
    assert (
        settled["actual"].tolist() == actual[[*zip(settled["region"], settled["time"], strict=True)]].tolist()
    )
    assert 0.7 < table["actual"].between(table["0.1"], table["0.9"]).mean() < 0.9


def test_a_series_that_ends_early_is_named_and_adds_no_past_step(model, sales):
    late = sales.drop(sales.query("sku == 'item 001'").index[-3:])
    with pytest.warns(tsgraft.TsgraftWarning, match="end before the rest.*item 001"):
        assert model.predict(late, by=[])["time"].tolist() == model.predict(by=[])["time"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "regoin"}, "Did you mean region"),
        ({"period": "moth"}, "Did you mean month"),
        ({"paths": 10**9}, "allows 20,000"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(tsgraft.TsgraftError, match=message):
        model.sample(**options)

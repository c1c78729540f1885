import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.series import frame_of
from tsgraft.pipeline import forecaster, paths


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


def test_summed_paths_may_be_more_than_a_table_of_every_series_could_hold(model, monkeypatch):
    monkeypatch.setattr(paths, "_MOST_HELD", 12 * 14 * 10)
    with pytest.raises(tsgraft.TsgraftError, match=r"allows 10\."):
        model.sample(paths=11)
    assert len(model.sample(paths=40, by="region")) == 3 * 14 * 40
    with pytest.raises(tsgraft.TsgraftError, match=r"allows 40\."):
        model.sample(paths=41, by="region")


def test_totals_do_not_depend_on_the_batches(model, monkeypatch):
    options = {"by": "region", "period": "week", "stride": 30}
    whole = model.backtest(**options)
    monkeypatch.setattr(forecaster, "_BATCH_VALUES", 14 * 500 * 5)
    pd.testing.assert_frame_equal(model.backtest(**options), whole, rtol=1e-4)


def test_paths_move_together_as_the_series_do_of_late():
    """All shops share a swing until 200 rows before the end, and from then on only the first ten do."""
    random = np.random.default_rng(0)
    swing, noise = random.standard_normal(900), random.standard_normal((20, 900))
    shared = np.where((np.arange(20)[:, None] < 10) | (np.arange(900) < 700), 0.9, 0)
    values = 100 + shared * swing + np.sqrt(1 - shared**2) * noise
    frame = pd.concat(frame_of(y=own).assign(shop=shop) for shop, own in enumerate(values))
    drawn = tsgraft.fit(frame, model="ridge", horizon=4, context=24, id_column="shop").sample(paths=1500)
    first = drawn[drawn["time"] == drawn["time"].min()].pivot(index="sample", columns="id", values="value")
    correlation, pairs = first.corr().to_numpy(), np.triu_indices(10, 1)
    assert correlation[:10, :10][pairs].mean() == pytest.approx(0.9 * 0.81, abs=0.1)  # a tenth is own
    assert correlation[10:, 10:][pairs].mean() == pytest.approx(0, abs=0.05)
    assert abs(np.corrcoef(first[0][:500], first[0][500:1000])[0, 1]) < 0.2

"""The default model on data as people have it: short, ragged, with text, and with static columns."""

import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.series import quantile_columns

pytestmark = [pytest.mark.hub, pytest.mark.filterwarnings("ignore::tsgraft.TsgraftWarning")]
QUICK = ("model.adapt=[]", "model.validation_tokens=1000")


def panel(lengths, freq="MS", seed=0):
    random, times = np.random.default_rng(seed), pd.date_range("2000-01-01", periods=max(lengths), freq=freq)
    parts = [
        pd.DataFrame({"time": times[-rows:], "id": f"s{n}", "y": 50 * (n + 1) + random.standard_normal(rows)})
        for n, rows in enumerate(lengths)
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def ragged():
    frame = panel([90, 90, 60, 30, 9])
    return frame, tsgraft.fit(frame, *QUICK, horizon=4, id_column="id")


def test_rows_after_a_cutoff_in_any_id_change_no_forecast_at_it(ragged):
    frame, model = ragged
    cutoff = frame["time"].max() - pd.DateOffset(months=8)
    changed = frame.assign(y=frame["y"].where(frame["time"] <= cutoff, -3 * frame["y"]))
    before, after = (table[table["cutoff"] <= cutoff] for table in map(model.backtest, (frame, changed)))
    assert before["id"].nunique() >= 3
    assert quantile_columns(after) == pytest.approx(quantile_columns(before), rel=1e-3)


def test_series_that_ended_early_or_are_new_get_their_own_forecast(ragged):
    frame, model = ragged
    ended = frame.drop(frame.query("id == 's1'").index[-7:])
    table = model.predict(pd.concat([ended, frame.query("id == 's0'").tail(5).assign(id="new", y=700.0)]))
    expected = {"s0": 50, "s1": 100, "s2": 150, "s3": 200, "s4": 250, "new": 700}
    assert table.groupby("id")["mean"].mean().to_dict() == pytest.approx(expected, rel=0.05)
    assert table.query("id == 's1'")["time"].min() == frame["time"].max() - pd.DateOffset(months=6)


@pytest.mark.parametrize("rows", [3, 10])
def test_too_few_rows_to_validate_give_an_untested_forecast(rows, tmp_path):
    with pytest.warns(tsgraft.TsgraftWarning, match="untested"):
        model = tsgraft.fit(panel([rows]).drop(columns="id"), horizon=6)
    model.save(tmp_path)
    table = tsgraft.load(tmp_path).predict(panel([rows]).drop(columns="id"))
    assert table["mean"].to_numpy() == pytest.approx([50] * 6, rel=0.1)
    assert (table["0.9"] > table["0.1"] + 0.5).all()


@pytest.fixture(scope="module")
def events():
    frame = panel([307] * 3, "D")
    frame["event"] = np.random.default_rng(1).choice(["", "", "", "fair", "strike"], len(frame))
    frame["y"] *= frame["event"].map({"": 1, "fair": 1.4, "strike": 0.6})
    ahead = frame["time"] > frame["time"].max() - pd.Timedelta(days=7)
    frame.loc[ahead, ["y", "event"]] = np.nan, ""
    options = {"horizon": 7, "id_column": "id", "known_covariates": ["event"]}
    return frame, ahead, tsgraft.fit(frame, *QUICK, **options)


@pytest.mark.parametrize(
    ("event", "effect", "tolerance"), [("fair", 1.4, 0.06), ("strike", 0.6, 0.1), ("comet", 1, 0.2)]
)
def test_text_in_a_known_covariate_has_its_effect_and_an_unseen_value_none(events, event, effect, tolerance):
    frame, _, model = events
    last = frame["time"] == frame["time"].max()
    table = model.predict(frame.assign(event=frame["event"].mask(last, event)))
    assert table.groupby("id")["mean"].last().tolist() == pytest.approx(
        effect * np.array([50, 100, 150]), rel=tolerance
    )


def test_an_id_without_future_covariates_is_forecast_and_named(events):
    frame, ahead, model = events
    with pytest.warns(tsgraft.TsgraftWarning, match="lack future covariates.*'s1'"):
        table = model.predict(frame[~(ahead & (frame["id"] == "s1"))])
    assert table.groupby("id")["mean"].mean().tolist() == pytest.approx([50, 100, 150], rel=0.2)


def test_a_static_column_tells_how_a_series_answers_a_covariate():
    frame, random = panel([127] * 40, "D"), np.random.default_rng(0)
    frame["kind"] = np.where(frame["id"].str[1:].astype(int) % 2, "cinema", "park")
    frame["rain"] = (random.random(len(frame)) < 0.1) | (frame["time"] == frame["time"].max())
    frame["y"] = (
        100
        + np.where(frame["kind"] == "park", -30, 30) * frame["rain"]
        + 5 * random.standard_normal(len(frame))
    )
    frame.loc[frame["time"] > frame["time"].max() - pd.Timedelta(days=7), "y"] = np.nan
    options = {"horizon": 7, "id_column": "id", "known_covariates": ["rain"], "static_covariates": ["kind"]}
    model = tsgraft.fit(frame, "experiment=fast", **options)
    as_park, as_cinema = (
        model.predict(frame.assign(kind=kind)).query("id == 's0'")["mean"].iloc[-1]
        for kind in ("park", "cinema")
    )
    assert as_park == pytest.approx(70, abs=10)
    assert as_cinema > as_park + 20  # its own history says otherwise, so it does not reach 130


def test_a_model_says_which_covariates_it_cannot_use(events):
    with pytest.warns(tsgraft.TsgraftWarning, match="does not use its known covariates: 'event'"):
        tsgraft.fit(events[0], model="naive", horizon=7, id_column="id", known_covariates=["event"])


def test_empty_last_rows_are_named(ragged):
    frame, model = ragged
    emptied = frame.assign(y=frame["y"].mask(frame.index.isin(frame.query("id == 's0'").index[-20:])))
    with pytest.warns(tsgraft.TsgraftWarning, match="last 20 rows have no target.*'s0'"):
        model.predict(emptied)

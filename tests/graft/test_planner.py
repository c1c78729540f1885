"""Single series that a planner would check, under the default model with its real weights."""

import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.series import quantile_columns

pytestmark = [pytest.mark.hub, pytest.mark.filterwarnings("ignore::tsgraft.TsgraftWarning")]
FEW_TOKENS = {"model.validation_tokens": 3000}  # saves time where the weights hardly matter
SHAPES = {
    "daily, long": ("D", 7, 420, 14),
    "hourly, wide": ("h", 24, 480, 12),
    "monthly, long": ("MS", 12, 168, 6),
}


class Panel:
    """Seasonal series around 100, and ways to hold them as a frame."""

    def __init__(self, shape, seed=0):
        self.freq, self.season, self.rows, self.horizon = SHAPES[shape]
        self.wide, self.random = "wide" in shape, np.random.default_rng(seed)
        self.times = pd.date_range("2010-01-01", periods=self.rows + self.horizon, freq=self.freq)
        self.pattern = 100 + 20 * np.sin(2 * np.pi * np.arange(len(self.times)) / self.season)
        self.ahead = self.pattern[self.rows :]

    def series(self, noise=4):
        return self.pattern[: self.rows] + noise * self.random.standard_normal(self.rows)

    def frame(self, series):
        wide = pd.DataFrame(series).assign(time=self.times[: self.rows])
        return wide if self.wide else wide.melt("time", var_name="id", value_name="y")

    def fit(self, series, **options):
        return tsgraft.fit(
            self.frame(series), horizon=self.horizon, id_column=None if self.wide else "id", **options
        )

    def split(self, table):
        return dict([*table.groupby("channel" if self.wide else "id")])


@pytest.fixture(scope="module", params=SHAPES)
def rough(request):
    panel = Panel(request.param)
    step = np.arange(panel.rows) - panel.rows
    series = {f"plain{n}": panel.series() for n in range(3)}
    series["typo"] = series["plain0"] * np.where(step == -2, 10, 1)
    series["tripled"] = panel.series() * np.where(step >= -24, 3, 1)
    series["launched"] = panel.series() * (step >= -30)
    series["dead"] = panel.series() * (step < -60)
    series["peaks"] = panel.series() * np.where(step % (2 * panel.season) == 2, 10, 1)
    series["small"] = np.abs(panel.random.standard_normal(panel.rows)) ** 3
    series["falling"] = -0.3 * step - 10 + panel.random.standard_normal(panel.rows)
    series["silent"] = np.where(
        step < -3 * panel.horizon,
        series["plain1"] + 3 * panel.random.standard_normal(panel.rows).cumsum(),
        np.nan,
    )
    model = panel.fit(series)
    return panel, series, model, panel.split(model.predict())


def off_by(table, expected):
    return np.abs(table["mean"].to_numpy() / expected - 1).mean()


def test_one_wild_value_is_left_out_and_named(rough):
    panel, series, model, tables = rough
    assert off_by(tables["typo"], tables["plain0"]["mean"].to_numpy()) < 0.05
    with pytest.warns(tsgraft.TsgraftWarning, match=rf"{series['typo'][-2]:.6g}.*taken as missing"):
        model.predict(panel.frame(series))


def test_a_peak_that_recurs_is_kept(rough):
    panel, *_, tables = rough
    assert tables["peaks"]["mean"].iloc[2] == pytest.approx(10 * panel.ahead[2], rel=0.35)


def test_a_level_that_tripled_is_followed(rough):
    panel, *_, tables = rough
    assert off_by(tables["tripled"], 3 * panel.ahead) < 0.15


def test_a_launch_is_followed_with_an_honest_interval(rough):
    panel, *_, tables = rough
    table = tables["launched"]
    assert off_by(table, panel.ahead) < 0.15
    assert pd.Series(panel.ahead, table.index).between(table["0.1"], table["0.9"]).mean() > 0.6
    assert 6 < (table["0.9"] - table["0.1"]).mean() < 80


def test_an_item_that_stopped_selling_stays_near_zero(rough):
    assert rough[3]["dead"]["mean"].mean() < 5


def test_only_a_series_that_has_been_negative_goes_negative(rough):
    *_, model, tables = rough
    for name, table in tables.items():
        assert (min(table["mean"].min(), quantile_columns(table).min()) < 0) == (name == "falling"), name
    assert (
        model.sample(paths=50).groupby("id" if "id" in table else "channel")["value"].min().lt(0).sum() == 1
    )


def test_intervals_follow_what_is_known_of_a_series(rough):
    panel, series, model, tables = rough

    def width(table):
        return (table["0.9"] - table["0.1"]).iloc[0]

    if panel.wide:
        filled = (
            pd.Series(series["silent"]).fillna(pd.Series(series["silent"]).shift(3 * panel.season)).to_numpy()
        )
        known = panel.split(model.predict(panel.frame(series | {"silent": filled})))["silent"]
        assert width(tables["silent"]) > 1.3 * width(known)
    else:
        frame = pd.concat(
            [panel.frame(series), pd.DataFrame({"time": panel.times[[panel.rows - 1]], "id": "new", "y": 50})]
        )
        new = panel.split(model.predict(frame))["new"]
        assert new["mean"].to_numpy() == pytest.approx(50, rel=0.25)
        assert width(new) / 50 > width(tables["plain0"]) / 100


@pytest.mark.parametrize("shape", ["daily, long", "monthly, long"])
def test_intermittent_demand_is_unbiased_and_one_distribution(shape):
    panel = Panel(shape)
    chances, sizes = np.linspace(0.05, 0.4, 40), np.tile([1, 3, 8, 2], 10)
    demand = (panel.random.random((panel.rows, 40)) < chances) * (
        1 + panel.random.poisson(sizes, (panel.rows, 40))
    )
    model = panel.fit(dict(enumerate(demand.T)), **FEW_TOKENS)
    table, paths = model.predict(), model.sample(paths=1000)
    assert table["mean"].sum() == pytest.approx(panel.horizon * (chances * (1 + sizes)).sum(), rel=0.1)
    assert paths["value"].sum() / 1000 == pytest.approx(table["mean"].sum(), rel=0.05)
    assert paths.groupby(["id", "time"])["value"].quantile(0.9).mean() == pytest.approx(
        table["0.9"].mean(), rel=0.1
    )


@pytest.mark.parametrize("model", ["graft", "ridge"])
def test_calm_wandering_and_spiky_series_are_each_covered(model):
    panel = Panel("daily, long")
    series = {}
    for n in range(10 if model == "graft" else 40):
        series[f"calm {n}"] = panel.series(0.5)
        series[f"wandering {n}"] = (
            200 + panel.series(0.5) + 4 * panel.random.standard_normal(panel.rows).cumsum()
        )
        series[f"spiky {n}"] = panel.series(0) + 3 * np.abs(panel.random.standard_t(1.5, panel.rows)).clip(
            max=40
        )
    table = panel.fit(series, model=model).backtest(stride=7)
    covered = (
        table["actual"].between(table["0.1"], table["0.9"]).groupby(table["id"].str.split().str[0]).mean()
    )
    assert covered.between(0.74 if model == "graft" else 0.72, 0.86).all(), covered


@pytest.mark.parametrize("model", ["graft", "ridge"])
@pytest.mark.parametrize("common", [0, 4])
def test_a_totals_spread_is_right_for_independent_ids_and_for_a_common_factor(model, common):
    panel = Panel("daily, long")
    factor = common * panel.random.standard_normal(panel.rows)
    options = FEW_TOKENS if model == "graft" else {"model": model}
    paths = panel.fit({n: panel.series() + factor for n in range(24)}, **options).sample(paths=400)
    spread = paths.groupby(["time", "sample"])["value"].sum().groupby("time").std().mean()
    assert spread == pytest.approx(np.hypot(24 * common, 24**0.5 * 4), rel=0.25)


@pytest.mark.parametrize(("shape", "ids"), [("daily, long", 6), ("daily, long", 1), ("monthly, long", 6)])
@pytest.mark.parametrize("effect", ["added", "elastic"])
def test_a_what_if_moves_the_forecast_by_the_true_effect(shape, ids, effect):
    panel = Panel(shape)

    def demand(price, base):
        return base - 15 * (price - 5) if effect == "added" else base * (price / 5) ** -1.2

    parts = []
    for shop in range(ids):
        price = np.repeat(panel.random.choice([4, 4.5, 5, 5, 5.5], len(panel.times)), 5)[: len(panel.times)]
        price[panel.rows :] = 5
        sold = np.append(demand(price[: panel.rows], panel.series()), [np.nan] * panel.horizon)
        parts.append(pd.DataFrame({"time": panel.times, "id": shop, "y": sold, "price": price}))
    frame = pd.concat(parts)
    model = tsgraft.fit(
        frame, horizon=panel.horizon, id_column="id", known_covariates=["price"], **FEW_TOKENS
    )
    cheaper = frame.assign(price=frame["price"].where(frame["y"].notna(), 4))
    moved = model.predict(cheaper)["mean"].mean() - model.predict(frame)["mean"].mean()
    assert moved == pytest.approx((demand(4, panel.ahead) - panel.ahead).mean(), rel=0.1)

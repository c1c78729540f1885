"""The total, the covariates and the worst series, on data in which the answers are planted."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates

import tsgraft
from tests.series import autoregressive, frame_of
from tsgraft.core.forecast import Forecast
from tsgraft.pipeline.effects import covariate_effects
from tsgraft.training.model import Model

ROWS, HORIZON, FAIR = 600, 4, "<b>fair</b>"
ROLES = {"id_column": "shop", "known_covariates": ["price", "event", "moon"], "static_covariates": ["region"]}


def shop(number):
    """Sales fall by 10 for each unit of price and rise by 30 at a fair. Shop 3 is small, and 5 turns noisy."""
    random, rows = np.random.default_rng(number), ROWS + HORIZON
    price, fair = random.choice([4.0, 6.0], rows), random.random(rows) < 0.2
    noise = np.ones(rows)
    noise[-120:] *= 3 if number == 5 else 1
    sales = (65 if number == 3 else 150) - 10 * price + 30 * fair + noise * random.standard_normal(rows)
    sales[ROWS:] = np.nan
    return frame_of(
        sales=sales, price=price, event=np.where(fair, FAIR, ""), moon=random.random(rows)
    ).assign(shop=f"shop {number}", region=["north", "<i>south"][number % 2])


@pytest.fixture(scope="module")
def frame():
    return pd.concat(map(shop, range(8)), ignore_index=True)


@pytest.fixture(scope="module")
def model(frame):
    return tsgraft.fit(frame, model="mal", trainer="debug", horizon=HORIZON, context=16, **ROLES)


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    return model.report(tmp_path_factory.mktemp("report") / "week.html")


@pytest.fixture(scope="module")
def figures(model):
    return model.figures()


def rows_of(report, name):
    table = re.search(rf'<table id="{name}">(.*?)</table>', report.read_text(encoding="utf-8"), re.DOTALL)[1]
    cells = (re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL) for row in table.split("<tr>")[2:])
    return [[html.unescape(cell) for cell in row] for row in cells]


def number(text):
    return float(text.split()[0].replace("−", "-").replace(",", "").rstrip("%"))


def test_the_total_is_the_sum_of_the_ids_with_the_interval_of_their_paths(model, frame, figures, report):
    (axes,) = figures["total"].axes
    history, mean = axes.lines[:2]
    np.testing.assert_allclose(history.get_ydata(), frame.dropna().groupby("time")["sales"].sum().tail(48))
    np.testing.assert_allclose(mean.get_ydata(), model.predict().groupby("time")["mean"].sum())
    paths = model.sample(paths=500).merge(
        frame[["shop", "region"]].drop_duplicates(), left_on="id", right_on="shop"
    )
    by_step = paths.groupby(["time", "sample"])["value"].sum().unstack().quantile([0.1, 0.9], axis=1)
    np.testing.assert_allclose(
        np.unique(axes.collections[1].get_paths()[0].vertices[:, 1]), np.unique(by_step)
    )
    shown = {row[0]: [*map(number, row[2:])] for row in rows_of(report, "totals")}
    for name, own in {"All": paths, "region: “<i>south”": paths[paths["region"] != "north"]}.items():
        assert shown[name] == pytest.approx(
            own.groupby("sample")["value"].sum().quantile([0.1, 0.9]).tolist(), abs=1
        )


def test_planted_effects_are_found_and_an_idle_covariate_has_none(report):
    price, event, moon = rows_of(report, "effects")
    assert price[:2] == ["price", "from 4 to 6 over the horizon"]
    assert event[:2] == ["event", f"from none to “{FAIR}” over the horizon"]
    assert [number(row[4]) for row in (price, event, moon)] == pytest.approx([-20, 30, 0], abs=1.5)
    assert number(price[3]) == pytest.approx(-20 / 105 * 100, abs=2) and price[5] == "24 of 24"
    page = report.read_text(encoding="utf-8")
    assert "This model does not use: region." in page and FAIR not in page and "<i>south" not in page


class Formula(Model):
    """Five times the last of the first past covariate, and 7 more in the north. It counts its windows."""

    seen = 0

    def covariates(self):
        return "past", "static"

    def affordable(self, windows):
        return windows.thinned(60)

    def forward(self, batch):
        self.seen += len(batch)
        north = batch.panel.table.labels["region"].to_numpy()[batch.series, None] == "north"
        sales = batch.loc.new_tensor(5 * batch.raw(0, 1, 1) + 7 * north)[..., None]
        return Forecast(((sales - batch.loc[..., :1]) / batch.scale[..., :1]).expand(-1, HORIZON, -1))


def test_past_and_static_covariates_are_measured_within_the_models_budget(frame):
    roles = {"id_column": "shop", "targets": ["sales"], "static_covariates": ["region"]}
    fitted = tsgraft.fit(
        frame.assign(flat=1), model="naive", horizon=HORIZON, past_covariates=["price", "flat"], **roles
    )
    formula = Formula(fitted.task)
    effects = covariate_effects(formula, fitted.test_windows())
    price, region = effects.found
    assert (price.before, price.after, price.change) == (4, 6, pytest.approx(10))
    assert region.change == pytest.approx(7 if region.after == "north" else -7)
    assert [*effects.lacking.values()] == [["flat"]] and formula.seen <= 20


def test_a_single_series_shows_what_leads_it():
    leader = autoregressive(504, 0.5)
    frame = frame_of(y=3 * leader[:-4], leader=leader[4:])
    model = tsgraft.fit(frame, model="esn", horizon=4, context=16, past_covariates=["leader"])
    (effect,) = covariate_effects(model.model, model.test_windows()).found
    assert effect.change == pytest.approx(3 * (effect.after - effect.before), rel=0.05)
    assert np.isnan(effect.share) and effect.agreeing == effect.windows > 1


def test_the_worst_series_are_named_and_drawn_at_their_largest_miss(model, figures, report):
    first = {row[1]: row[0] for row in reversed(rows_of(report, "worst"))}
    assert first == {"error": "shop 3", "coverage": "shop 5"}
    table = model.backtest().query("id == 'shop 3'")
    misses = (table["mean"] - table["actual"]).abs().groupby(table["cutoff"]).sum()
    expected, axes = table[table["cutoff"] == misses.idxmax()], figures["worst_series"].axes[0]
    assert axes.get_title("left").startswith("shop 3")
    np.testing.assert_allclose(axes.lines[1].get_xdata(), dates.date2num(expected["time"]), rtol=0, atol=1e-6)
    np.testing.assert_allclose([line.get_ydata() for line in axes.lines[1:3]], expected[["mean", "actual"]].T)


def test_the_scores_of_every_series_lie_beside_the_page(model, frame, report):
    scores = pd.read_csv(report.with_name("week_scores.csv")).drop(columns="channel")
    pd.testing.assert_frame_equal(scores, tsgraft.score(model.backtest(), frame, by="id"), rtol=1e-4)
    assert "week_scores.csv" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize("width", [1200, 500])
def test_in_a_browser_it_fits(report, browse, width):
    seen = browse(report, width)
    assert (seen["foreign"], seen["overflow"], seen["clipped"]) == (0, 0, [])


def test_what_the_fit_rejected_is_only_named(frame, tmp_path):
    model = tsgraft.fit(frame, model="naive", horizon=HORIZON, id_column="shop", targets=["sales"])
    stages = {"ridge": True, "theta": False, "grown blocks": False}
    model.model.findings.update(
        gains=[
            {"stage": s, "kept": kept, "val_loss": 1.0, "val_mse": 1.0, "gain": None}
            for s, kept in stages.items()
        ],
        weights={"ridge": 1.0, "theta": 0.0},
        mal={"totals": {"blocks": 0, "rejected": 1}},
    )
    report = model.report(tmp_path / "report.html", stride=20)
    assert [row[0] for name in ("gains", "weights") for row in rows_of(report, name)] == ["ridge", "ridge"]
    page = report.read_text(encoding="utf-8")
    assert "not in the model: theta, grown blocks." in page and "network grew" not in page


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1].replace(
        "horizon=28", 'horizon=28, model="naive"'
    )
    frame = pd.concat(frame_of(sales=autoregressive(300)).assign(store=name) for name in ("north", "south"))
    monkeypatch.chdir(tmp_path)
    exec(code, {"tsgraft": tsgraft, "frame": frame})
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "report_scores.csv", "next.png"}

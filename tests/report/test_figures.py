import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import dates, pyplot

import tsgraft
from tests.series import autoregressive, frame_of, seasonal
from tsgraft.report.fans import paired
from tsgraft.report.growth import architecture_figure, mask_figure, saliency_figure
from tsgraft.report.style import as_svg, shortened

FRAME = seasonal(300)


@pytest.fixture(scope="module")
def model():
    return tsgraft.fit(FRAME, model="ridge", horizon=6, context=32)


@pytest.fixture(scope="module")
def figures(model):
    return model.figures()


def labels(ticks):
    return [tick.get_text() for tick in ticks]


def test_fan_shows_the_forecast_in_the_users_units_and_dates(model):
    (axes,) = model.plot(channels="c1").axes
    history, mean = axes.lines[:2]
    table = model.predict().query("channel == 'c1'")
    assert axes.get_title("left") == "c1"
    np.testing.assert_allclose(history.get_ydata(), FRAME["c1"].tail(48))
    np.testing.assert_allclose(mean.get_ydata(), table["mean"])
    np.testing.assert_allclose(mean.get_xdata(), dates.date2num(table["time"]), rtol=0, atol=1e-6)
    for band, columns in zip(
        axes.collections, (["0.05", "0.95"], ["0.1", "0.9"], ["0.2", "0.8"]), strict=True
    ):
        np.testing.assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(table[columns]))


def test_test_fans_show_what_happened_at_those_times(figures):
    known = FRAME.set_index(dates.date2num(FRAME["time"]).round(6))
    assert len(figures["test_forecasts"].axes) == 6
    for axes in figures["test_forecasts"].axes:
        for line in (axes.lines[0], axes.lines[2]):
            np.testing.assert_allclose(
                line.get_ydata(), known.loc[line.get_xdata().round(6), axes.get_title("left")]
            )


def test_score_figures_agree_with_the_backtest(model, figures):
    table = model.backtest()
    last = FRAME.melt("time", var_name="channel", value_name="last")
    table = table.merge(last.assign(time=last["time"] + pd.Timedelta(hours=24)))  # the last season
    squared = table[["mean", "last"]].sub(table["actual"], axis=0).pow(2).groupby(table["channel"]).mean()
    ratios = (squared["mean"] / squared["last"]).pow(0.5).sort_values()
    (bars,) = figures["error_by_channel"].axes
    assert labels(bars.get_yticklabels()) == [*ratios.index]
    np.testing.assert_allclose([bar.get_width() for bar in bars.patches], ratios, rtol=1e-4)
    observed = [(table["actual"] <= table[f"0.{decile}"]).mean() for decile in range(1, 10)]
    np.testing.assert_allclose(figures["reliability"].axes[0].lines[-1].get_ydata(), observed, atol=0.002)


def test_a_zone_keeps_its_own_clock():
    frame = FRAME.assign(time=FRAME["time"].dt.tz_localize("Asia/Tokyo"))
    figure = tsgraft.fit(frame, model="naive", horizon=6, context=32).plot(channels="c0")
    (axes,) = figure.axes
    assert dates.num2date(axes.lines[0].get_xdata()[-1]) == frame["time"].iloc[-1]
    assert {dates.num2date(tick, frame["time"].dt.tz).hour for tick in axes.get_xticks()} == {0, 12}


def test_plot_picks_ids_and_refuses_unknown_names():
    frame = pd.concat(
        frame_of(y=100 * shop + autoregressive(120, seed=shop)).assign(shop=shop) for shop in range(9)
    )
    model = tsgraft.fit(frame, model="naive", id_column="shop", horizon=4, context=16)
    assert len(model.plot().axes) == 6
    first, second = model.plot(ids=[7, 2]).axes
    assert (first.get_title("left"), second.get_title("left")) == ("7 · y", "2 · y")
    assert [round(line.get_ydata().mean(), -2) for line in first.lines[:2]] == [700, 700]
    with pytest.raises(tsgraft.TsgraftError, match="no channel 'z' to plot"):
        model.plot(channels="z")


def test_latents_show_a_shift_that_the_adapter_removes(tiny_backbone):
    frame = seasonal(400, 2)
    frame.loc[270:, ["c0", "c1"]] += 10
    figure = tsgraft.fit(frame, *tiny_backbone, model="pca", horizon=6, context=32).figures()["latents"]
    data, latents = (
        np.linalg.norm(np.subtract(*(line.get_xydata().mean(0) for line in axes.lines)))
        for axes in figure.axes
    )
    assert data > 5 and latents < 1


def test_growth_figures_follow_the_findings():
    def block(mask, connections):
        return {"unit": "MLP", "mask": mask, "connections": connections, "saliency": [[[2, 1, 1.0]]]}

    blocks = [block([[1, 2.0], [0, 1.0]], []), block([[1, 0.5]], [{"source": 1, "pruned": True}])]
    target = {
        "name": "_y",
        "validation_loss": [1.0, 0.5, 0.4],
        "blocks": blocks,
        "rejected": [{"unit": "RNN"}],
    }
    findings = {"features": ["a", "b", "unused"], "lags": 3, "units": ["MLP", "RNN"], "targets": [target]}
    figure = architecture_figure(findings)
    assert labels(figure.axes[0].texts) == ["MLP\n−50.0%", "MLP\n−20.0%", "RNN\nrejected"]
    assert labels(figure.legends[0].texts) == ["MLP", "RNN", "pruned"]

    def cells(axes):
        return {tuple(path.vertices[:4].mean(0).round()) for path in axes.collections[0].get_paths()}

    (masks,) = mask_figure(findings).axes
    assert labels(masks.get_xticklabels()) == ["b", "a"]
    assert cells(masks) == {(0, 0), (1, 0), (0, 1)}
    saliency = saliency_figure(findings).axes[0]
    assert (labels(saliency.get_yticklabels()), cells(saliency)) == (["b"], {(2, 0)})


def test_figures_neither_read_nor_change_global_state(model):
    plain = as_svg(model.plot())
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams.copy())
        assert as_svg(model.plot()) == plain
        assert dict(matplotlib.rcParams.copy()) == before
    assert pyplot.get_fignums() == []


@given(st.integers(1, 50), st.integers(1, 50))
def test_pairs_are_distinct_and_reach_both_ends(forecasts, channels):
    pairs = paired(forecasts, range(channels))
    assert len(set(pairs)) == len(pairs) == min(6, forecasts * channels)
    assert {0, forecasts - 1} <= {pair[0] for pair in pairs}
    assert {0, channels - 1} <= {pair[1] for pair in pairs}


@given(st.text(max_size=80))
def test_short_names_are_one_bounded_line(name):
    assert len(shortened(name)) <= 30 and shortened(name).isprintable()

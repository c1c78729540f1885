import numpy as np
import pandas as pd
import pytest
import torch
from torchmetrics.functional import mean_absolute_percentage_error, weighted_mean_absolute_percentage_error

import tsgraft
from tsgraft.core.files import write_table
from tsgraft.core.task import Schema
from tsgraft.data.table import Table
from tsgraft.pipeline.scoring import score_backtest


@pytest.fixture(scope="module")
def issued(model, sales):
    return model.predict(sales[sales["date"] <= sales["date"].max() - pd.Timedelta(days=14)])


def test_each_ids_scores_match_torchmetrics_and_their_definitions(issued, sales):
    scores = tsgraft.score(issued, sales, by="id").set_index("id")
    assert len(scores) == 12
    for sku, own in issued.groupby("id"):
        units = sales.loc[sales["sku"] == sku, "units"].to_numpy()
        median, actual = torch.tensor(own["0.5"].to_numpy()), torch.tensor(units[-14:])
        expected = {
            "wape": weighted_mean_absolute_percentage_error(median, actual).item(),
            "mape": mean_absolute_percentage_error(median[actual > 0], actual[actual > 0]).item(),
            "bias": own["mean"].sum() / units[-14:].sum() - 1,
            "mase": (median - actual).abs().mean().item() / np.abs(units[7:-14] - units[:-21]).mean(),
            "coverage_80": ((own["0.1"] <= units[-14:]) & (units[-14:] <= own["0.9"])).mean(),
        }
        assert scores.loc[sku, [*expected]].to_dict() == pytest.approx(expected)


def test_a_runs_scores_agree_with_those_of_its_backtest_table(model, sales):
    table, evaluation = model.backtest(stride=5), model.evaluate(model.test_windows(stride=5))
    pd.testing.assert_frame_equal(
        evaluation.by_series().drop(columns="channel"), tsgraft.score(table, sales, by="id"), rtol=1e-4
    )
    by_step = tsgraft.score(table, by="step")
    assert evaluation.details()["by_step"]["wape"] == pytest.approx(by_step["wape"].tolist(), rel=1e-4)
    assert evaluation.scores("test")["test/seasonal_mase"] == pytest.approx(
        tsgraft.score(table, sales)["mase"].item(), rel=1e-4
    )


def test_the_last_season_is_scored_beside_the_model(sales):
    scores = tsgraft.fit(sales, "model=naive", "model.season=7", horizon=14, id_column="sku").score()
    assert scores["test/seasonal/mse"] == pytest.approx(scores["test/mse"])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_files_score_as_frames_do_with_ids_that_look_like_formulas(issued, sales, tmp_path, suffix):
    write_table(issued.assign(id="=" + issued["id"]), path := tmp_path / f"next.{suffix}")
    sales.assign(sku="=" + sales["sku"]).to_csv(tmp_path / "actuals.csv", index=False)
    options = {"by": "region", "static_covariates": ["region"]}
    pd.testing.assert_frame_equal(
        tsgraft.score(path, tmp_path / "actuals.csv", **options), tsgraft.score(issued, sales, **options)
    )


def test_only_the_steps_that_have_come_are_scored(issued, sales):
    scores = tsgraft.score(issued, sales[sales["date"] <= issued["time"].min()])
    assert scores["values"].item() == 12
    with pytest.raises(tsgraft.TsgraftError, match="none of the forecasts' times"):
        tsgraft.score(issued, sales[sales["date"] < issued["time"].min()])


def test_a_total_is_not_scored_against_one_of_its_series(model, sales):
    total = model.predict(sales[sales["date"] < sales["date"].max()], by=[])
    with pytest.raises(tsgraft.TsgraftError, match="several series"):
        tsgraft.score(total, sales, id_column="sku")


def test_the_median_alone_is_scored_without_intervals_and_another_lone_quantile_is_refused(issued, sales):
    keys = issued[["time", "id", "channel", "mean"]]
    expected = tsgraft.score(issued, sales).assign(pinball=np.nan, coverage_80=np.nan)
    pd.testing.assert_frame_equal(tsgraft.score(keys.join(issued["0.5"]), sales), expected)
    with pytest.raises(tsgraft.TsgraftError, match="two quantiles"):
        tsgraft.score(keys.join(issued["0.9"]), sales)


def test_a_file_of_totals_keeps_its_labels(model, tmp_path):
    totals = model.backtest(stride=30, by=["region"])
    totals["region"] = totals["region"].map({"north": "NA", "south": "007", "west": "-"})
    write_table(totals, path := tmp_path / "totals.csv")
    assert tsgraft.score(path, by="region")["region"].tolist() == ["-", "007", "NA"]


def test_a_benchmark_that_repeats_a_stamp_has_cutoffs_and_scores():
    days = pd.date_range("2024-01-01", periods=9)
    schema = Schema(("y",), time_column="date", freq="D", origin="2024-01-01")
    table = Table.single(schema, np.arange(10.0)[:, None], stamps=days.insert(2, days[2]))
    assert table.ticks_at([days[2], days[7]]).tolist() == [3, 8]
    made = {"cutoff": days[7], "time": days[8:], "channel": "y", "mean": 7, "0.1": 6, "0.9": 8, "actual": 9}
    assert score_backtest(pd.DataFrame(made), table, None, None)["mase"].item() == pytest.approx(2)

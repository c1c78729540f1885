import io

import pandas as pd
import pytest

from tsgraft.commands import output
from tsgraft.commands.cli import main


def test_a_planners_week(sales, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sales.to_csv("actuals.csv", index=False)
    sales[sales["date"] < "2024-02-01"].to_csv("sales.csv", index=False)
    data = "model=ridge data.path=sales.csv data.horizon=7 data.id_column=sku data.static_covariates=[region]"
    for line in (
        f"train {data} hydra.run.dir=run",
        "export run=run output=bundle",
        "forecast run=bundle output=next.csv",
        "forecast run=bundle by=[region] period=horizon output=totals.csv",
        "evaluate run=bundle by=[] cutoffs=[2024-01-10] output=backtest.csv",
        "score forecast=next.csv data.path=actuals.csv by=id output=scores.csv",
        f"cross-validate {data} windows=2 by=[region] output=folds.csv",
    ):
        main(line.split())
    ahead, totals = pd.read_csv("next.csv"), pd.read_csv("totals.csv")
    assert totals["region"].tolist() == ["north", "south", "west"]
    assert totals["mean"].sum() == pytest.approx(ahead["mean"].sum())
    assert pd.read_csv("backtest.csv")["cutoff"].tolist() == ["2024-01-10"] * 7
    assert pd.read_csv("scores.csv")["values"].tolist() == [7] * 12
    assert len(pd.read_csv("folds.csv")) == 2 * 3 * 7
    by_series, page = pd.read_csv("run/scores_by_series.csv"), (tmp_path / "run/report.html").read_text()
    worst = page.partition('id="worst"')[2].partition("<tr><th>item")[2]
    assert f"item{worst}".startswith(by_series.nlargest(1, "wape")["id"].item())
    assert "repeating the last season" in page
    assert "wape" in capsys.readouterr().out


def test_evaluate_gives_the_mase_of_totals(model, sales, tmp_path, capsys):
    model.save(tmp_path / "model")
    sales.to_csv(tmp_path / "sales.csv", index=False)
    line = f"evaluate run={tmp_path / 'model'} data.path={tmp_path / 'sales.csv'} by=[region] cutoffs=[2024-01-10]"
    main(line.split())
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), sep=r"\s+", index_col="region")
    past = sales[sales["date"] <= "2024-01-10"].groupby(["date", "region"])["units"].sum().unstack()
    assert printed["mase"].tolist() == pytest.approx(
        (printed["mae"] / past.diff(7).abs().mean()).tolist(), rel=1e-4
    )
    main([*line.split(), "period=horizon"])
    assert "mase" not in capsys.readouterr().out


@pytest.mark.parametrize("name", ["paths.csv", "paths.tsv", None])
def test_a_large_table_is_written_with_the_same_cells(model, tmp_path, monkeypatch, capsys, name):
    table, read = model.sample(paths=2).replace({"item 001": '=1, "a"'}), []
    for rows in len(table), 1:
        monkeypatch.setattr(output, "_LARGE", rows)
        output.deliver(table, name and tmp_path / name)
        source = tmp_path / name if name else io.StringIO(capsys.readouterr().out)
        read.append(pd.read_csv(source, sep="\t" if name == "paths.tsv" else ","))
    pd.testing.assert_frame_equal(*read)
    assert read[1]["id"][0] == '\'=1, "a"'


def test_a_huge_context_is_refused_at_once(capsys):
    with pytest.raises(SystemExit):
        main(["cross-validate", "data=retail", "data.context=1000000000"])
    assert "at most 8,192" in capsys.readouterr().err

import numpy as np
import pandas as pd
import pytest

from tests.data.saving import saved
from tsgraft.core.errors import TsgraftError

LONG = """store,date,sales,promo
07,2024-01-02,1,0
7,2024-01-01,5,1
07,2024-01-03,2,1
7,2024-01-02,6,0
7,2024-01-04,8,1
07,2024-01-04,,0
7,2024-01-05,,1
7,2024-01-06,,0
closed,2024-01-01,,0
"""


def test_long_data_with_a_known_future(read):
    table = read(LONG, id_column="store", known_covariates="promo")
    assert table.ids == ("07", "7") and "'closed'" in str(table.notes)
    assert (table.bounds.tolist(), table.ticks.tolist()) == ([0, 2, 6], [1, 2, 0, 1, 2, 3])
    np.testing.assert_array_equal(table.values[:, 0], [1, 2, 5, 6, np.nan, 8])
    np.testing.assert_array_equal(table.ahead[..., 0], [[0, np.nan], [1, 0]])
    table.require_ahead(1)
    assert table.require_ahead(2).tolist() == [0, 1]
    with pytest.raises(
        TsgraftError, match=r"'promo' of store '07'.*2024-01-05.*from 2024-01-04.* to 2024-01-06"
    ):
        table.require_ahead(3)
    assert saved(table) == table.schema


@pytest.mark.parametrize(
    ("keys", "option"), [({"shop": [3, 1, 2]}, "shop"), ({"shop": [*"ab"], "item": [*"xy"]}, "[shop,item]")]
)
def test_the_id_column_is_proposed(keys, option, read):
    index = pd.MultiIndex.from_product(
        [*keys.values(), pd.date_range("2024", periods=9)], names=[*keys, "date"]
    )
    frame = pd.DataFrame({"x": np.arange(len(index)) + 0.5}, index).reset_index()
    with pytest.raises(TsgraftError) as refusal:
        read(frame)
    assert f"data.id_column={option}" in str(refusal.value)
    assert len(read(frame, id_column=list(keys)).ids) == len(index) / 9


def test_yes_and_no_can_be_a_covariate(read):
    assert read("x,open\n5,Yes\n6,no\n", known_covariates="open").values.tolist() == [[5, 1], [6, 0]]


def test_a_later_file_is_matched_by_name(clean, read):
    schema = saved(read(clean[30:]))
    table = read(clean[:3].assign(extra="x")[["extra", "price", "date", "sales"]], schema)
    assert table.schema == schema and table.ticks.tolist() == [-30, -29, -28]
    np.testing.assert_array_equal(table.values, clean[["sales", "price"]][:3])
    assert read(clean[-1:].set_index("date").rename_axis(None), schema).ticks.tolist() == [29]
    for column in "price", "date":
        with pytest.raises(TsgraftError, match=f"needs the column '{column}'"):
            read(clean.drop(columns=column), schema)


@pytest.mark.parametrize(
    ("trained", "given"),
    [("D", "h"), ("D", "W"), ("D", "MS"), ("MS", "D"), ("MS", "QS"), ("h", "D"), ("B", "D")],
)
def test_another_frequency_is_refused(trained, given, clean, read):
    first, later = (
        clean.assign(date=pd.date_range("2024", periods=60, freq=freq)) for freq in (trained, given)
    )
    with pytest.raises(TsgraftError, match=f"trained on the frequency {trained}"):
        read(later, saved(read(first)))


def test_a_short_later_file_is_read_as_the_first_was(clean, read):
    schema = saved(read(clean.to_csv(index=False, sep="\t", decimal=",", date_format="%d/%m/%Y")))
    table = read("date\tsales\tprice\n01/04/2023\t1.234\t5,678\n", schema)
    assert (table.values.tolist(), table.times(table.ticks)[0]) == (
        [[1234, 5.678]],
        pd.Timestamp("2023-04-01"),
    )
    assert read("date,sales,price\n2023-04-01,1.234,5.678\n", schema).values.tolist() == [[1.234, 5.678]]


@pytest.mark.parametrize("freq", ["h", "D", "MS"])
def test_a_later_file_may_be_in_utc_or_local_time(freq, clean, read):
    frame = clean.assign(date=pd.date_range("2023-03-25", periods=60, freq=freq, tz="Europe/Berlin"))
    schema = saved(read(frame[:40]))
    for times in frame.date.dt.tz_convert("UTC"), frame.date.dt.tz_localize(None), frame.date.astype(str):
        table = read(frame.assign(date=times)[40:], schema)
        assert list(table.times(table.ticks)) == list(frame.date[40:])


@pytest.mark.parametrize("gap", ["\u00a0", "  ", "\u202f", " \u200b", "\t"])
def test_spacing_does_not_split_a_series(gap, read):
    frame = pd.DataFrame(
        {"shop": [f"North{gap}Gate ", "North Gate", "Depot"], "t": [1, 2, 1], "x": [5, 6, 7]}
    )
    table = read(frame, id_column="shop", time_column="t")
    assert (table.ids, table.values.ravel().tolist()) == (("Depot", "North Gate"), [7, 5, 6])
    assert table.id_labels.tolist() == ["Depot", "North Gate"]


@pytest.mark.parametrize("names", [["shop", "date"], [None, None]])
@pytest.mark.parametrize(
    "times", [pd.date_range("2024", periods=3), pd.period_range("2024", periods=3, freq="M"), [4, 5, 6]]
)
def test_an_index_of_id_and_time(names, times, read):
    names = ["shop", "step"] if names[0] and isinstance(times, list) else names
    series = pd.Series([1.5, 2, 3, 4, 5, 9], pd.MultiIndex.from_product([[1, 2], times], names=names))
    for source in [series, series.to_frame("x"), series[:3]] + [series.swaplevel()] * bool(names[0]):
        table = read(source)
        assert table.ids == (1, 2)[: len(source) // 3]
        assert (table.values.ravel().tolist(), table.ticks[:3].tolist()) == (
            np.ravel(source).tolist(),
            [0, 1, 2],
        )
        assert read(source, saved(table)).ids == table.ids


def test_other_indexes(clean, read, assert_clean):
    assert read(pd.concat({"a": clean, "b": clean})).ids == ("a", "b")
    assert_clean(read(clean.set_index(["date", clean.date.dt.day_name().rename("weekday")])))
    both = pd.concat({"a": clean.set_index("date"), "b": clean.set_index("date")})
    assert read(both, id_column=False, duplicates="sum").values[0, 0] == 2 * clean.sales[0]


def test_reading_options_are_kept(read, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a title\nt Umsätze\n1 5\n2 7 extra\n3 -\n4 8\n5 9\n", "cp1252")
    schema = saved(
        read(path, encoding="cp1252", separator="space", header_row=2, skip_rows=4, time_column="t")
    )
    np.testing.assert_array_equal(read(path, schema).values.ravel(), [5, np.nan, np.nan, 8, 9])
    path.write_text("a title\nt Umsätze\n6 1\n7 2\n", "cp1252")
    assert read(path, schema).values.ravel().tolist() == [1, 2]  # row 4 is now another row
    with pytest.raises(TsgraftError, match=r"as in the fit.*data\.encoding=cp1252 data\.header_row=2"):
        read("t,Umsätze\n6,1\n7,2\n", schema)
    assert read("t,Umsätze\n6,1\n", schema, encoding="utf-8", separator=",", header_row=1).ticks.tolist() == [
        5
    ]


def test_the_sheet_is_kept(clean, read, assert_clean, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        clean.assign(sales=1).to_excel(book, sheet_name="Plan", index=False)
        clean.to_excel(book, sheet_name="Actual", index=False)
    assert_clean(read(path, saved(read(path, sheet="Actual"))))

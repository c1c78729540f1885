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
    with pytest.raises(
        TsgraftError, match=r"'promo' of store '07'.*2024-01-05.*from 2024-01-04.* to 2024-01-05"
    ):
        table.require_ahead(2)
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

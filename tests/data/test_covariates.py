import numpy as np
import pandas as pd
import pytest

import tsgraft
from tests.data.saving import saved
from tsgraft.core.errors import TsgraftError

EVENTS = """shop,date,units,event,sky
a,2024-01-02,1,fair,sun
a,2024-01-03,2,,sun
a,2024-01-05,3,none,rain
a,2024-01-06,,strike,
b,2024-01-01,4,,rain
b,2024-01-02,5,Easter,rain
"""
ROLES = {"id_column": "shop", "known_covariates": "event", "past_covariates": "sky"}


def test_text_is_numbered_by_first_appearance(read):
    table = read(EVENTS, **ROLES)
    assert table.schema.categories == {
        "sky": ("rain", "sun", ""),
        "event": ("", "Easter", "fair", "none", "strike"),
    }
    np.testing.assert_array_equal(table.values[:, 1:].T, [[1, 1, np.nan, 0, 0, 0], [2, 0, np.nan, 3, 0, 1]])
    assert table.ahead[0].tolist() == [[4]]
    assert {saved(table)} == {table.schema}


def test_a_later_file_keeps_the_codes(read):
    schema = saved(read(EVENTS, **ROLES))
    table = read("shop,date,units,EVENT,sky\nc,2024-02-01,1,,7\nc,2024-02-02,1,,sun\n", schema)
    assert table.values[:, 1:].tolist() == [[-1, 0], [1, 0]]
    assert table.notes == ("Values of 'sky' that the fit never saw: '7'.",)
    frame = pd.DataFrame({"shop": "c", "date": ["2024-02-01"], "units": 1, "event": np.nan, "sky": "sun"})
    assert read(frame, schema).values.tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (pd.Categorical([7, 3, None, 7]), ("7", "3", "")),
        (["none"] * 999 + ["fair"], ("none", "fair")),
        (["0", "0", "0", "a", "b"], ("0", "a", "b")),
        ([None, "yes", None], ("", "yes")),
        (["1,5", "n/a", "2"], None),
    ],
)
def test_what_counts_as_text(cells, values, read):
    assert read(pd.DataFrame({"y": 1, "x": cells}), past_covariates="x").schema.categories.get("x") == values


def test_a_stray_word_among_numbers_is_refused(read):
    with pytest.raises(TsgraftError, match="Row 3 has 'oops'"):
        read("y,x\n1,2\n2,oops\n3,4\n", known_covariates="x")


def test_merged_rows_keep_their_event(read):
    text = "t,y,event\n1,1,\n2,1,\n2,2,fair\n2,3,fair\n3,1,\n3,1,\n4,1,sale\n"
    table = read(text, time_column="t", known_covariates="event", duplicates="sum")
    assert table.values.tolist() == [[1, 0], [6, 1], [2, 0], [1, 2]]
    with pytest.raises(TsgraftError, match="'event' is sale in one and fair in the other"):
        read("t,y,event\n1,1,\n2,1,sale\n2,1,fair\n", time_column="t", known_covariates="event")


STATIC = """shop;t;y;region;area;zip
10;1;1;;1,5;01067
10;2;1;NA;1,5;01067
10;3;;;NA;
9;1;2;EU;;80331
9;2;2;EU;;80331
8;1;;EU;3;80331
"""


def test_static_columns_of_a_file(read):
    table = read(STATIC, id_column="shop", time_column="t", static_covariates=["region", "area", "zip"])
    assert (table.schema.targets, table.schema.static) == (("y",), ("region", "area", "zip"))
    expected = {"shop": [10, 9], "region": ["NA", "EU"], "area": [1.5, np.nan], "zip": ["01067", "80331"]}
    pd.testing.assert_frame_equal(table.labels, pd.DataFrame(expected))
    later = read("SHOP,t,y,region,area,zip\n5,9,1,Asia,2,10115\n", saved(table))
    assert later.labels.to_dict("records") == [{"shop": 5, "region": "Asia", "area": 2, "zip": "10115"}]


def test_static_columns_need_ids_and_one_value(read):
    with pytest.raises(TsgraftError, match=r"data\.id_column"):
        read(STATIC, static_covariates="region")
    with pytest.raises(TsgraftError, match=r"Row 6 has 'US' in the column 'region', but row 5 .* 'EU'"):
        read(STATIC.replace("2;2;EU", "2;2;US"), id_column="shop", static_covariates="region")
    assert read("x\n1\n2\n").labels is None


@pytest.mark.parametrize("kind", ["int32", "Int64", "float64", "category", "str"])
def test_a_forecast_joins_with_its_frame(kind):
    shops = pd.DataFrame({"shop": pd.Series([10, 9]).astype(kind), "size": pd.Categorical(["L", "S"])})
    frame = shops.merge(pd.DataFrame({"date": pd.date_range("2024", periods=40)}), "cross")
    frame["y"] = np.repeat([100.0, 5.0], 40)
    model = tsgraft.fit(frame, "model=naive", horizon=2, id_column="shop", static_covariates=["size"])
    pd.testing.assert_frame_equal(model.table.labels, shops)
    forecast = model.predict(frame)
    assert forecast["id"].dtype == frame.shop.dtype
    joined = forecast.merge(shops, left_on="id", right_on="shop")
    assert joined.groupby("size")["mean"].mean().to_dict() == {"L": 100, "S": 5}

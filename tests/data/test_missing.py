import numpy as np
import pandas as pd
import pytest

from tests.data.saving import saved
from tsgraft.core.errors import TsgraftError

HEAT = [12.5, -3, 20.25, 8, 15]


def column(*cells):
    return "t;x\n" + "".join(f"{step};{cell}\n" for step, cell in enumerate(cells))


@pytest.mark.parametrize(
    "mark",
    ["*", "***", "****.*", "####", "---", ":", "x", "[c]", "(D)", "n.d.", "N/A", "#NAME?", "no data", ": c"],
)
def test_marks_for_a_missing_cell(mark, read):
    np.testing.assert_array_equal(read(column(mark, 1, mark, "2*")).values.ravel(), [1, np.nan, 2])


@pytest.mark.parametrize(
    "code", ["-9999", "-999", "-99", "-99.9", "-999.99", "-9999.0", "-32768", "-9998", "-6999", "-1e+34"]
)
def test_a_code_far_below_the_rest_is_missing(code, read):
    text = column(1, code, *HEAT)
    table = read(text)
    np.testing.assert_array_equal(table.values.ravel(), [1, np.nan, *HEAT])
    assert "data.missing_codes=false" in table.notes[0]
    assert np.isnan(read(column(-90, code, 5000), saved(table)).values[1, 0])
    real = read(text, missing_codes=False)
    assert real.values[1, 0] == read(text, saved(real)).values[1, 0] == float(code)


@pytest.mark.parametrize("code", [-9.9, -9.99, -9.999])
def test_a_small_code_among_small_values_is_missing(code, read):
    index = [1.2, code, -2.4, 0.3, code, code, 2.6]
    np.testing.assert_array_equal(read(column(*index)).values.ravel(), pd.Series(index).replace(code, np.nan))


@pytest.mark.parametrize("code", [-99, -99.9])
def test_a_code_beside_its_opposite_among_percentages_is_missing(code, read):
    humidity = [40, code, -code, 63, code, code, 81]
    np.testing.assert_array_equal(
        read(column(*humidity)).values.ravel(), pd.Series(humidity).replace(code, np.nan)
    )


@pytest.mark.parametrize("cell", ["11 p", "11 (e)", "11[1]", "11†"])
def test_a_flag_after_a_number(cell, read):
    assert read(column(1, cell, 3)).values.ravel().tolist() == [1, 11, 3]


def test_digits_of_another_script_are_refused_by_their_row(read):
    with pytest.raises(TsgraftError, match="Row 3 has '３０'"):
        read(column(1, "３０", 3))


def test_two_codes_in_single_precision(read):
    frame = pd.DataFrame({"x": [1, -999.9, -9999, 2]}, dtype="float32")
    np.testing.assert_array_equal(read(frame).values.ravel(), [1, np.nan, np.nan, 2])


@pytest.mark.parametrize("code", [999, 999.9, 9999, 99999])
def test_a_code_far_above_the_rest_is_asked_about(code, read):
    with pytest.raises(TsgraftError, match=rf"Row 3 .*missing=\[{code}\].*missing_codes=false"):
        read(column(1, code, *HEAT))
    assert np.isnan(read(column(1, code, *HEAT), missing=code).values[1, 0])


@pytest.mark.parametrize(
    "values",
    [
        [-999, -400, 3000],
        [999, 799, 799],
        [99.99, 5, 5],
        [0, 0, 999],
        [-99, 0, 400],
        [-9.99, 9.99, 5],
        [-9.9, -4, 3],
    ],
)
def test_nines_among_their_like_are_values(values, read):
    assert read(column(*values)).values.ravel().tolist() == values


@pytest.mark.parametrize(
    ("cell", "value"), [("<1", 0.5), ("< 0,5", 0.25), ("≤2", 1), ("<=4", 2), (">100", 100)]
)
def test_a_limit_in_place_of_a_value(cell, value, read):
    table = read(column(cell, cell, 4, cell))
    assert table.values.ravel().tolist() == [value, value, 4, value]
    assert f"{cell!r} was read as {value}" in table.notes[0]
    assert np.isnan(read(column(3, cell, 4), missing=cell).values[1, 0])

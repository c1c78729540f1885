import gzip
from io import StringIO

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.data.saving import saved
from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading import limits

VALUES = np.arange(3 * 20).reshape(3, 20) * 7 + 100.5
DAYS, MONTHS, QUARTERS = (pd.date_range("2021-01-01", periods=20, freq=freq) for freq in ("D", "MS", "QS"))
YEARS = range(1991, 2011)


def across(names, **labels):
    labels = labels or {"Region": ["A 1", "B 2", "C 3"], "Lat": [1.5, 2.5, 3.5]}
    return pd.concat([pd.DataFrame(labels), pd.DataFrame(VALUES, columns=names)], axis=1)


def check(table, times, ids=("A 1", "B 2", "C 3")):
    assert (table.ids, table.schema.targets) == (ids, ("value",))
    np.testing.assert_array_equal(table.values.reshape(3, 20), VALUES)
    assert list(table.times(table.ticks[:20])) == list(times)


@pytest.mark.parametrize(
    ("names", "times"),
    [
        *(
            (DAYS.strftime(form), DAYS)
            for form in ["%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%d-%b-%y", "X%m.%d.%y"]
        ),
        *((MONTHS.strftime(form), MONTHS) for form in ["%Y-%m", "%b-%y", "%B %Y", "%YM%m", "%Y%m", "%Y.%m"]),
        *(
            ([form.format(year) for year in YEARS], YEARS)
            for form in ["{}", "Y{}", "{0} [YR{0}]", "sales_{}", "POP{}", "{} Population", "{}.0"]
        ),
        ([*YEARS[:-1], "2010*"], YEARS),
        *((MONTHS.strftime(form), MONTHS) for form in ["Sales %b %Y", "%b-%y Actual"]),
        (DAYS, DAYS),
        (range(44197, 44217), DAYS),
        (range(1, 21), range(1, 21)),
        (YEARS, YEARS),
        (QUARTERS.to_period(), QUARTERS),
        ([f"Q{time.quarter} {time.year}" for time in QUARTERS], QUARTERS),
        ([f"d_{day}" for day in range(1, 21)], range(1, 21)),
    ],
)
def test_times_across_the_top(names, times, read):
    frame = across(names)
    bare = frame.drop(columns="Lat").assign(Region=[*"ABC"])
    check(read(frame), times)
    check(read(bare.set_index("Region")), times, (*"ABC",))
    check(read('"Source","Made up",\n\n"Updated","2024-03-01",\n\n' + frame.to_csv(index=False)), times)
    check(read(bare.set_index("Region").rename_axis(None).to_csv()), times, (*"ABC",))


def test_times_across_in_a_workbook_or_newest_first(read, tmp_path):
    across(DAYS).assign(Total=1).to_excel(tmp_path / "book.xlsx", index=False, startrow=2)
    check(read(tmp_path / "book.xlsx"), DAYS)
    check(
        read(across(YEARS).drop(columns="Lat").iloc[:, ::-1].to_csv(index=False, sep=";", decimal=",")), YEARS
    )


def test_years_above_their_quarters(read):
    top = ",".join(["", *(f"{time.year}" * (time.quarter == 1) for time in QUARTERS)])
    frame = across([f"Q{time.quarter}" for time in QUARTERS], Region=[*"ABC"])
    check(read(f"{top}\n{frame.to_csv(index=False)}"), QUARTERS, (*"ABC",))


def test_what_names_the_rows(read):
    check(read(across(DAYS, Lat=[1.5, 2.5, 3.5], sku=[11, 12, 13])), DAYS, (11, 12, 13))
    frame = across(DAYS, Province=[None, None, "North"], Country=[*"ABB"], Lat=[1, 2, 3])
    check(read(frame), DAYS, ("- / A", "- / B", "North / B"))
    frame = across(DAYS, Land=[*"ABB"], Code=[*"abb"], Measure=[*"ppq"])
    check(read(frame), DAYS, ("A / p", "B / p", "B / q"))
    table = read(across(DAYS).to_csv(index=False), static_covariates="Lat")
    assert table.labels.to_dict("list") == {"Region": ["A 1", "B 2", "C 3"], "Lat": [1.5, 2.5, 3.5]}
    assert read(across(DAYS)[:1].iloc[:, 2:]).values.ravel().tolist() == VALUES[0].tolist()


def test_a_first_id_without_the_digits_of_the_others_is_no_header(read):
    ids = ("Aachen", "B 2", "C 3")
    check(read(across(DAYS, Region=ids).to_csv(index=False)), DAYS, ids)
    table = read("shop,units\nAachen,5\n" + "B 2,6\n" * 9, id_column="shop")
    assert (table.ids, table.values[0, 0]) == (ids[:2], 5)


def test_times_across_with_a_title_and_units_a_total_or_the_names_last(read):
    frame, title = across(YEARS).drop(columns="Lat"), "Updated,2024-03-01\n\n"
    header, *rows = frame.to_csv(index=False).splitlines(keepends=True)
    check(read(title + header + "-," * 20 + "-\n" + "".join(rows)), YEARS)
    check(read(title + header + "".join(rows) + "Total" + ",7" * 20 + "\n"), YEARS)
    check(read(title + frame.iloc[:, ::-1].to_csv(index=False)), YEARS)


def test_a_later_file_may_run_across_or_down(read):
    schema = saved(read(across(DAYS.strftime("%m/%d/%y"))))
    for text in "Region,2/1/21,2/2/21\nZ,5,6\n", "Region,time,value\nZ,2021-02-01,5\nZ,2021-02-02,6\n":
        table = read(text, schema)
        assert (table.ids, table.ticks.tolist(), table.values.tolist()) == (("Z",), [31, 32], [[5], [6]])
    with pytest.raises(TsgraftError, match="Row 2 has 'oops' in the column '2/3/21'"):
        read("Region,2/1/21,2/2/21,2/3/21\nY,5,6,oops\nZ,1,2,3\n", schema)


def test_times_both_down_and_across(read):
    frame = across(DAYS, Region=["A 1", "B 2", "C 3"], opened=MONTHS[:3])
    with pytest.raises(TsgraftError, match=r"'opened'.*times_across=true.*times_across=false"):
        read(frame)
    check(read(frame, times_across=True), DAYS)
    assert read(frame, times_across=False).values.shape == (3, 20)
    assert read(across(YEARS, date=DAYS[:3]).to_csv(index=False)).values.shape == (3, 20)


def test_numbered_columns_are_series(read):
    for frame in (
        pd.DataFrame(np.ones((3, 2300))),
        across(YEARS, timestamp=[1_600_000_000, 1_600_000_060, 1_600_000_120]),
        across([f"t{number}" for number in range(1, 21)], state=["on", "on", "off"]),
    ):
        assert read(frame).ticks.tolist() == [0, 1, 2]


def test_a_row_for_each_year_and_a_column_for_each_month(read):
    grid = pd.DataFrame(VALUES[:, :12], columns=MONTHS[:12].strftime("%b"))
    table = read(grid.assign(Year=[2021, 2022, 2023], Annual=1.5).to_csv(index=False))
    assert table.values.ravel().tolist() == VALUES[:, :12].ravel().tolist()
    assert (table.ids, table.schema.freq, table.times(table.ticks)[0]) == (None, "MS", MONTHS[0])
    turned = grid.set_axis([2021, 2022, 2023]).T.rename_axis("Month").to_csv()
    for other in read(turned), read(turned, saved(read(turned))):
        np.testing.assert_array_equal(other.values, table.values)
        assert other.times(other.ticks).equals(table.times(table.ticks))
    with pytest.raises(TsgraftError, match="times of no year"):
        read(grid.assign(Region=[*"ABC"]))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Price,Close,Volume\nTicker,ABC,ABC\nDate,,", ("Close", "Volume")),
        ("Ticker,7203.T,7203.T\nPrice,Close,Volume\nDate,,", ("Close", "Volume")),
        ("Price,Close,Close\nTicker,ABC,XYZ\nDate,,", ("ABC", "XYZ")),
        ("Price,Close\nTicker,ABC\nDate,", ("Close",)),
        ("Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,", ("Close A", "Close B", "Open A", "Open B")),
        ("Report\n,Sales,,Cost,\nDate,N,S,N,S", ("Sales N", "Sales S", "Cost N", "Cost S")),
        ("Date,heat,rain\n,°C,mm", ("heat", "rain")),
        ("Date,heat,rain\nyyyy-mm-dd,degC,mm", ("heat", "rain")),
        ("Date,heat,rain\nTS,degC,mm\n,Avg,Tot", ("heat", "rain")),
    ],
)
def test_a_header_of_several_rows(header, names, read):
    values = VALUES.reshape(-1, 4)[:, : len(names)]
    table = read(f"{header}\n{pd.DataFrame(values, DAYS[:15]).to_csv(header=False)}")
    assert (table.schema.targets, table.schema.time_column) == (names, "Date")
    np.testing.assert_array_equal(table.values, values)


def test_stray_cells_without_a_name_are_left_out(clean, read, assert_clean):
    text = clean.assign(**{"": [None] * 3 + [17] + [None] * 56}).to_csv(index=False)
    for source in text, text + ",,,4\n", text.replace(",", ", "), pd.read_csv(StringIO(text)):
        assert_clean(table := read(source))
        assert "has no name" in str(table.notes)
    assert read(clean.assign(**{"": 5}).to_csv(index=False)).values.shape == (60, 3)


@pytest.mark.parametrize("cell", ["H4", "F20000", "XFD3", "XFD1048576"])
def test_a_stray_cell_in_a_workbook(cell, clean, read, assert_clean, tmp_path):
    clean.to_excel(path := tmp_path / "book.xlsx", index=False, sheet_name="Data")
    book = openpyxl.load_workbook(path)
    book["Data"][cell] = 17
    book["Data"]["XFC1048570"].number_format = "0.0"  # formatted, but empty
    book.save(path)
    if cell == "XFD1048576":
        with pytest.raises(TsgraftError, match=r"'Data'.*XFD1048576.*limit"):
            read(path)
    else:
        assert_clean(read(path))


def test_line_ends_in_a_packed_file(clean, read, assert_clean, tmp_path, monkeypatch):
    def packed(text):
        (path := tmp_path / "data.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
        return path

    assert_clean(read(packed(clean.to_csv(index=False, lineterminator="\r"))))
    for text in "1," * 600_000, "x\n" + "1\n" * 200 + "1" * 2**25:
        with pytest.raises(TsgraftError, match="line of more than 1,000,000"):
            read(packed(text))
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with pytest.raises(TsgraftError, match="rows, and the limit is 100"):
        read(packed("x\r" + "1\r" * 500))

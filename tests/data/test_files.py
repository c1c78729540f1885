import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading import limits


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def inserted(text, line, new):
    lines = text.splitlines()
    return "\n".join([*lines[:line], new, *lines[line:]])


def grouped(frame):
    return frame.assign(sales=frame.sales.map("{:,.0f}".format), price=frame.price.map("{:,.2f}".format))


SPELLINGS = {
    "tabs": lambda f: csv(f, sep="\t"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands commas": lambda f: csv(grouped(f)),
    "thousands points": lambda f: csv(grouped(f), sep=";").translate(str.maketrans(",.", ".,")),
    "currency": lambda f: csv(f.assign(price=f.price.map(lambda x: f"(€{-x})" if x < 0 else f"€{x}"))),
    "units": lambda f: csv(f.assign(price=f.price.map("{} kg".format))),
    "mark and crlf": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "title": lambda f: "Sales, by day, in euros, net\nExported,2024-01-01\n\n" + csv(f),
    "padded title": lambda f: "Report 2023;;\n;;\n" + csv(f, sep=";", decimal=","),
    "empty rows": lambda f: inserted(inserted(csv(f), 9, ""), 20, ",,") + "\n  \n\n",
    "footer": lambda f: csv(f) + "Total,1,2\n\nSource: the shop\n",
    "repeated header": lambda f: inserted(csv(f), 30, "date,sales,price"),
    "repeated row": lambda f: csv(pd.concat([f, f[5:6]])),
    "spaces": lambda f: csv(f).replace(",", " , "),
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "shuffled, time last": lambda f: csv(f.sample(frac=1, random_state=0)[["sales", "price", "date"]]),
    "row numbers": lambda f: f.to_csv(),
    "text column": lambda f: csv(f.assign(remark='a "b",\nc')),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_saved_file_reads_as_the_clean_one(spelling, clean, read, assert_clean):
    assert_clean(read(SPELLINGS[spelling](clean)))


FRAMES = {
    "index": lambda f: f.set_index("date"),
    "unnamed index": lambda f: f.set_index("date").rename_axis(None),
    "periods": lambda f: f.set_index("date").to_period("D"),
    "objects": lambda f: f.assign(date=f.date.dt.date).astype(object),
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda f: f.astype({"date": str}).astype({"date": "category"}),
    "polars": pl.from_pandas,
    "lazy polars dates": lambda f: pl.from_pandas(f).with_columns(pl.col("date").dt.date()).lazy(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind, clean, read, assert_clean):
    assert_clean(read(FRAMES[kind](clean)))


def test_a_file_name_is_not_a_pattern(clean, read, assert_clean, tmp_path):
    clean[:9].to_parquet(tmp_path / "it's 1.parquet")
    clean.set_index("date").to_parquet(tmp_path / "it's [1].parquet")
    assert_clean(read(tmp_path / "it's [1].parquet"))


def test_workbooks(clean, read, assert_clean, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        as_text = grouped(clean).map(
            lambda x: x.translate(str.maketrans(",.", ".,")) if isinstance(x, str) else x
        )
        as_text.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
    assert_clean(read(path))
    with pd.ExcelWriter(path, mode="a") as book:
        clean.assign(sales="?", price=1).to_excel(book, sheet_name="More", index=False)
    with pytest.raises(TsgraftError, match=r"'Data', 'More'.*data\.sheet"):
        read(path)
    assert_clean(read(path, sheet="Data"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_very_large_and_very_small_values_keep_their_digits(suffix, clean, read, tmp_path):
    frame = clean.assign(sales=1e9 + np.arange(60) / 1024, price=clean.price * 1e-12)
    path = tmp_path / f"data.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    np.testing.assert_allclose(read(path).values, frame[["sales", "price"]], rtol=1e-15)


def test_names_are_tidied_and_left_out_columns_are_named(read):
    table = read("date, Cafe\u0301  sales ,city,blank\n2020-01-01,1,Oslo,\n2020-01-02,2,Rome,\n")
    assert table.schema.targets == ("Café sales",)
    assert "'city'" in str(table.notes) and "'blank'" in str(table.notes)


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("x\n1,5\n2\n3,25\n", ("x",), [[1.5], [2], [3.25]]),
        ('x\n1\n""\n\n3\n', ("x",), [[1], [np.nan], [3]]),
        ("5,1\n2,7\n", ("column 1", "column 2"), [[5, 1], [2, 7]]),
        ("when,7\nJan 2020,5\nFeb 2020,6\n", ("7",), [[5], [6]]),
        ("shop,x\nMarket 11,5\nMarket 12,6\nMarket 19,7\n", ("x",), [[5], [6], [7]]),
        ("0,1\n2,7\n4,4\n", ("0", "1"), [[2, 7], [4, 4]]),
        ("date,0,1\n2020-01-01,5,6\n2020-01-02,7\n", ("0", "1"), [[5, 6], [7, np.nan]]),
        ("a,b\n1,n/a\n#DIV/0!,2\n", ("a", "b"), [[1, np.nan], [np.nan, 2]]),
        (
            "T,time\n20,3.5\n21,9.1\n20,0.4\n23,1.1\n",
            ("T", "time"),
            [[20, 3.5], [21, 9.1], [20, 0.4], [23, 1.1]],
        ),
    ],
)
def test_small_layouts(text, names, values, read):
    table = read(text)
    assert table.schema.targets == names
    np.testing.assert_array_equal(table.values, values)


@pytest.mark.parametrize(
    ("text", "message", "cure", "values"),
    [
        (
            "a,b\n1,2\n\n3,oops\n5,6\n",
            "Row 4 has 'oops' in the column 'b'",
            {"missing": "oops"},
            [2, np.nan, 6],
        ),
        ("when,b\nJan 2020,oops\nFeb 2020,1\nMar 2020,2\n", "Row 2 has 'oops'", {"skip_rows": [2]}, [1, 2]),
        ("a,b\n1,2\n3,inf\n", "Row 3 has 'inf'", {"missing": ["inf"]}, [2, np.nan]),
        (
            "Title\na,b\n1,2\n\n3,4,5\n6,7\n8,9\n",
            "Row 5 has more than the 2 cells",
            {"skip_rows": 5},
            [2, 7, 9],
        ),
        ("a\tb\n1\t1,234\n2\t5,678\n", "Row 2 has '1,234'", {"decimal": "point"}, [1234, 5678]),
        ("a;b\n1;987\n2;1.234\n", "Row 3 has '1.234'", {"decimal": "comma"}, [987, 1234]),
        (
            "t,b\n1,1\n2,2\n2,4\n3,5\n",
            "Row 3 has '2'.*row 4.*2 in one and 4",
            {"duplicates": "mean"},
            [1, 3, 5],
        ),
    ],
)
def test_a_refusal_names_the_row_and_the_option_that_settles_it(text, message, cure, values, read):
    with pytest.raises(TsgraftError, match=rf"{message}.*data\.{next(iter(cure))}"):
        read(text)
    np.testing.assert_array_equal(read(text, **cure).values[:, -1], values)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows"),
        ("a,b\n1,sun\n2,rain\n", {"targets": "b"}, "Row 2 has 'sun'.*must hold numbers"),
        ("a,b\n", {}, "no rows"),
        ("a,b\nx,y\nz,w\n", {}, "No column of numbers"),
        ("a,b\n1,\n2,\n", {"targets": ["a", "b"]}, "'b' is empty"),
        ("sales,b\n1,2\n", {"targets": "sale"}, "Is it 'sales'"),
        ("a,b\n1,2\n", {"targets": "a", "past_covariates": "a"}, "'a' is named twice"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', {}, "Row 3 opens a quote"),
        ("a,b\n1,2\n", {"duplicates": "avg"}, "mean, sum, first, last"),
        ("a,b\n1,2\n", {"timezone": "Mars"}, "not a time zone"),
        ("date,b\n2020-01-01,2\n2020-01-02,3\n", {"freq": "often"}, "not a known frequency"),
    ],
)
def test_unusable_input(text, options, message, read):
    with pytest.raises(TsgraftError, match=message):
        read(text, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(encoding, read, tmp_path):
    path = tmp_path / "old.csv"
    path.write_text("Umsätze,b\n1,2\n", encoding)
    with pytest.raises(TsgraftError, match=rf"data\.encoding={encoding}"):
        read(path)
    assert read(path, encoding=encoding).schema.targets == ("Umsätze", "b")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv", "absent.csv"])
def test_a_broken_file_is_named(name, read, tmp_path):
    if name.startswith("a."):
        (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(TsgraftError, match=name):
        read(tmp_path / name)


def test_limits(read, monkeypatch, tmp_path):
    with pytest.raises(TsgraftError, match="5,001 columns"):
        read("\n".join([",".join(["x"] * 5001), ",".join(["1"] * 5001)]))
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    frame = pd.DataFrame({"x": np.ones(500)})
    frame.to_parquet(tmp_path / "big.parquet")
    for source in frame, csv(frame), tmp_path / "big.parquet":
        with pytest.raises(TsgraftError, match="rows, and the limit is 100"):
            read(source)


def test_reading_does_not_import_torch():
    check = "import sys, tsgraft.data.reading; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"

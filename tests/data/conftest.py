import numpy as np
import pandas as pd
import pytest

from tsgraft.data.reading import ReadOptions, read_table


@pytest.fixture
def clean():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "date": pd.date_range("2023-01-05", periods=60),
            "sales": random.integers(500, 30_000, 60).astype(float),
            "price": random.normal(0, 2000, 60).round(2),
        }
    )


@pytest.fixture
def read(tmp_path):
    """Reads a frame, a path, or the text of a file."""

    def read(source, schema=None, **options):
        if isinstance(source, str):
            (tmp_path / "data.csv").write_bytes(source.encode())
            source = tmp_path / "data.csv"
        return read_table(source, ReadOptions(**options), schema)

    return read


@pytest.fixture
def assert_clean(clean):
    def check(table):
        assert table.schema.targets == ("sales", "price")
        np.testing.assert_array_equal(table.values, clean[["sales", "price"]])
        assert list(table.times(table.ticks)) == list(clean.date)

    return check

"""A path, opened by the reader for its kind."""

import csv
from pathlib import Path

import pyarrow as pa

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells, from_frame
from tsgraft.data.reading.delimited import read_delimited
from tsgraft.data.reading.limits import require_within_limits
from tsgraft.data.reading.options import ReadOptions


def from_file(path: Path, options: ReadOptions) -> Cells:
    if not path.is_file():
        raise TsgraftError(f"There is no file at {path.absolute()}. Give a local file with data.path=.")
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            from tsgraft.data.reading.excel import read_workbook

            return read_workbook(path, options)
        return read_delimited(path, options)
    except (UnicodeError, pa.ArrowException, csv.Error, OSError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise TsgraftError(
                f"{path} is not {options.encoding or 'utf-8'} text. Save it as 'CSV UTF-8', or name its encoding: "
                "data.encoding=cp1252 for Excel's plain CSV, data.encoding=utf-16 for its Unicode text."
            ) from error
        raise TsgraftError(f"{path} cannot be read as CSV, TSV, Parquet or Excel: {error}") from error


def _read_parquet(path: Path) -> Cells:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        file = ParquetFile(stream)
        require_within_limits(file.metadata.num_rows, file.metadata.num_columns, str(path))
        return from_frame(file.read())

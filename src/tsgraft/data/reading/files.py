"""A file or a frame, opened by the reader for its kind."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.core.errors import TsgraftError, require
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.delimited import read_delimited
from tsgraft.data.reading.limits import require_within_limits
from tsgraft.data.reading.options import ReadOptions


def opened(source: Any, options: ReadOptions) -> Cells:
    is_path = isinstance(source, str | PathLike)
    return _from_file(Path(source).expanduser(), options) if is_path else _from_frame(source)


def _from_file(path: Path, options: ReadOptions) -> Cells:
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
        return _from_frame(file.read())


def _from_frame(source: Any) -> Cells:
    """Rows are numbered from 0, as `iloc` numbers them."""
    frame = _as_pandas(source)
    cells = Cells({}, np.arange(len(frame)))
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is None and frame.index.nlevels == 1 and index.dtype.kind in "iuf":
            continue
        if name is None or name not in frame.columns:
            dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
            unnamed = "time" if dated and "time" not in frame.columns else f"index {level}"
            name = cells.add(unnamed if name is None else name, _plain(index))
            cells.labels.add(name)
            cells.own[name] = index.array
    for name, column in frame.items():
        floats = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
        plain = pd.Index(column.to_numpy(float), copy=False) if floats else _plain(pd.Index(column))
        cells.own[cells.add(name, plain)] = column.array
    cells.drop_strays([name for name in cells.columns if name.startswith("Unnamed: ")])
    return cells


def _as_pandas(frame: Any) -> pd.DataFrame:
    if type(frame).__module__.startswith("polars"):
        frame = (frame.to_frame() if hasattr(frame, "to_frame") else frame).lazy().collect().to_arrow()
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    require(
        isinstance(frame, pd.DataFrame | pa.Table),
        f"Expected a pandas or polars frame, not {type(frame).__name__}.",
    )
    require_within_limits(*frame.shape)
    return frame.to_pandas(date_as_object=False) if isinstance(frame, pa.Table) else frame


def _plain(column: pd.Index) -> pd.Index:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Index(np.asarray(column))
    if isinstance(column, pd.PeriodIndex):
        return column.to_timestamp()
    if isinstance(column, pd.TimedeltaIndex):
        return column.total_seconds()
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        return pd.DatetimeIndex(pa.array(column).to_pandas(date_as_object=False))
    if isinstance(column, pd.DatetimeIndex) or column.dtype.kind in "iufb":
        return column
    return column.astype("str")

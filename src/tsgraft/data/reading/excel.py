"""Excel and OpenDocument workbooks, as text cells."""

import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells, quoted
from tsgraft.data.reading.header import HEAD_ROWS, find_header
from tsgraft.data.reading.layout import sheet_cells
from tsgraft.data.reading.limits import require_within_limits
from tsgraft.data.reading.options import ReadOptions
from tsgraft.data.reading.sheet_size import require_compact, require_unpackable


def read_workbook(path: Path, options: ReadOptions) -> Cells:
    try:
        require_unpackable(path)
        book = fastexcel.read_excel(path)
        name = _choose_sheet(path, book, options.sheet)
        require_compact(path, name)
        grid = _load(book, name, "string")
        grid = grid.select([place for place, column in enumerate(grid.columns) if _filled(column)])
        numbers = _load(book, name, "float")
    except (fastexcel.FastExcelError, BadZipFile, ParseError, KeyError, zlib.error) as error:
        raise TsgraftError(f"{path} cannot be read as a workbook: {error}") from error
    if not grid.num_columns:
        raise TsgraftError(f"The sheet {name!r} of {path} is empty. Choose another with data.sheet.")
    require_within_limits(grid.num_rows, grid.num_columns, str(path))
    columns = [_with_all_digits(grid[column], numbers[column]) for column in grid.column_names]
    head = zip(*(column[:HEAD_ROWS].fill_null("").to_pylist() for column in columns), strict=True)
    names, above = find_header(list(head), options.header_row)
    cells = sheet_cells(names, [column[above:] for column in columns], above)
    if options.sheet is None and len(book.sheet_names) > 1:
        cells.notes.append(f"The sheet {name!r} was read. Choose another with data.sheet.")
    return cells


def _with_all_digits(text: pa.ChunkedArray, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read as text, a number keeps only nine decimals."""
    shown = pc.if_else(pc.match_substring_regex(text, r"^-?[0-9]+(\.[0-9]+)?$"), text, None)
    rounded = pc.not_equal(shown.cast(pa.float64()), numbers).fill_null(False)
    return pc.if_else(rounded, numbers.cast(pa.string()), text)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pa.Table:
    return pa.table(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_arrow())


def _filled(column: pa.ChunkedArray) -> int:
    return len(column) - column.null_count


def _choose_sheet(path: Path, book: fastexcel.ExcelReader, wanted: str | int | None) -> str:
    """The named or numbered sheet; by default the one that is far larger than the others."""
    names = book.sheet_names
    if wanted is not None:
        choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if str(wanted) not in choices:
            raise TsgraftError(f"data.sheet={wanted} is not in the workbook. Its sheets are {quoted(names)}.")
        return choices[str(wanted)]
    if len(names) == 1:
        return names[0]
    for name in names:
        require_compact(path, name)
    heights = {name: max(map(_filled, _load(book, name, "string").columns), default=0) for name in names}
    tables = [name for name in names if 4 * heights[name] >= max(heights.values())]
    if len(tables) > 1:
        raise TsgraftError(f"The sheets {quoted(tables)} all hold data. Choose one with data.sheet=NAME.")
    return tables[0]

"""Excel and OpenDocument workbooks, as text cells."""

from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading.cells import Cells, quoted
from tsgraft.data.reading.layout import HEAD_ROWS, find_header, sheet_cells
from tsgraft.data.reading.limits import require_within_limits
from tsgraft.data.reading.options import ReadOptions


def read_workbook(path: Path, options: ReadOptions) -> Cells:
    try:
        book = fastexcel.read_excel(path)
        name = _choose_sheet(book, options.sheet)
        text = _load(book, name, "string")
        require_within_limits(text.height, text.width, str(path))
        grid = pa.table(text.to_arrow())
        numbers = _load(book, name, "float").to_arrow()
    except fastexcel.FastExcelError as error:
        raise TsgraftError(f"{path} cannot be read as a workbook: {error}") from error
    if not grid.num_columns:
        raise TsgraftError(f"The sheet {name!r} of {path} is empty. Choose another with data.sheet.")
    columns = list(map(_with_all_digits, grid.columns, numbers.columns))
    head = zip(*(column[:HEAD_ROWS].fill_null("").to_pylist() for column in columns), strict=True)
    names, above = find_header(list(head), options.header_row)
    cells = sheet_cells(names, [column[above:] for column in columns], above)
    if options.sheet is None and len(book.sheet_names) > 1:
        cells.notes.append(f"The sheet {name!r} was read. Choose another with data.sheet.")
    return cells


def _with_all_digits(text: pa.ChunkedArray, numbers: pa.Array) -> pa.ChunkedArray:
    """Read as text, a number keeps only nine decimals."""
    shown = pc.if_else(pc.match_substring_regex(text, r"^-?[0-9]+(\.[0-9]+)?$"), text, None)
    rounded = pc.not_equal(shown.cast(pa.float64()), numbers).fill_null(False)
    return pc.if_else(rounded, numbers.cast(pa.string()), text)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | int | None) -> str:
    """The named or numbered sheet; by default the one that is far larger than the others."""
    names = book.sheet_names
    if wanted is not None:
        choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if str(wanted) not in choices:
            raise TsgraftError(f"data.sheet={wanted} is not in the workbook. Its sheets are {quoted(names)}.")
        return choices[str(wanted)]
    if len(names) == 1:
        return names[0]
    heights = {name: _load(book, name, "string").height for name in names}
    tables = [name for name in names if 4 * heights[name] >= max(heights.values())]
    if len(tables) > 1:
        raise TsgraftError(f"The sheets {quoted(tables)} all hold data. Choose one with data.sheet=NAME.")
    return tables[0]

"""CSV and TSV files, as text cells."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading import limits
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.header import HEAD_ROWS, find_header
from tsgraft.data.reading.layout import sheet_cells
from tsgraft.data.reading.options import ReadOptions

_BLOCK_BYTES = 2**24
_MOST_FAULTS = 100_000  # more than anyone lists in data.skip_rows


def read_delimited(path: Path, options: ReadOptions) -> Cells:
    encoding = options.encoding or "utf-8"
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as text:
        bounded = iter(lambda: text.readline(limits.MAX_LINE + 1), "")
        lines = [line.removeprefix("\ufeff") for line in islice(bounded, HEAD_ROWS)]
    _require_line_ends(path, max(map(len, lines), default=0))
    separator = options.separator or _find_separator(lines)
    reader = csv.reader(lines, delimiter=separator)
    numbered = [(row, reader.line_num) for row in reader]
    head = [row for row, _ in numbered]
    names, above = find_header(head, options.header_row)
    widths = [len(row) for row in head[above:] if row]
    if not widths:
        raise TsgraftError(f"{path} has no rows of data.")
    width = max(mode(widths), len(names or ()))
    _require_small_enough(path, width)
    body, uneven = _read_body(path, encoding, separator, width, numbered[above - 1][1] if above else 0)
    return _cells_of(body, uneven, names, above, separator)


def _cells_of(
    body: pa.Table, uneven: dict[int, list[str]], names: list[str] | None, above: int, separator: str
) -> Cells:
    allowed = len(names) if names else body.num_columns
    overfull = [place for place, row in uneven.items() if any(cell.strip() for cell in row[allowed:])]
    body = _with_uneven_rows(body, uneven)
    for column in body.columns[allowed:]:
        overfull.extend(np.flatnonzero(column.is_valid()))
    if any((column[-1].as_py() or "").count("\n") > 1 for column in body.columns):
        raise TsgraftError(f"Row {len(body) + above} opens a quote that is never closed. Remove or close it.")
    cells = sheet_cells(names, body.columns[:allowed], above)
    cells.separator = separator
    for row in sorted({int(place) + above + 1 for place in overfull})[:_MOST_FAULTS]:
        cells.faults[row] = (
            f"Row {row} has more than the {allowed} cells of the header. Put quotes around a cell that holds "
            f"{separator!r}, or set data.separator, data.header_row or data.skip_rows=[{row}]."
        )
    short = np.intersect1d(cells.rows, [at + above + 1 for at, row in uneven.items() if len(row) < allowed])
    if len(short):
        cells.notes.append(
            f"Rows with too few cells, whose last columns count as missing: {len(short):,}, first row {short[0]}."
        )
    return cells


def _find_separator(lines: list[str]) -> str:
    """The comma comes last, because it also occurs inside numbers."""
    lines = [line.strip("\r\n") for line in lines if line.strip()]
    later = lines[len(lines) // 2 :]
    for separator in "\t;|":
        if 2 * sum(len(row) > 1 for row in csv.reader(later, delimiter=separator)) > len(later):
            return separator
    numbers = [bool(re.fullmatch(r"\s*[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?\s*", line)) for line in lines]
    start = numbers.index(True) if any(numbers) else 0
    one_column_of_decimal_commas = start > 0 and "," not in lines[start - 1] and "," in "".join(later)
    return ";" if one_column_of_decimal_commas else ","


def _require_small_enough(path: Path, width: int) -> None:
    """Counts lines, which takes far less time and memory than parsing them."""
    rows, size = -HEAD_ROWS, 0
    with pa.input_stream(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            ends = block.count(b"\n") or block.count(b"\r")
            rows, size = rows + ends, size + len(block)
            _require_line_ends(path, len(block) // (ends + 1))
            limits.require_within_limits(rows, width, str(path))
            limits.require_at_most(size, limits.MAX_TEXT, "bytes of text", str(path))


def _require_line_ends(path: Path, length: int) -> None:
    if length > limits.MAX_LINE:
        raise TsgraftError(
            f"{path} has a line of more than {limits.MAX_LINE:,} characters, which is the limit. "
            "Give a table with one row on each line."
        )


def _read_body(
    path: Path, encoding: str, separator: str, width: int, skipped_lines: int
) -> tuple[pa.Table, dict[int, list[str]]]:
    """The rows of the expected width, and by position those of any other."""
    uneven = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - skipped_lines - 1] = row.text
        return "skip" if len(uneven) <= limits.MAX_UNEVEN_ROWS else "error"

    names = [str(place) for place in range(width)]
    body = pyarrow.csv.read_csv(
        path,
        # Only a read on one thread tells the number of an uneven row.
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=skipped_lines,
            column_names=names,
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=width > 1,  # a lone "" is a missing value, not an empty row
        ),
    )
    return body, {place: next(csv.reader([text], delimiter=separator)) for place, text in uneven.items()}


def _with_uneven_rows(body: pa.Table, uneven: dict[int, list[str]]) -> pa.Table:
    if not uneven:
        return body
    columns = [
        [row[place].strip(" ") or None if place < len(row) else None for row in uneven.values()]
        for place in range(body.num_columns)
    ]
    was_uneven = np.zeros(len(body) + len(uneven), bool)
    was_uneven[list(uneven)] = True
    source = np.argsort(np.argsort(was_uneven, kind="stable"))
    return pa.concat_tables([body, pa.table(columns, schema=body.schema)]).take(source)

"""The size of an Excel sheet, seen before it is parsed: the parser aborts the process if memory runs out."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from tsgraft.core.errors import TsgraftError
from tsgraft.data.reading import limits

_BLOCK_BYTES = 2**24
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^<>/]*>\s*<[^/]')


def require_unpackable(path: Path) -> None:
    if is_zipfile(path):
        with ZipFile(path) as book:
            size = sum(part.file_size for part in book.infolist())
        limits.require_at_most(size, limits.MAX_SHEET_TEXT, "bytes when unpacked", str(path))


def require_compact(path: Path, sheet: str) -> None:
    """A sheet is held as the whole rectangle up to its farthest cells, however empty that is."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    last_in: dict[bytes, bytes] = {}  # each column's last filled row
    with ZipFile(path) as book, book.open(_part_of(book, sheet)) as text:
        tail = b""
        while block := text.read(_BLOCK_BYTES):
            last_in.update(_FILLED_CELL.findall(tail + block))
            tail = block[-200:]
    if not last_in:
        return
    right, low = max(last_in, key=_column_number), max(last_in, key=lambda column: int(last_in[column]))
    if (area := _column_number(right) * int(last_in[low])) > limits.MAX_SHEET_CELLS:
        farthest = " and ".join(dict.fromkeys((column + last_in[column]).decode() for column in (right, low)))
        raise TsgraftError(
            f"The sheet {sheet!r} of {path} reaches to {farthest}, so it spans {area:,} cells, and the limit "
            f"is {limits.MAX_SHEET_CELLS:,}. Clear any stray cell there, or save the table as CSV or Parquet."
        )


def _part_of(book: ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    named = {entry.get("name"): entry for entry in sheets}[sheet]
    link = next(value for key, value in named.items() if key.endswith("}id"))
    target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))

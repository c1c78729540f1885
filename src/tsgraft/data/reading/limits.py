"""The largest table that is read."""

from tsgraft.core.errors import TsgraftError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000
MAX_LINE = 1_000_000  # characters
MAX_TEXT = 4 * 10**9  # bytes of a text file, unpacked
MAX_UNEVEN_ROWS = 1_000_000  # each is parsed in Python
MAX_SHEET_TEXT = 10**9  # bytes of a workbook, unpacked
MAX_SHEET_CELLS = 50_000_000  # up to the last filled row and column, as the empty ones are held too


def require_within_limits(rows: int, columns: int, what: str = "The data") -> None:
    require_at_most(columns, MAX_COLUMNS, "columns", what)
    require_at_most(rows, MAX_ROWS, "rows", what)
    require_at_most(rows * columns, MAX_CELLS, "cells", what)


def require_at_most(size: int, limit: int, unit: str, what: str) -> None:
    if size > limit:
        raise TsgraftError(
            f"{what} has at least {size:,} {unit}, and the limit is {limit:,}. "
            "Bring fewer rows or columns, or sum it to a coarser frequency."
        )

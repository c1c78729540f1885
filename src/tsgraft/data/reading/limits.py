"""The largest table that is read."""

from tsgraft.core.errors import TsgraftError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000


def require_within_limits(rows: int, columns: int, what: str = "The data") -> None:
    sizes = ("columns", columns, MAX_COLUMNS), ("rows", rows, MAX_ROWS), ("cells", rows * columns, MAX_CELLS)
    for unit, size, limit in sizes:
        if size > limit:
            raise TsgraftError(
                f"{what} has at least {size:,} {unit}, and the limit is {limit:,}. "
                "Bring fewer rows or columns, or sum it to a coarser frequency."
            )

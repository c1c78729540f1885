"""Whether a table's times run across its header, and which columns hold them."""

import re

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, is_text, quoted
from tsgraft.data.reading.dates import MONTH_NAME, is_month
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.periods import times_among
from tsgraft.data.reading.time_column import find_time_columns, is_counter
from tsgraft.data.reading.time_names import unit_of

_FEWEST = 3  # columns named by a time, for the layout to be taken without being asked for
_YEARLESS = re.compile(rf"(?i)(\d\d?\W*)?({MONTH_NAME})\W*\d?|\d\d?/\d\d?")
_STEP = re.compile(r"(?i)(?:d|day|w|wk|week|m|month|t|p|period|step)?[ _]?(\d+)")


def times_across(cells: Cells, options: ReadOptions, saved: Schema | None) -> dict[str, str]:
    """The columns that each hold one time, with that time's spelling. Empty if time runs down the table."""
    names, declined = list(cells.columns), options.times_across is False or options.time_column is False
    if declined or (saved and not _lacks_time(cells, saved)):
        return {}
    if len(months := [*filter(is_month, names)]) >= 12 and "year" in map(unit_of, names):
        return dict(zip(months, months, strict=True))
    if any(map(cells.match, listed(options.time_column))):
        return {}
    dates = times_among(names) if options.date_format is None else _in_format(names, options.date_format)
    steps = {name: step[1] for name in names if (step := _STEP.fullmatch(name))}
    return dates or steps if saved or options.times_across else _unasked(cells, dates, steps, options)


def _in_format(names: list[str], date_format: str) -> dict[str, str]:
    times = pd.to_datetime(names, format=date_format, errors="coerce", utc=True)
    return {name: name for name in pd.Index(names)[times.notna()]}


def _unasked(
    cells: Cells, dates: dict[str, str], steps: dict[str, str], options: ReadOptions
) -> dict[str, str]:
    """The `dates` or the numbered `steps` of a header, where nothing speaks against their being the time."""
    if options.targets is not None and all(map(cells.match, listed(options.targets))):
        return {}
    # Among columns that are numbered up to 3000, some look like years.
    numbered = sum(bool(re.search(r"\d", name)) for name in cells.columns.keys() - dates)
    if len(dates) >= max(_FEWEST, numbered):
        return {} if _runs_down(cells, dates, options) else dates
    yearless = [*filter(_YEARLESS.fullmatch, cells.columns)]
    if max(len(steps), len(yearless)) <= _FEWEST or find_time_columns(cells, set(steps), [], None):
        return {}
    require(
        len(yearless) <= _FEWEST,
        f"The columns {quoted(yearless, 3)} are times of no year. Add the year to each; "
        "if each column is a series, set data.times_across=false.",
    )
    # Sensors are numbered too, but then no column of words names each row.
    named = any(_names_each_row(cells.columns[name]) for name in cells.columns.keys() - steps)
    return steps if named and (np.diff(np.array([*steps.values()], float)) == 1).all() else {}


def _lacks_time(cells: Cells, saved: Schema) -> bool:
    """Whether a model's one target and its time may be what runs across."""
    if not saved.time_column or len(saved.targets) > 1 or cells.match(saved.targets[0]):
        return False
    return not all(map(cells.match, (saved.time_column, *saved.time_parts)))


def _runs_down(cells: Cells, dates: dict[str, str], options: ReadOptions) -> bool:
    """Whether the table has a time column of its own, so that the `dates` in its header are just names."""
    own = next(iter(find_time_columns(cells, set(dates), [], options.date_format)), None)
    if own is None or (is_counter(cells, own, []) and own.lower() not in ("t", "time", "step", "year")):
        return False
    # Beside a column of times, 2001 and 2002 are the numbers of stations or products.
    numbers = all(map(str.isdigit, dates)) or all(map(str.isdigit, dates.values()))
    if numbers and (own == next(iter(cells.columns)) or cells.columns[own].is_unique):
        return True
    raise TsgraftError(
        f"Both the column {own!r} and the names {quoted(list(dates), 3)} are times. If each row is a series, "
        "set data.times_across=true; if each column is, set data.times_across=false."
    )


def _names_each_row(column: pd.Index) -> bool:
    return is_text(column) and column.is_unique and bool(column.str.contains(r"^[^\W\d]").all())

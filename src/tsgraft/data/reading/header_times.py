"""Whether a table's times run across its header, and which columns hold them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, is_text, quoted
from tsgraft.data.reading.dates import MONTH_NAME, SPREADSHEET_EPOCH, read_dates
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.periods import period_starts, plain_years, range_starts
from tsgraft.data.reading.time_column import find_time_columns, is_counter, unit_of

_FEWEST = 3  # columns named by a time, for the layout to be taken without being asked for
_MAY_BE_TIME = re.compile(
    rf"(?i)(1[6-9]|2[01])\d\d|\d[-./]\d\d?[-./]\d|({MONTH_NAME}|q[1-4]|\dq|w\d\d?)\W*\d\d|\d\W*({MONTH_NAME}|q\d)"
)
_YEARLESS = re.compile(rf"(?i)(\d\d?\W*)?({MONTH_NAME})\W*\d?|\d\d?/\d\d?")
_STEP = re.compile(r"(?i)(?:d|day|w|wk|week|m|month|t|p|period|step)?[ _]?(\d+)")


def names_of_times(names: Sequence[str]) -> dict[str, str]:
    """The names that are dates or years, each with its spelling for a time column."""
    days = [name for name in names if re.fullmatch(r"[345]\d{4}", name)]
    if len(days) > _FEWEST and np.isin(np.diff(np.array(days, int)), (1, 3, 7, 28, 29, 30, 31)).all():
        return {name: str(SPREADSHEET_EPOCH + int(name)) for name in days}
    given = [name for name in names if _MAY_BE_TIME.search(name)]
    if not given:
        return {}
    text = pd.Index(given, dtype="str").str.replace(r"^X(\d)| ?(\*+|\([a-zA-Z]\))$", r"\1", regex=True)
    prefixes = text.str.extract(r"^([^\W\d]\D*[_ ])\d{4}", expand=False)
    if prefixes.nunique() == 1 and not is_month(prefix := prefixes.dropna()[0].strip("_ ")):
        text = text.str.removeprefix(prefix).str.lstrip("_ ")  # sales_2020
    # Each is judged among its like, as a label such as "Change 2020-21" may stand beside them.
    shapes = text.str.replace(r"\d+\W*", "0", regex=True).str.replace(r"[^\W\d]+\W*", "a", regex=True)
    alike = np.asarray(shapes == shapes.value_counts().index[0])
    spelled = period_starts(range_starts(plain_years(text[alike])), "")[0]
    read = np.any([~np.isnat(times) for times in read_dates(spelled).by_order.values()], axis=0)
    return dict(zip(np.array(given)[alike][read].tolist(), text[alike][read], strict=True))


def times_across(cells: Cells, options: ReadOptions, saved: Schema | None) -> dict[str, str]:
    """The columns that each hold one time, with that time's spelling. Empty if time runs down the table."""
    names = list(cells.columns)
    if (
        options.times_across is False
        or options.time_column is False
        or (saved and not _lacks_time(cells, saved))
    ):
        return {}
    months = [name for name in names if is_month(name)]
    if len(months) >= 12 and "year" in map(unit_of, names):
        return dict(zip(months, months, strict=True))
    if any(cells.match(name) for name in listed(options.time_column)):
        return {}
    if options.date_format:
        readable = pd.to_datetime(names, format=options.date_format, errors="coerce", utc=True).notna()
        dates = {name: name for name in np.array(names)[readable].tolist()}
    else:
        dates = names_of_times(names)
    steps = {name: step[1] for name in names if (step := _STEP.fullmatch(name))}
    if saved is not None or options.times_across:
        return dates or steps
    if options.targets is not None and all(cells.match(name) for name in listed(options.targets)):
        return {}
    # Among columns that are numbered up to 3000, some look like years.
    numbered = sum(bool(re.search(r"\d", name)) and name not in dates for name in names)
    if len(dates) >= max(_FEWEST, numbered):
        return {} if _runs_down(cells, dates, options) else dates
    yearless = [name for name in names if _YEARLESS.fullmatch(name)]
    if max(len(steps), len(yearless)) <= _FEWEST or find_time_columns(cells, set(steps), [], None):
        return {}
    if len(yearless) > _FEWEST:
        raise TsgraftError(
            f"The columns {quoted(yearless, 3)} are times of no year. Add the year to each; "
            "if each column is a series, set data.times_across=false."
        )
    # Sensors are numbered too, but then no column of words names each row.
    named = any(_names_each_row(column) for name, column in cells.columns.items() if name not in steps)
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
    column, numbers = (
        cells.columns[own],
        all(name.isdigit() or time.isdigit() for name, time in dates.items()),
    )
    if numbers and (own == next(iter(cells.columns)) or column.is_unique):
        return True
    raise TsgraftError(
        f"Both the column {own!r} and the names {quoted(list(dates), 3)} are times. If each row is a series, "
        "set data.times_across=true; if each column is, set data.times_across=false."
    )


def _names_each_row(column: pd.Index) -> bool:
    return is_text(column) and column.is_unique and bool(column.str.contains(r"^[^\W\d]").all())


def is_month(name: str) -> bool:
    return bool(re.fullmatch(rf"({MONTH_NAME})\.?", name.lower().translate(str.maketrans("äéû", "aeu"))))

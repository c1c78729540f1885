"""A table with a row for each series and its times across the top, turned into one with a row for each time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, distinct_text, is_text, quoted
from tsgraft.data.reading.dates import MONTH_NAME, read_dates
from tsgraft.data.reading.numbers import plain_numbers, spells_number
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.periods import period_starts, plain_years, range_starts
from tsgraft.data.reading.time_column import find_time_columns

_FEWEST = 4  # columns named by a time, for the layout to be taken without being asked for
_MAY_BE_TIME = re.compile(
    rf"(?i)(1[6-9]|2[01])\d\d|\d[-./]\d\d?[-./]\d|({MONTH_NAME}|q[1-4]|\dq|w\d\d?)\W*\d\d|\d\W*({MONTH_NAME}|q\d)"
)
_STEP = re.compile(r"(?i)(?:d|day|w|wk|week|m|month|t|p|period|step)[ _]?(\d+)")


def names_of_times(names: Sequence[str]) -> dict[str, str]:
    """The names that are dates or years, each with its spelling for a time column."""
    given = [name for name in names if _MAY_BE_TIME.search(name)]
    if not given:
        return {}
    text = pd.Index(given, dtype="str").str.replace(r"^X(\d)| ?(\*+|\([a-zA-Z]\))$", r"\1", regex=True)
    # Each is judged among its like, as a label such as "Change 2020-21" may stand beside them.
    shapes = text.str.replace(r"\d+", "0", regex=True).str.replace(r"[^\W\d]+", "a", regex=True)
    alike = np.asarray(shapes == shapes.value_counts().index[0])
    spelled = period_starts(range_starts(plain_years(text[alike])), "")[0]
    read = np.any([~np.isnat(times) for times in read_dates(spelled).by_order.values()], axis=0)
    return dict(zip(np.array(given)[alike][read].tolist(), text[alike][read], strict=True))


def with_times_down(cells: Cells, options: ReadOptions, saved: Schema | None) -> tuple[Cells, ReadOptions]:
    """The cells, with times in a column if they ran across; and the options with the roles that this implies."""
    times = _times_across(cells, options, saved)
    if not times:
        if options.times_across and saved is None:
            raise TsgraftError(
                f"data.times_across is set, but the names {quoted(list(cells.columns))} are not times. "
                "Check data.header_row, or give their spelling with data.date_format."
            )
        return cells, options
    labels = [name for name in cells.columns if name not in times]
    year = [name for name in labels if name.lower() == "year" and _are_months(list(times))]
    if saved is None:
        ids = cells.find(listed(options.id_column), "data.id_column names")
        ids = ids or _row_names(cells, [name for name in labels if name not in year], year, options)
        roles = options.past_covariates, options.known_covariates, options.static_covariates
        used = year + ids + [cells.match(name) for role in roles for name in listed(role)]
        time = "month" if year else next(iter(listed(options.time_column)), "time")
        value = next((name for name in listed(options.targets) if not cells.match(name)), "value")
        unused = [name for name in labels if name not in used]
        cells.notes.append(
            f"The columns {next(iter(times))!r} to {list(times)[-1]!r} were read as times"
            + (f", and each row as the series that {quoted(ids)} names. " if ids and not year else ". ")
            + (f"Columns left out: {quoted(unused)}. " if unused else "")
            + "If they are just names, set data.times_across=false."
        )
        labels = [name for name in labels if name in used]
    else:
        ids = [name for part in (saved.id_column, *saved.id_parts) if part and (name := cells.match(part))]
        time, value = (saved.time_column, *saved.time_parts)[-1], saved.targets[0]

    count = len(cells.rows)
    down = replace(cells, columns={}, rows=np.tile(cells.rows, len(times)), labels=set())
    for name in labels:
        # Of a name in several parts, such as country and province, one may be empty.
        column = cells.columns[name]
        column = column.fillna("-") if name in ids and len(ids) > 1 and is_text(column) else column
        down.add(name, column.take(np.tile(np.arange(count), len(times))))
    down.across = down.add(time, pd.Index(list(times.values()), dtype="str").repeat(count))
    parts = [cells.columns[name] for name in times]
    if any(map(is_text, parts)):
        parts = [part.astype("str") for part in parts]
    else:
        parts = [pd.Index(part.to_numpy(float, na_value=np.nan)) for part in parts]
    value = down.add(value, parts[0].append(parts[1:]))
    if saved is None:
        targets = options.targets or [value]
        options = replace(options, id_column=ids or False, time_column=[*year, down.across], targets=targets)
    return down, options


def _times_across(cells: Cells, options: ReadOptions, saved: Schema | None) -> dict[str, str]:
    """The columns that each hold one time, with that time's spelling. Empty if time runs down the table."""
    names = list(cells.columns)
    if options.times_across is False or options.time_column is False:
        return {}
    if saved is not None and (
        not saved.time_column or len(saved.targets) > 1 or cells.match(saved.targets[0])
    ):
        return {}
    months = [name for name in names if _are_months([name])]
    if len(months) >= 12 and cells.match("year"):
        return dict(zip(months, months, strict=True))
    if any(cells.match(name) for name in listed(options.time_column)):
        return {}
    if options.date_format:
        readable = pd.to_datetime(names, format=options.date_format, errors="coerce", utc=True).notna()
        dates = {name: name for name in np.array(names)[readable].tolist()}
    else:
        dates = names_of_times(names) if saved or sum(map(str.isalpha, names)) < len(names) - 1 else {}
    times = dates or {name: step[1] for name in names if (step := _STEP.fullmatch(name))}
    if saved is not None or options.times_across:
        return times or {name: name for name in names if name.isdigit()}
    labels = [name for name in names if name not in times]
    if len(times) < _FEWEST and len(months) < 12:
        return {}
    if options.targets is not None and all(cells.match(name) for name in listed(options.targets)):
        return {}
    own = find_time_columns(cells, set(times), [], options.date_format)
    if len(times) < _FEWEST:
        problem = (
            None if own else f"The columns {quoted(months, 3)} are months of no year. Add the year to each"
        )
    elif not dates:
        return times if not own and any(is_text(cells.columns[name]) for name in labels) else {}
    elif own and plain_numbers(cells.columns[own[0]]) is None:
        # Beside a first column of dates, 2001 and 2002 are the numbers of stations or products.
        if own[0] == names[0] and all(map(str.isdigit, times)):
            return {}
        problem = (
            f"Both the column {own[0]!r} and the names {quoted(list(times), 3)} are times. If each row is a "
            "series, set data.times_across=true"
        )
    else:
        return {} if own and own[0].lower() in ("t", "time", "step", "year") else times
    if problem:
        raise TsgraftError(f"{problem}; if each column is a series, set data.times_across=false.")
    return {}


def _are_months(names: list[str]) -> bool:
    return all(
        re.fullmatch(rf"(?i)({MONTH_NAME})\.?", name.replace("ä", "a").replace("é", "e")) for name in names
    )


def _row_names(cells: Cells, labels: list[str], within: list[str], options: ReadOptions) -> list[str]:
    """The fewest columns that tell the rows apart, by words if they can: a latitude is no name."""
    codes, words, whole = {name: distinct_text(cells.columns[name])[0] for name in within}, [], []
    for name in labels:
        at, text = distinct_text(cells.columns[name])
        codes[name] = pd.factorize(text)[0][at]
        if not spells_number(text.dropna(), options).any() or text.str.contains(r"[^\W\d]{2}").mean() > 0.5:
            words += [name] if text.notna().any() else []
        elif text.str.fullmatch(r"\d+").all():
            whole.append(name)

    def distinct(names: list[str]) -> bool:
        return not pd.MultiIndex.from_arrays([codes[name] for name in names + within]).has_duplicates

    if within and distinct([]):
        return []
    if len(cells.rows) == 1:
        return words[:1]
    varying = [name for name in words + whole if np.ptp(codes[name])]
    single = [[name] for name in varying if codes[name].min() >= 0]
    several = [varying[:count] for count in range(2, len(varying) + 1)]
    for names in sorted(single + several, key=lambda names: names[-1] in whole):
        if distinct(names):
            return names
    if varying:
        return varying  # rows that share them are then merged or refused as any repeats are
    raise TsgraftError(
        "Time runs across the columns, and no column names the rows. Add one, or name it with data.id_column; "
        "if each column is a series, set data.times_across=false."
    )

"""A table with a row for each series and its times across the top, turned into one with a row for each time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, distinct_text, is_text, quoted
from tsgraft.data.reading.header_times import is_month, times_across
from tsgraft.data.reading.numbers import spells_number
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.time_column import unit_of


def with_times_down(cells: Cells, options: ReadOptions, saved: Schema | None) -> tuple[Cells, ReadOptions]:
    """The cells, with times in a column if they ran across; and the options with the roles that this implies."""
    times = times_across(cells, options, saved)
    if not times:
        if options.times_across and saved is None:
            raise TsgraftError(
                f"data.times_across is set, but the names {quoted(list(cells.columns))} are not times. "
                "Check data.header_row, or give their spelling with data.date_format."
            )
        return cells, options
    labels = [name for name in cells.columns if name not in times]
    if saved is not None:
        ids = [name for part in (saved.id_column, *saved.id_parts) if part and (name := cells.match(part))]
        time = next(name for name in (saved.time_column, *saved.time_parts) if not cells.match(name))
        return _unpivoted(cells, times, labels, ids, str(time), saved.targets[0]), options

    # In a grid of years and months, a column holds the other part of the time.
    months, years = all(map(is_month, times)), all(map(str.isdigit, times.values()))
    units = ["year"] if months else ["month", "quarter", "week"] if years else []
    part = [name for name in labels if unit_of(name) in units][:1]
    time = next(iter(listed(options.time_column)), "time")
    if part:
        time = "month" if months else "year"
    ids = cells.find(listed(options.id_column), "data.id_column names")
    ids = ids or _row_names(cells, [name for name in labels if name not in part], part, options)
    roles = options.past_covariates, options.known_covariates, options.static_covariates
    used = part + ids + [cells.match(name) for role in roles for name in listed(role)]
    unused = [name for name in labels if name not in used]
    cells.notes.append(
        f"The columns {next(iter(times))!r} to {list(times)[-1]!r} were read as times"
        + (f", and each row as the series that {quoted(ids)} names. " if ids and not part else ". ")
        + (f"Columns left out: {quoted(unused)}. " if unused else "")
        + "If they are just names, set data.times_across=false."
    )
    value = next((name for name in listed(options.targets) if not cells.match(name)), "value")
    down = _unpivoted(cells, times, [name for name in labels if name in used], ids, time, value)
    time, value = list(down.columns)[-2:]
    time_column = [*part, time] if months else [time, *part]
    return down, replace(
        options, id_column=ids or False, time_column=time_column, targets=options.targets or value
    )


def _unpivoted(
    cells: Cells, times: dict[str, str], labels: list[str], ids: list[str], time: str, value: str
) -> Cells:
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
    down.add(value, parts[0].append(parts[1:]))
    return down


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
            for name in names[-2::-1]:  # such as a country's code beside its name
                fewer = [other for other in names if other != name]
                names = fewer if distinct(fewer) else names
            return names
    if varying:
        return varying  # rows that share them are then merged or refused as any repeats are
    raise TsgraftError(
        "Time runs across the columns, and no column names the rows. Add one, or name it with data.id_column; "
        "if each column is a series, set data.times_across=false."
    )

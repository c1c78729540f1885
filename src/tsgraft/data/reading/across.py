"""A table with a row for each series and its times across the top, turned into one with a row for each time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, is_text, quoted, tidy_text
from tsgraft.data.reading.dates import is_month
from tsgraft.data.reading.header_times import times_across
from tsgraft.data.reading.numbers import spells_number
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.time_names import unit_of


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
    if saved is None:
        return _with_roles_found(cells, times, labels, options)
    ids = [*filter(None, map(cells.match, (saved.id_column, *saved.id_parts)))]
    time = next(name for name in (saved.time_column, *saved.time_parts) if not cells.match(name))
    return _unpivoted(cells, times, labels, ids, str(time), saved.targets[0]), options


def _with_roles_found(
    cells: Cells, times: dict[str, str], labels: list[str], options: ReadOptions
) -> tuple[Cells, ReadOptions]:
    # In a grid of years and months, a column holds the other part of the time.
    months = all(map(is_month, times))
    units = ["year"] if months else ["month", "quarter", "week"] * all(map(str.isdigit, times.values()))
    part = [name for name in labels if unit_of(name) in units][:1]
    time = ("year", "month")[months] if part else next(iter(listed(options.time_column)), "time")
    ids = cells.find(listed(options.id_column), "data.id_column names")
    ids = ids or _row_names(cells, [name for name in labels if name not in part], part, options)
    roles = options.past_covariates, options.known_covariates, options.static_covariates
    used = part + ids + [cells.match(name) for role in roles for name in listed(role)]
    cells.notes.append(_note([*times], [] if part else ids, [name for name in labels if name not in used]))
    value = next((name for name in listed(options.targets) if not cells.match(name)), "value")
    down = _unpivoted(cells, times, [name for name in labels if name in used], ids, time, value)
    time, value = list(down.columns)[-2:]
    time_column = [*part, time] if months else [time, *part]
    options = replace(options, id_column=ids or False, time_column=time_column)
    return down, replace(options, targets=options.targets or value)


def _note(times: list[str], ids: list[str], unused: list[str]) -> str:
    rows = f", and each row as the series that {quoted(ids)} names" if ids else ""
    left = f"Columns left out: {quoted(unused)}. " if unused else ""
    cure = "If they are just names, set data.times_across=false."
    return f"The columns {times[0]!r} to {times[-1]!r} were read as times{rows}. {left}{cure}"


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
    text = pd.DataFrame({name: tidy_text(cells.columns[name]) for name in labels + within})
    words = [name for name in labels if _holds_words(pd.Index(text[name].unique()), options)]
    whole = [name for name in labels if name not in words and text[name].str.fullmatch(r"\d+").all()]

    def distinct(names: list[str]) -> bool:
        return not text.duplicated(names + within).any()

    if within and distinct([]):
        return []
    if len(cells.rows) == 1:
        return words[:1]
    varying = [name for name in words + whole if text[name].nunique(dropna=False) > 1]
    choices = [[name] for name in varying if not text[name].hasnans]
    choices += [varying[:count] for count in range(2, len(varying) + 1)]
    for names in filter(distinct, sorted(choices, key=lambda names: names[-1] in whole)):
        return _fewest(names, distinct)
    if varying:
        return varying  # rows that share them are then merged or refused as any repeats are
    raise TsgraftError(
        "Time runs across the columns, and no column names the rows. Add one, or name it with data.id_column; "
        "if each column is a series, set data.times_across=false."
    )


def _fewest(names: list[str], suffice: Callable[[list[str]], bool]) -> list[str]:
    """Without any that add nothing, as a country's code beside its name."""
    for name in names[-2::-1]:
        names = fewer if suffice(fewer := [other for other in names if other != name]) else names
    return names


def _holds_words(text: pd.Index, options: ReadOptions) -> bool:
    wordy = not spells_number(text.dropna(), options).any() or text.str.contains(r"[^\W\d]{2}").mean() > 0.5
    return bool(wordy and text.notna().any())

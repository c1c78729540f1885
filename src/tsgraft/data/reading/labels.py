"""Which series each row belongs to, and what holds for a whole series: its id and its static columns."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells, as_text, distinct_text, is_text, quoted, tidy_text
from tsgraft.data.reading.numbers import filled, read_numbers, spells_number
from tsgraft.data.reading.options import ReadOptions
from tsgraft.data.reading.roles import Roles


def columns_holding(cells: Cells, ids: Collection[str], taken: list[str]) -> list[str]:
    """The columns that hold these ids, or their parts."""
    held = {name: {*distinct_text(column)[1]} for name, column in cells.columns.items() if name not in taken}
    for parts in [ids], zip(*(key.split(" / ") for key in ids), strict=False):
        shares = [
            {name: len(own & part) / len(own | part) for name, own in held.items()}
            for part in map(set, parts)
        ]
        if all(max(share.values(), default=0) for share in shares):
            return [max(share, key=share.__getitem__) for share in shares]
    raise TsgraftError("No column of the actuals holds the forecast's ids. Name it with data.id_column.")


def read_ids(cells: Cells, names: list[str]) -> tuple[np.ndarray, list[Any] | None]:
    """Each row's series, numbered in the order of the ids as text."""
    series, ids = np.zeros(len(cells.rows), np.int64), None
    for name in names:
        at, text = distinct_text(cells.columns[name])
        if text.hasnans:
            position = text.isna()[at].argmax()
            raise TsgraftError(
                f"{cells.quote(name, position)}, the id. Fill it in, or leave the row out with "
                f"data.skip_rows=[{cells.rows[position]}]."
            )
        series, pairs = (at, np.arange(len(text))) if ids is None else pd.factorize(series * len(text) + at)
        part = text[pairs % len(text)]
        ids = part if ids is None else ids[pairs // len(text)] + " / " + part
    if ids is None:
        return series, None
    rank, ids = pd.factorize(ids, sort=True)
    if len(alike := ids[ids.str.lower().duplicated(keep=False)]):
        cells.notes.append(f"Ids that differ only in case, and are separate series: {quoted(list(alike))}.")
    return rank[series], ids.tolist()


def read_labels(
    cells: Cells, roles: Roles, series: np.ndarray, options: ReadOptions, saved: Schema | None
) -> pd.DataFrame:
    """A row for each series. A frame's values keep their type; a file's are numbers where all are written so."""
    ids, static = roles.ids, roles.static
    text = [cells.match(name) for name in saved.text_labels] if saved else []
    first = _first_rows(series, np.flatnonzero(np.append(True, series[1:] != series[:-1])))
    labels = {}
    for name in dict.fromkeys(ids + static):
        rows = (
            _id_rows(cells, name, series, first)
            if name in ids
            else _static_rows(cells, name, series, options, first)
        )
        if name in cells.own:
            labels[name] = cells.own[name].take(cells.rows[rows])
            continue
        labels[name] = values = as_text(cells.columns[name][rows])
        if name not in text and values.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
            labels[name] = values.astype(np.int64)
        elif name not in text and name not in ids:
            part = Cells({name: values}, cells.rows[rows], separator=cells.separator, notes=cells.notes)
            labels[name] = _numbers_or_text(part, name, options)
    if saved is not None:
        names = dict(zip(ids, (saved.id_column, *saved.id_parts), strict=False))
        names |= zip(static, saved.static, strict=True)
        labels = {names.get(name) or name: column for name, column in labels.items()}
    return pd.DataFrame(labels)


def _numbers_or_text(cells: Cells, name: str, options: ReadOptions) -> pd.Index | np.ndarray:
    values = filled(cells.columns[name], options).dropna()
    if values.str.match(r"0\d|[<>≤≥]").any() or not spells_number(values, options).all():  # as 01067 or <10
        return cells.columns[name]
    return read_numbers(cells, [name], [name], options, None)[0][name]


def _first_rows(series: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The first of `rows` in each series; past the last row where a series has none of them."""
    first = np.full(series.max() + 1, len(series))
    np.minimum.at(first, series[rows], rows)
    return first


def _id_rows(cells: Cells, name: str, series: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Of a series whose id is spaced in several ways, a row with the plain spelling."""
    column = cells.columns[name]
    if not is_text(column) or not column[first].str.contains(r"[^ -~]|  |^ | $").any():
        return first
    plain = _first_rows(series, np.flatnonzero(column == tidy_text(column)))
    return np.where(plain < len(series), plain, first)


def _static_rows(
    cells: Cells, name: str, series: np.ndarray, options: ReadOptions, fallback: np.ndarray
) -> np.ndarray:
    """The row that holds each series' one value."""
    at, text = distinct_text(cells.columns[name])
    numbers = filled(text, options)
    if numbers.notna().any() and spells_number(numbers.dropna(), options).all():
        text = numbers  # among numbers, NA is an empty cell and not North America
    codes = pd.factorize(text)[0][at]
    given = np.flatnonzero(codes >= 0)
    first = _first_rows(series, given)
    if len(changed := given[codes[given] != codes[first[series[given]]]]):
        earlier = first[series[changed[0]]]
        raise TsgraftError(
            f"{cells.quote(name, changed[0])}, but row {cells.rows[earlier]} of the same series has "
            f"{text[at[earlier]]!r}. A static covariate has one value for each series: correct it, or move "
            "the column to data.past_covariates or data.known_covariates."
        )
    return np.where(first < len(series), first, fallback)

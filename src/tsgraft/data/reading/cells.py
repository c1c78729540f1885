"""Named columns as the user gave them, before any has a meaning."""

import difflib
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tsgraft.core.errors import TsgraftError

_STRAY_SHARE = 0.2
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f\u2060\u00ad"))


@dataclass
class Cells:
    columns: dict[str, pd.Index]  # each holds numbers, truth values, datetimes or text
    rows: np.ndarray  # the number by which the user finds each row
    labels: set[str] = field(default_factory=set)  # columns that were a frame's index
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)  # a frame's arrays as they were, indexed by `rows`
    across: str | None = None  # the column that holds what were the times across the top
    faults: dict[int, str] = field(default_factory=dict)  # the refusal for each row that must be left out

    def add(self, name: Any, column: pd.Index) -> str:
        given = clean_name(name) or f"column {len(self.columns) + 1}"
        name, repeat = given, 1
        while name in self.columns:
            repeat += 1
            name = f"{given} ({repeat})"
        if repeat > 1:
            self.notes.append(f"A second column is named {given!r}. It is called {name!r} here.")
        self.columns[name] = column
        return name

    def drop(self, rows: np.ndarray) -> None:
        """Leave out the rows where a mask is true."""
        if rows.any():
            self.columns = {name: column[~rows] for name, column in self.columns.items()}
            self.rows = self.rows[~rows]

    def drop_strays(self, unnamed: Iterable[str]) -> None:
        """Leave out those of the columns without a name that are nearly empty."""
        for name in unnamed:
            filled = as_text(self.columns[name]).notna()
            if 0 < filled.sum() <= max(1, _STRAY_SHARE * len(filled)) < len(filled):
                self.notes.append(f"{self.quote(name, filled.argmax())}, which has no name and was left out.")
                del self.columns[name]

    def match(self, wanted: Any) -> str | None:
        name = clean_name(wanted)
        if name in self.columns:
            return name
        alike = [other for other in self.columns if other.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def find(self, wanted: Iterable[Any], asker: str) -> list[str]:
        found = []
        for name in wanted:
            if (match := self.match(name)) is None:
                close = difflib.get_close_matches(clean_name(name), list(self.columns), 1)
                raise TsgraftError(
                    f"{asker} the column {str(name)!r}, which the data lacks."
                    + (f" Is it {close[0]!r}?" if close else "")
                    + f" The columns are {quoted(list(self.columns))}."
                )
            found.append(match)
        return found

    def quote(self, name: str, position: Any) -> str:
        """One cell, for a message."""
        cell = self.columns[name][position]
        shown = "nothing" if pd.isna(cell) else repr(str(cell)[:60])
        if name == self.across:
            return f"The header has {shown}"
        if self.across is not None and name == list(self.columns)[-1]:
            name = self.columns[self.across][position]
        return f"Row {self.rows[position]} has {shown} in the column {name!r}"

    def checksum(self, row: int) -> int:
        """Of the cells of the row with that number."""
        at = self.rows == row
        return zlib.crc32(repr([column[at].dropna().tolist() for column in self.columns.values()]).encode())


def quoted(names: Sequence[Any], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name) for name in names[:most]) + more


def clean_name(name: Any) -> str:
    parts = name if isinstance(name, tuple) else ("" if name is None else name,)
    text = " ".join(map(str, parts)).translate(_INVISIBLE)
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_text(column: pd.Index) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def as_text(column: pd.Index) -> pd.Index:
    """Trimmed text, missing where empty, with 7.0 spelled 7."""
    if not is_text(column):
        floats = column.dtype.kind == "f"
        column = column.astype("str")
        column = column.str.removesuffix(".0") if floats else column
    column = column.str.strip()
    return column.where(column != "")


def distinct_text(column: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the distinct ones, and those as text, without differences that do not show."""
    at, distinct = pd.factorize(column, use_na_sentinel=False)
    text = as_text(distinct)
    if text.str.contains("[^ -~]|  ").any():
        text = as_text(text.map(clean_name, na_action="ignore").astype("str"))
    return at, text


def tidy_text(column: pd.Index) -> pd.Index:
    at, text = distinct_text(column)
    return text[at]


def cast_all(text: pa.Array, kind: pa.DataType) -> np.ndarray | None:
    """The text as numbers or times, if every cell is in the standard spelling."""
    try:
        text[:20].cast(kind)  # a cast goes on past a failure, which is slow on words
        return text.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def sample_of(column: pd.Index, size: int = 200) -> pd.Index:
    """Filled cells from all along a column, as text."""
    filled = np.flatnonzero(column.notna())
    return as_text(column[filled[:: max(1, len(filled) // size) | 1]]).dropna()

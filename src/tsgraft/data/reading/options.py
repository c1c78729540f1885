"""What a user can say about a file. Whatever is None is read from the file."""

import codecs
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import pandas as pd

from tsgraft.core.errors import TsgraftError, require, require_choice, require_counts, unknown
from tsgraft.core.task import Schema
from tsgraft.data.reading.decimal_years import FRACTIONS

_SIGNS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "bar": "|"}
_CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "year_part": ("half", "quarter", "month", "week", "epiweek", "day", *FRACTIONS),
    "decimal": ("comma", "point", ",", "."),
    "duplicates": ("mean", "sum", "first", "last"),
}
_TRIALS: dict[str, tuple[Callable[[str], Any], str]] = {
    "encoding": (codecs.lookup, "is unknown. Try utf-8, cp1252 or utf-16."),
    "date_format": (lambda form: pd.to_datetime(["?"], format=form, errors="coerce"), "cannot be used: {}"),
    "timezone": (lambda zone: pd.Timestamp(0, tz=zone), "is not a time zone. Use one such as Europe/Berlin."),
}
FILE_OPTIONS = "sheet", "separator", "encoding", "header_row"
_REMEMBERED = "date_format", "duplicates", "missing", "missing_codes", "max_gap", "times_across"


@dataclass
class ReadOptions:
    targets: Any = None
    past_covariates: Any = None
    known_covariates: Any = None
    static_covariates: Any = None
    time_column: Any = None  # False takes the rows in order
    id_column: Any = None
    times_across: bool | None = None
    freq: str | None = None
    timezone: str | None = None
    date_order: str | None = None
    date_format: str | None = None
    year_part: str | None = None
    decimal: str | None = None
    missing: Any = None
    missing_codes: bool | None = None
    duplicates: str | None = None
    max_gap: int | None = None
    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    skip_rows: Any = None

    @classmethod
    def require_known(cls, names: Iterable[str]) -> None:
        known = [field.name for field in fields(cls)]
        for name in names:
            require(name in known, unknown(f"{name} is not an option for reading data", name, known))

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                require_choice(f"data.{name}", getattr(self, name), choices)
        for name in "times_across", "missing_codes":
            if not isinstance(getattr(self, name), bool | None):
                raise TsgraftError(f"data.{name} must be true or false, not {getattr(self, name)!r}.")
        require_counts("data.", 0, max_gap=self.max_gap, header_row=self.header_row)
        for row in listed(self.skip_rows):
            require_counts("data.", 0, skip_rows=row)
        self.freq = None if self.freq is None else str(self.freq)
        self.missing = tuple(map(str, listed(self.missing)))
        self.decimal, self.separator = (
            None if sign is None else _SIGNS.get(sign, str(sign)) for sign in (self.decimal, self.separator)
        )
        require(
            self.separator is None or len(self.separator.encode()) == 1,
            f"data.separator must be one character, or comma, semicolon, tab, space or bar, not {self.separator!r}.",
        )
        for name, (use, fault) in _TRIALS.items():
            try:
                if (value := getattr(self, name)) is not None:
                    use(str(value))
            except (LookupError, ValueError, OSError, re.error) as error:
                raise TsgraftError(f"data.{name}={value} {fault.format(error)}") from error

    @property
    def remembered(self) -> dict[str, Any]:
        """The options that a `Schema` keeps as they were given."""
        return {name: getattr(self, name) for name in _REMEMBERED + FILE_OPTIONS}

    def completed_by(self, schema: Schema) -> "ReadOptions":
        unset = [name for name, value in self.remembered.items() if value in (None, ())]
        return replace(self, **{name: getattr(schema, name) for name in unset})


def listed(value: Any) -> list[Any]:
    """An option that takes one item or several, as a list."""
    if value is None or value is False:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]

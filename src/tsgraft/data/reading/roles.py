"""What each column is for: as the user says, as a saved model expects, or by default."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.cells import Cells
from tsgraft.data.reading.options import ReadOptions, listed
from tsgraft.data.reading.time_column import find_time_columns

_OPTIONS = "time_column", "id_column", "targets", "past_covariates", "known_covariates", "static_covariates"


@dataclass(frozen=True)
class Roles:
    time: list[str]
    ids: list[str]
    targets: list[str]  # empty: every numeric column that has no other role
    past: list[str]
    known: list[str]
    static: list[str]

    @property
    def named(self) -> list[str]:
        static = [name for name in self.static if name not in self.ids]  # a part of the id may be static too
        return self.time + self.ids + self.targets + self.past + self.known + static

    @classmethod
    def chosen(cls, cells: Cells, options: ReadOptions) -> "Roles":
        roles = cls(*(cells.find(listed(getattr(options, key)), f"data.{key} names") for key in _OPTIONS))
        for name, count in Counter(roles.named).items():
            if count > 1:
                raise TsgraftError(
                    f"The column {name!r} is named twice among data.{', data.'.join(_OPTIONS)}. Give it one role."
                )
        if options.time_column is None:
            roles.time.extend(find_time_columns(cells, set(roles.named), roles.ids, options.date_format))
        if options.id_column is None:
            roles._take_index(cells, options)
        if roles.static and not roles.ids:
            raise TsgraftError(
                "data.static_covariates describe each of several series. Name the column that tells the "
                "series apart with data.id_column."
            )
        return roles

    def _take_index(self, cells: Cells, options: ReadOptions) -> None:
        """In an index such as (store, date), the levels beside the time are the id."""
        levels = [name for name in cells.columns if name in cells.labels and name not in self.named]
        if len(cells.labels) < 2 or not levels:
            return
        if not cells.labels & set(self.time) and cells.columns[levels[-1]].dtype.kind in "iuf":
            steps = levels.pop()  # or the row numbers that `concat` leaves
            if not self.time and options.time_column is None:
                self.time.append(steps)
        times = pd.DataFrame({name: cells.columns[name] for name in self.time})
        constant = all(cells.columns[name].nunique() == 1 for name in levels)
        if not self.time or constant or times.duplicated().any():
            self.ids.extend(levels)

    @classmethod
    def expected(cls, cells: Cells, options: ReadOptions, schema: Schema) -> "Roles":
        ids = listed(options.id_column) or [*listed(schema.id_column), *schema.id_parts]
        wanted = ids if schema.id_column else [], schema.targets, schema.past, schema.known, schema.static
        roles = cls([], *(cells.find(names, "The model needs") for names in wanted))
        if schema.time_column is not None:
            time = listed(options.time_column) or [schema.time_column, *schema.time_parts]
            if not options.time_column and cells.match(time[0]) is None:
                # An index often has no name, or loses it on the way through a file.
                time = find_time_columns(cells, set(roles.named), roles.ids, options.date_format) or time
            roles.time.extend(cells.find(time, "The model needs"))
        return roles

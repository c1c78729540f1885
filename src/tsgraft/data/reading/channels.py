"""The targets and covariates, as one array of numbers."""

import numpy as np

from tsgraft.core.errors import TsgraftError
from tsgraft.core.task import Schema
from tsgraft.data.reading.categories import holds_categories, read_categories
from tsgraft.data.reading.cells import Cells, as_text, quoted
from tsgraft.data.reading.codes import find_codes, without_codes
from tsgraft.data.reading.numbers import read_numbers
from tsgraft.data.reading.options import ReadOptions
from tsgraft.data.reading.roles import Roles
from tsgraft.data.reading.time_column import is_counter, restates_time


class Channels:
    """Numbers are read at once, as they show which rows are blank. Text waits for the rows' order in time."""

    def __init__(self, cells: Cells, roles: Roles, options: ReadOptions, saved: Schema | None) -> None:
        self.cells, self.roles, self.options, self.saved = cells, roles, options, saved
        self.covariates = roles.past + roles.known
        if saved is None:
            self.text = [name for name in self.covariates if holds_categories(cells, name, self.options)]
        else:
            self.text = cells.find(saved.categories, "The model needs")
        named = set(roles.named)
        self._unnamed = [] if roles.targets else [name for name in cells.columns if name not in named]
        candidates = roles.targets or [
            name for name in self._unnamed if name not in cells.labels and not is_counter(cells, name, [])
        ]
        numeric = [name for name in candidates + self.covariates if name not in self.text]
        mark = saved.decimal if saved else None
        self.columns, self.decimal = read_numbers(cells, numeric, named, self.options, mark)
        self.found_codes: list[tuple[str, float]] = []
        self.categories: dict[str, tuple[str, ...]] = {}
        self._check_empty_columns()
        self._drop_blank_rows()

    @property
    def targets(self) -> list[str]:
        return [name for name in self.columns if name not in self.covariates]

    def drop_restated_times(self, times: np.ndarray) -> None:
        """A year or a month beside the dates is forecast only if the user names it."""
        names = [] if self.roles.targets else self.targets
        restated = [name for name in names if restates_time(name, self.columns[name], times)]
        if 0 < len(restated) < len(names):
            self.cells.notes.append(f"Columns left out because they restate the time: {quoted(restated)}.")
            for name in restated:
                del self.columns[name]

    def values(self, ticks: np.ndarray) -> np.ndarray:
        """[row, channel]: the targets, then the past and the known covariates."""
        if self.options.missing_codes is not False:
            self._blank_codes()
        names = self.targets + self.covariates
        for place, name in enumerate(self.text):
            # A past covariate is not used in the rows that hold the known ones' future.
            used = ~self._all_missing(self.targets) | (name in self.roles.known)
            seen = list(self.saved.categories.values())[place] if self.saved else None
            self.columns[name], self.categories[name] = read_categories(
                self.cells, name, ticks, used, self.options, seen
            )
        if self._all_missing(self.targets).all():
            raise TsgraftError(f"No target has a value: {quoted(self.targets)} are all empty or missing.")
        return np.stack([self.columns[name] for name in names], axis=1)

    def _blank_codes(self) -> None:
        earlier = self.saved.found_codes if self.saved else ()
        for name, values in self.columns.items():
            codes = tuple(code for column, code in earlier if self.cells.match(column) == name)
            codes += tuple(code for code in find_codes(self.cells, name, values) if code not in codes)
            self.columns[name] = without_codes(self.cells, name, values, codes)
            self.found_codes += [(name, code) for code in codes]

    def _all_missing(self, names: list[str]) -> np.ndarray:
        missing = np.ones(len(self.cells.rows), bool)
        for name in names:
            if missing.any():
                missing &= np.isnan(self.columns[name])
        return missing

    def _drop_blank_rows(self) -> None:
        keys, blank = self.roles.time or self.roles.ids, self._all_missing(list(self.columns))
        if keys and blank.any():
            blank &= as_text(self.cells.columns[keys[0]]).isna()
            self.cells.drop(blank)
            self.columns = {name: values[~blank] for name, values in self.columns.items()}

    def _check_empty_columns(self) -> None:
        cells = self.cells
        empty = [name for name, values in self.columns.items() if np.isnan(values).all()]
        if self.saved is not None:
            if set(self.targets) <= set(empty):
                raise TsgraftError(f"No target has a value: {quoted(self.targets)} are all empty.")
            if empty:
                cells.notes.append(f"Columns that have no value in this data: {quoted(empty)}.")
            return
        unfit = [name for name in self._unnamed if name not in self.columns]
        for name in empty:
            if name in self.roles.named:
                raise TsgraftError(
                    f"The column {name!r} is empty. Leave it out of data.targets and the covariates, or fill it in."
                )
            del self.columns[name]
        for reason, names in ("they are empty", empty), ("they hold text or labels", unfit):
            if names:
                cells.notes.append(f"Columns left out because {reason}: {quoted(names)}.")
        if not self.targets:
            raise TsgraftError(
                f"No column of numbers is left to forecast among {quoted(list(cells.columns))}. "
                + "".join(f"{note} " for note in cells.notes)
                + "Check data.targets, data.separator and data.header_row."
            )

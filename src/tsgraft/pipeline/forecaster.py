"""A fitted model as users hold it: tables in, tables out.

Lightning and torchmetrics take seconds to import, so they are imported only by the methods that need them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch

from tsgraft.core.building import build, target_class
from tsgraft.core.errors import require, require_levels, require_number, unknown
from tsgraft.core.forecast import Forecast
from tsgraft.core.kinds import restored
from tsgraft.core.progress import track
from tsgraft.core.task import Task
from tsgraft.data.reading import ReadOptions, read_table
from tsgraft.data.scaling import WARM_UP_ROWS, Scaler
from tsgraft.data.splits import Split, cutoffs_between
from tsgraft.data.table import Table
from tsgraft.data.windows import Panel, Windows
from tsgraft.pipeline import notes, store
from tsgraft.pipeline.fitted import Fitted
from tsgraft.pipeline.overview import Overview, OverviewSums
from tsgraft.pipeline.paths import allows_totals, paths_of_totals, require_room
from tsgraft.pipeline.tables import forecast_table, samples_table
from tsgraft.pipeline.totals import Sums, Totals, summed
from tsgraft.training.hardware import available_devices
from tsgraft.training.model import Model, forecast

if TYPE_CHECKING:
    from tsgraft.pipeline.misses import EvaluationWithMisses

_BATCH_VALUES = 2**19  # of paths at once: more would no longer fit the processor's cache

Source = Any  # a pandas or polars frame, the path of a file, a `Table`, or None for the data of the fit


@dataclass(frozen=True, eq=False)
class Forecaster:
    """No call changes what it forecasts, so threads may share one. Keyword options are those of `data=file`."""

    fitted: Fitted
    table: Table | None = None  # of the fit, until the model is saved

    @property
    def model(self) -> Model:
        return self.fitted.model

    @property
    def task(self) -> Task:
        return self.model.task

    def __repr__(self) -> str:
        name, task = self.fitted.recipe["model"]["_target_"].rpartition(".")[2], self.task
        return (
            f"<{name} forecaster: {task.n_targets} targets, context {task.context}, horizon {task.horizon}>"
        )

    @property
    def metrics(self) -> dict[str, float]:
        """The scores on validation. `score` gives those on the test part."""
        return dict(self.model.findings["scores"])

    def to(self, device: str | torch.device) -> Self:
        present = available_devices()
        require(
            str(device).partition(":")[0] in present,
            unknown(f"{device} is not available here", str(device), present),
        )
        for part in (self.model, self.fitted.refitted, self.fitted.calibrator):
            part.to(device)
        return self

    def save(self, folder: str | PathLike[str], offline: bool = False) -> None:
        """`offline` adds the frozen weights, so that the folder loads with no network."""
        store.save(self.fitted, Path(folder).expanduser(), offline)

    @torch.inference_mode()
    def predict(
        self,
        data: Source = None,
        quantiles: Sequence[float] | None = None,
        by: Any = None,
        period: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The steps after the last row of each series; with `by` or `period`, their totals."""
        levels, table = self._levels(quantiles), self.read(data, **options)
        totals = Totals.asked(table, by, period)
        model, windows = self._ahead(table, adds_series=by is not None)
        if totals:
            return summed(
                Sums(totals, windows, levels),
                self._forecasts(model, windows, (0.5,), paths_of_totals(self.task)),
            )
        return _joined([forecast_table(*pair, levels) for pair in self._forecasts(model, windows, levels)])

    def predict_with_overview(self, data: Source = None) -> tuple[pd.DataFrame, Overview | None]:
        """What `predict` gives and, from the same pass, the totals that a report shows of several ids."""
        levels, table = self._levels(None), self.read(data)
        if len(table.bounds) < 3 or not self.fitted.calibrator.enabled or not allows_totals(self.task):
            return self.predict(table), None
        model, windows = self._ahead(table, adds_series=False)
        sums, tables = OverviewSums(windows), []
        for batch, made in self._forecasts(model, windows, levels, sums.paths):
            tables.append(forecast_table(batch, made, levels))
            sums.add(batch, made)
        return _joined(tables), sums.overview()

    def sample(
        self, data: Source = None, paths: int = 200, by: Any = None, period: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """Paths over the same steps, correlated across steps, channels and ids as the errors are."""
        require_number("paths", paths, 1, whole=True)
        table = self.read(data, **options)
        totals = Totals.asked(table, by, period)
        model, windows = self._ahead(table, adds_series=by is not None)
        sums = Sums(totals, windows, None) if totals else None
        require_room(paths, windows, sums.rows if sums else None)
        parts = self._forecasts(model, windows, (0.5,), paths)
        return summed(sums, parts) if sums else samples_table(windows, parts)

    def backtest(
        self,
        data: Source = None,
        stride: int = 1,
        quantiles: Sequence[float] | None = None,
        cutoffs: Any = None,
        by: Any = None,
        period: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Every `stride`-th test window, from the first, or those at `cutoffs`, with what then happened."""
        windows = self.test_windows(data, stride, cutoffs, **options)
        if totals := Totals.asked(windows.panel.table, by, period):
            sums = Sums(totals, windows, self._levels(quantiles), backtest=True)
            return summed(sums, self._forecasts(self.model, windows, (0.5,), paths_of_totals(self.task)))
        tables: list[pd.DataFrame] = []
        self.evaluate(windows, quantiles, tables, compare=False)
        return _joined(tables)

    def score(self, data: Source = None, stride: int = 1, **options: Any) -> dict[str, float]:
        """The scores of that backtest."""
        return self.evaluate(self.test_windows(data, stride, **options)).scores("test")

    def evaluate(
        self,
        windows: Windows,
        quantiles: Sequence[float] | None = None,
        tables: list[pd.DataFrame] | None = None,
        compare: bool = True,
    ) -> "EvaluationWithMisses":
        """Score the windows, and add their backtest rows to `tables` if given."""
        from tsgraft.pipeline.misses import EvaluationWithMisses

        levels, options = self._levels(quantiles), self.fitted.data_options
        evaluation = EvaluationWithMisses(self.fitted, windows, options.get("scored_step"), compare)
        for batch in track(windows.rounds(options.get("batch_size")), "testing"):
            made = evaluation.update(batch, levels)
            if tables is not None:
                tables.append(forecast_table(batch, made, levels, backtest=True))
        return evaluation

    def read(self, data: Source = None, **options: Any) -> Table:
        """The data as a table, matched to the model's columns and clock."""
        ReadOptions.require_known(options)
        if isinstance(data, Table):
            return data
        if data is not None:
            source = str(data) if isinstance(data, PathLike) else data
            return read_table(source, ReadOptions(**options), self.task.schema)
        if self.table is not None and not options:
            return self.table
        require(
            self.fitted.data_options.get("path", True),
            "This model was fitted on a frame, which it does not keep. Pass a frame, or data.path=FILE.",
        )
        from tsgraft.data.datamodule import WindowDataModule

        module = build(restored(self.fitted.data_options), WindowDataModule, **options)
        return replace(module.load_table(self.task.schema), test_end=self.fitted.split.end)

    def test_windows(
        self, data: Source = None, stride: int = 1, cutoffs: Any = None, **options: Any
    ) -> Windows:
        """The windows whose targets all come after the rows that the model was fitted and validated on."""
        require_number("stride", stride, 1, whole=True)
        table, split, task = self.read(data, **options), self.fitted.split, self.task
        split = replace(split, end=table.test_end)
        if (
            task.schema.time_column is None
            and task.schema.freq is None
            and table.ticks.max() < split.test + task.horizon - 1
        ):
            split = Split.by_share(table, task.horizon, 0.1, 0.2)  # without times, no row is known to be old
        seen = split.scaling_rows(table)
        if not split.training_rows(table).any():
            lengths = np.diff(table.bounds)
            seen = np.clip(
                np.minimum(task.context, lengths - task.horizon), np.minimum(WARM_UP_ROWS, lengths), None
            )
        rows = cutoffs_between(table, task.horizon, split.test, split.end, seen)
        require(
            len(rows),
            f"There is nothing to backtest: that needs some history and then {task.horizon} rows from "
            f"{table.times(np.array([split.test]))[0]} on, as earlier rows were used in the fit. Bring later rows.",
        )
        windows = Windows.at(self._panel(table, seen), rows)
        if cutoffs is not None:
            ticks, (first, last) = table.ticks_at(cutoffs), table.times(windows.ticks[[0, -1]])
            require(stride == 1, "Give either cutoffs or a stride, not both.")
            require(
                np.isin(ticks, windows.ticks).all(),
                f"Cutoffs must lie from {first} to {last}: the fit used earlier rows, and later ones lack a whole "
                "horizon of actuals. cross_validate fits anew at any cutoff.",
            )
            return windows[np.isin(windows.ticks, ticks)]
        return windows[(windows.ticks - windows.ticks[0]) % stride == 0]

    def closing_windows(self, data: Source = None, stride: int = 1, **options: Any) -> Windows:
        """The test windows of a run or a report: all of a benchmark's, and of other data what a budget allows."""
        from tsgraft.data.datamodule import WindowDataModule

        windows, kind = self.test_windows(data, stride, **options), self.fitted.data_options
        whole = data is None and target_class(restored(kind), WindowDataModule).scores_every_window
        return windows if whole else self.model.affordable(windows)

    def _panel(self, table: Table, seen: np.ndarray) -> Panel:
        """An id that the fit never saw is scaled by its first `seen` rows."""
        scaler = self.fitted.scaler
        if table.ids is not None:
            scaler = Scaler.fit(table, seen, scaler.effects).updated_by(scaler, seen)
        panel = Panel(table, scaler, self.task, self.model.input_dtype)
        panel.to(self.fitted.calibrator.floor.device)
        return panel

    def _last_windows(self, table: Table, series: np.ndarray | slice = slice(None)) -> Windows:
        last_rows = table.bounds[1:][series] - 1
        panel = self._panel(table, np.diff(table.bounds))
        return Windows.at(panel, last_rows[np.argsort(table.ticks[last_rows], kind="stable")])

    def _ahead(self, table: Table, adds_series: bool) -> tuple[Model, Windows]:
        windows = self._last_windows(table, table.require_ahead(self.task.horizon))
        notes.warn([*notes.of_model(self.fitted), *notes.of_rows(windows, adds_series)])
        # A table that ends before the fit's did gets the held-out weights, which have not seen its future.
        model = self.fitted.refitted if table.ticks.max() >= self.fitted.last_tick else self.model
        return model, windows

    def _forecasts(
        self, model: Model, windows: Windows, levels: tuple[float, ...], paths: int = 0
    ) -> Iterator[tuple[Windows, Forecast]]:
        require(
            self.fitted.calibrator.enabled or not paths,
            "Sample paths and totals come from calibration: fit with calibration.enabled=true.",
        )
        rolling = self.fitted.rolling(windows)
        # A short horizon still draws each window's factors.
        size = (
            _BATCH_VALUES // (max(self.task.horizon * self.task.n_targets, 8) * paths)
            if paths
            else len(windows)
        )
        for batch in windows.rounds():
            raw = forecast(model, batch)
            for part in batch.slices(max(1, size)):
                own = batch if part.stop - part.start >= len(batch) else batch[part]
                yield own, rolling(own, levels, paths, raw[part], joint=True)

    def _levels(self, quantiles: Sequence[float] | None) -> tuple[float, ...]:
        levels = self.fitted.quantiles if quantiles is None else np.atleast_1d(quantiles).tolist()
        require_levels(levels)
        return tuple(sorted({round(float(level), 12) for level in levels}))


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)

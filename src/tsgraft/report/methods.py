"""The model that users hold: a forecaster that also draws and reports."""

from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tsgraft.core.errors import TsgraftError, require
from tsgraft.data.table import Table
from tsgraft.pipeline.forecaster import Forecaster, Source
from tsgraft.report.contents import Contents
from tsgraft.report.fans import chosen_fans, fan_figure
from tsgraft.report.page import write_page


class ReportingForecaster(Forecaster):
    def plot(self, data: Source = None, channels: Any = None, ids: Any = None, **options: Any) -> Figure:
        """The forecast as fans, of the named channels and ids or else of a few."""
        table = self.read(data, **options)
        return fan_figure(chosen_fans(table, self.predict(table), channels, ids))

    def figures(self, data: Source = None, stride: int = 1, **options: Any) -> dict[str, Figure]:
        """Backtest, and give the report's figures by name."""
        return self._contents(self.read(data, **options), stride).figures()

    def report(self, path: str | PathLike[str], data: Source = None, stride: int = 1, **options: Any) -> Path:
        """Backtest, and write the page that `tsgraft train` writes."""
        page = Path(path).expanduser()
        require(page.suffix.lower() in (".html", ".htm"), f"The report is a web page: end {page} in .html.")
        write_page(self._contents(self.read(data, **options), stride), page)
        return page

    def _contents(self, table: Table, stride: int) -> Contents:
        evaluation = self.evaluate(self.test_windows(table, stride))
        try:
            return Contents(self, evaluation, self.predict(table), table.notes)
        except TsgraftError as error:
            return Contents(self, evaluation, None, [*table.notes, f"There is no forecast. {error}"])

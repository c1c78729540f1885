"""The model that users hold: a forecaster that also draws and reports, and only then imports matplotlib."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import output_path, write_table
from tsgraft.pipeline.forecaster import Forecaster, Source
from tsgraft.pipeline.notes import collected

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tsgraft.report.contents import Contents


class ReportingForecaster(Forecaster):
    def plot(self, data: Source = None, channels: Any = None, ids: Any = None, **options: Any) -> "Figure":
        """The forecast as fans, of the named channels and ids or else of a few."""
        from tsgraft.report.fans import chosen_fans, fan_figure

        table = self.read(data, **options)
        return fan_figure(chosen_fans(table, self.predict(table), channels, ids))

    def figures(self, data: Source = None, stride: int = 1, **options: Any) -> dict[str, "Figure"]:
        """Backtest, and give the report's figures by name."""
        return self._contents(data, stride, options).figures()

    def report(self, path: str | PathLike[str], data: Source = None, stride: int = 1, **options: Any) -> Path:
        """Backtest, and write the page that `tsgraft train` writes, with NAME_scores.csv beside it."""
        from tsgraft.report.page import write_page

        reads = [data if isinstance(data, str | PathLike) else None, self.fitted.data_options.get("path")]
        require(
            Path(path).suffix.lower() in (".html", ".htm"), f"The report is a web page: end {path} in .html."
        )
        page = output_path(path, reads)
        scores = output_path(page.with_name(f"{page.stem}_scores.csv"), reads)
        contents = self._contents(data, stride, options)
        write_table(contents.evaluation.by_series(), scores)
        write_page(contents, page, scores.name)
        return page

    def _contents(self, data: Source, stride: int, options: dict[str, Any]) -> "Contents":
        from tsgraft.report.contents import Contents

        evaluation = self.evaluate(windows := self.closing_windows(data, stride, **options))
        table = windows.panel.table
        try:
            with collected() as notes:
                forecast, overview = self.predict_with_overview(table)
        except TsgraftError as error:
            return Contents(self, evaluation, None, None, [*table.notes, f"There is no forecast. {error}"])
        return Contents(self, evaluation, forecast, overview, [*table.notes, *notes])

"""`tsgraft.load`. It imports nothing that only a fit needs."""

from os import PathLike
from typing import Any

from tsgraft.core.files import user_path
from tsgraft.data.reading.options import listed
from tsgraft.pipeline import store
from tsgraft.report.methods import ReportingForecaster


def load(folder: str | PathLike[str], backbone: Any = None) -> ReportingForecaster:
    """A saved model, or the model of a run folder. `backbone` names folders with copies of its frozen weights."""
    return ReportingForecaster(store.load(user_path(folder), [*map(user_path, listed(backbone))]))

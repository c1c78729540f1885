"""Multivariate probabilistic forecasting on frozen foundation models."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError, TsgraftWarning

if TYPE_CHECKING:
    from tsgraft.api.fitting import cross_validate, fit
    from tsgraft.api.loading import load
    from tsgraft.pipeline.scoring import score

__all__ = ["TsgraftError", "TsgraftWarning", "__version__", "cross_validate", "fit", "load", "score"]
_MODULES = {
    "fit": "api.fitting",
    "cross_validate": "api.fitting",
    "load": "api.loading",
    "score": "pipeline.scoring",
}


def __getattr__(name: str) -> Any:
    # Imported on use, so that `tsgraft --help` does not wait for torch.
    if name not in _MODULES:
        raise AttributeError(f"module 'tsgraft' has no attribute {name!r}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # of Lightning's bars, which are not used
        return getattr(import_module(f"tsgraft.{_MODULES[name]}"), name)

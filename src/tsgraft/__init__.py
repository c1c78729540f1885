"""Multivariate probabilistic forecasting on frozen foundation models."""

import warnings
from typing import TYPE_CHECKING, Any

from tsgraft.core import __version__
from tsgraft.core.errors import TsgraftError, TsgraftWarning

if TYPE_CHECKING:
    from tsgraft.api import cross_validate, fit, load, score

__all__ = ["TsgraftError", "TsgraftWarning", "__version__", "cross_validate", "fit", "load", "score"]


def __getattr__(name: str) -> Any:
    # Imported on use, so that `tsgraft --help` does not wait for torch.
    if name in ("cross_validate", "fit", "load", "score"):
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "IProgress not found"
            )  # of Lightning's bars, which are not used
            from tsgraft import api

        return getattr(api, name)
    raise AttributeError(f"module 'tsgraft' has no attribute {name!r}")

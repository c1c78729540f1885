"""Objects from plain configuration, without Hydra."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any, TypeVar

from tsgraft.core.errors import TsgraftError

T = TypeVar("T")


def target_class(config: Mapping[str, Any], base: type[T]) -> type[T]:
    """The class that `_target_` names. Only subclasses of `base` pass, so a saved file cannot call just anything."""
    name = config.get("_target_")
    try:
        found = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise TsgraftError(
            f"Cannot import {name}: {error}. Install its package, or correct `_target_`."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise TsgraftError(
            f"{name} is not a subclass of {base.__module__}.{base.__name__}. Correct `_target_`."
        )
    return found


def build(config: Mapping[str, Any], base: type[T], **extra: Any) -> T:
    """Call the class that `_target_` names with the other keys and `extra`."""
    cls = target_class(config, base)
    options = {key: value for key, value in config.items() if key != "_target_"} | extra
    try:
        inspect.signature(cls).bind(**options)
    except TypeError as error:
        raise TsgraftError(f"{cls.__name__} does not take these options: {error}.") from None
    return cls(**options)

"""Objects from plain configuration, without Hydra."""

import inspect
import json
import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

from tsgraft.core.errors import TsgraftError, require, require_choice

T = TypeVar("T")


def target_class(config: Mapping[str, Any], base: type[T]) -> type[T]:
    """The class that `_target_` names, which must be a subclass of `base`."""
    require(
        isinstance(config, Mapping) and "_target_" in config,
        f"These options name no {base.__name__}: {config}. Choose one from the config group, or add its `_target_`.",
    )
    name = config["_target_"]
    try:
        found = name if isinstance(name, type) else pkgutil.resolve_name(str(name))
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
        return cls(**options)
    except TypeError as error:
        if "__init__()" not in str(error):  # a subclass passes options on, so no one signature tells
            raise
        raise TsgraftError(f"{cls.__name__} does not take these options: {error}.") from None
    except ValueError as error:
        if isinstance(error, TsgraftError) or not cls.__module__.startswith(("torch.", "pytorch_lightning.")):
            raise
        raise TsgraftError(f"{cls.__name__} refuses its options: {error}") from None


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are plain values, or containers of them."""

    def contents(value: Any) -> Any:
        if not isinstance(value, Mapping | Sequence):
            raise TypeError
        return dict(value) if isinstance(value, Mapping) else list(value)

    plain = {}
    for name, value in options.items():
        with suppress(TypeError):
            plain[name] = json.loads(json.dumps(value, default=contents))
    return plain


class Settings:
    @classmethod
    def of(cls, options: Mapping[str, Any] | None) -> Self:
        """From a config, with a plain error for a misspelt name."""
        for name in options or ():
            require_choice(f"{cls.__name__} option", name, inspect.signature(cls).parameters)
        return cls(**(options or {}))

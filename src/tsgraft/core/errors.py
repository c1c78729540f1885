"""The one error that users are meant to see, and the checks of options that raise it."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class TsgraftError(ValueError):
    """Bad input or a missing resource. The message names the cause and the cure."""


class TsgraftWarning(UserWarning):
    """Something that was done to the user's rows, or that limits a forecast."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise TsgraftError(message)


def require_number(name: str, value: Any, least: float = 0, whole: bool = False) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    require(
        is_number and least <= value < math.inf,
        f"{name} must be a {'whole ' * whole}number of at least {least}, not {value!r}.",
    )


def require_counts(prefix: str = "", least: int = 1, **options: Any) -> None:
    """Each option is a whole number, or None for "work it out"."""
    for name, value in options.items():
        if value is not None:
            require_number(prefix + name, value, least, whole=True)


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    require(value in choices, unknown(f"{name}={value} is not a choice", str(value), [*map(str, choices)]))


def require_levels(levels: Any) -> None:
    is_list = isinstance(levels, Collection) and len(levels) > 0
    require(
        is_list and all(isinstance(level, float) and 0 < level < 1 for level in levels),
        f"quantiles must be a list of levels between 0 and 1, such as [0.1,0.5,0.9], not {levels!r}.",
    )


def unknown(problem: str, typed: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(typed, known, 1)
    return f"{problem}.{f' Did you mean {close[0]}?' if close else ''} The choices are: {', '.join(known)}."

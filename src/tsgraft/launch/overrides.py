"""Reading and writing Hydra's `key=value` grammar."""

import re
from collections.abc import Sequence
from os import PathLike
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from tsgraft.core.errors import TsgraftError, require
from tsgraft.launch.groups import groups


def parse(overrides: Sequence[str]) -> list[Override]:
    """Hydra's grammar, but a path or column name with accents or brackets needs no second pair of quotes."""
    return [_parsed(text) for text in overrides]


def _parsed(text: str) -> Override:
    key, equals, value = text.partition("=")
    require(
        equals or key.startswith("~"),
        f"Cannot read {text!r}: options are written key=value, such as data.horizon=28.",
    )
    is_list = value.startswith("[") and value.endswith("]")
    quoted = (
        f"[{','.join(_quoted(v.strip()) for v in value[1:-1].split(','))}]" if is_list else _quoted(value)
    )
    for attempt in (text, f"{key}={quoted}"):
        try:
            return OverridesParser.create().parse_overrides([attempt])[0]
        except HydraException:
            continue
    raise TsgraftError(f"Cannot read {text!r}: {key!r} is not the name of an option.")


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def written(value: Any) -> str:
    """A Python value in the grammar. Text that looks like `${this}` stays text."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{written(item)}' for key, item in value.items())}}}"
    if isinstance(value, str | PathLike):
        return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value)))
    return "null" if value is None else str(value)


def with_implied(overrides: Sequence[str]) -> list[str]:
    """`data.path=` alone implies `data=file`, and `+optimizer=sgd` chooses from a group that has a default."""
    parsed = parse(overrides)
    keys, lines = [override.key_or_group for override in parsed], []
    for override, key in zip(parsed, keys, strict=True):
        adds_choice = override.is_add() and key in groups() and override.package is None
        require(not adds_choice or keys.count(key) == 1, f"{key} is chosen twice. For several, write [a,b].")
        lines.append(str(override.input_line)[adds_choice:])
    return ["data=file"] * ("data.path" in keys and "data" not in keys) + lines


def values_of(override: Override) -> list[str]:
    """An override for each value of a sweep, or for both ends of an interval."""
    key = override.get_key_element()
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if override.is_discrete_sweep():
        values = [f"{key}={value}" for value in override.sweep_string_iterator()]
        require(values, f"{override.input_line} has no values.")
        return values
    interval: Any = override.value()
    return [f"{key}={interval.start}", f"{key}={interval.end}"]

"""From overrides to a checked config. It imports no torch, so that mistakes are refused at once."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tsgraft.core.errors import TsgraftError, require, require_choice, require_levels, require_number, unknown
from tsgraft.launch.groups import choices, groups

SEARCH_PATH = "pkg://tsgraft.conf"
Config = dict[str, Any]
_MAY_BE_AUTO = ("model.season", "accelerator.devices")
# Options that would otherwise fail late, or deep inside a library.
_RULES: dict[str, Callable[[str, Any], None]] = {
    "stride": partial(require_number, least=1, whole=True),
    "calibration.memory": partial(require_number, least=8, whole=True),
    "trainer.max_steps": partial(require_number, least=1, whole=True),
    "trainer.effort": partial(require_number, least=1e-6),
    "trainer.max_time": lambda key, value: require(
        re.fullmatch(r"\d+(:\d\d){3}", str(value)), f"{key} must be DD:HH:MM:SS, not {value!r}."
    ),
    "quantiles": lambda key, value: require_levels(value),
    "accelerator.precision": partial(require_choice, choices=("auto", "fp32", "bf16")),
    "model.hold": partial(require_choice, choices=(None, "encoder", "decoder")),
}


def parse(overrides: Sequence[str]) -> list[Override]:
    """Hydra's grammar, but a path or column name with accents or brackets needs no second pair of quotes."""
    parser, parsed = OverridesParser.create(), []
    for text in overrides:
        key, equals, value = text.partition("=")
        require(
            equals or key.startswith("~"),
            f"Cannot read {text!r}: options are written key=value, such as data.horizon=28.",
        )
        is_list = value.startswith("[") and value.endswith("]")
        quoted = (
            f"[{','.join(_quoted(item.strip()) for item in value[1:-1].split(','))}]"
            if is_list
            else _quoted(value)
        )
        for attempt in (text, f"{key}={quoted}"):
            try:
                parsed += parser.parse_overrides([attempt])
                break
            except OverrideParseException:
                continue
        else:
            raise TsgraftError(f"Cannot read {text!r}: {key!r} is not the name of an option.")
    return parsed


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def with_implied(overrides: Sequence[str]) -> list[str]:
    """The overrides as Hydra takes them; `data.path=` alone implies `data=file`."""
    parsed = parse(overrides)
    keys = {override.key_or_group for override in parsed}
    return ["data=file"] * ("data.path" in keys and "data" not in keys) + [str(o.input_line) for o in parsed]


def compose(overrides: Sequence[str], name: str = "train", search_dir: str | None = None) -> DictConfig:
    """The checked config, with Hydra's own under `hydra`. Hydra's global state is not touched."""
    loader, parsed = _loader(search_dir), parse(overrides)
    for override in parsed:
        _check_choice(loader, override)
    selections = [str(o.input_line) for o in parsed if loader.repository.group_exists(o.key_or_group)]
    try:
        config = loader.load_configuration(
            name, [str(o.input_line) for o in parsed], RunMode.RUN, from_shell=True
        )
    except (HydraException, OmegaConfBaseException) as error:
        if len(selections) < len(parsed):
            _check_keys(
                compose(selections, name, search_dir), [o for o in parsed if o.input_line not in selections]
            )
        raise TsgraftError(" ".join(str(error).split())) from None
    if changed := [
        o for o in parsed if o.input_line not in selections and not o.key_or_group.startswith("hydra")
    ]:
        defaults = _defaults(tuple(selections), name, search_dir and str(Path(search_dir).resolve()))
        for override in changed:
            key = override.key_or_group
            check_value(
                key,
                OmegaConf.select(config, key, throw_on_resolution_failure=False),
                OmegaConf.select(defaults, key),
            )
    return config


@cache  # the jobs of a sweep mostly share them
def _defaults(selections: tuple[str, ...], name: str, search_dir: str | None) -> DictConfig:
    return _loader(search_dir).load_configuration(name, list(selections), RunMode.RUN)


def _loader(search_dir: str | None) -> ConfigLoaderImpl:
    search_path = create_config_search_path(SEARCH_PATH)
    if search_dir:
        search_path.prepend("command-line", f"file://{Path(search_dir).resolve()}", SearchPathQuery("schema"))
    return ConfigLoaderImpl(search_path)


def check_choices(overrides: Sequence[str], search_dir: str | None = None) -> None:
    """The part of `compose`'s checks that costs next to nothing."""
    loader = _loader(search_dir)
    for override in parse(overrides):
        _check_choice(loader, override)


def _check_choice(loader: ConfigLoaderImpl, override: Override) -> None:
    group, value = override.key_or_group, override.value()
    if loader.repository.group_exists(group) and not override.is_delete() and not isinstance(value, list):
        known = loader.get_group_options(group)
        require(not override.is_sweep_override(), f"{override.input_line} asks for several runs: add -m.")
        require(
            value is None or value in known, unknown(f"{group}={value} is not a choice", str(value), known)
        )


def _check_keys(config: DictConfig, overrides: Sequence[Override]) -> None:
    for override in overrides:
        require(
            not override.is_sweep_override(),
            f"{override.input_line} asks for several runs: add -m, or write a list as [a,b].",
        )
        if not override.is_add():
            check_key(config, override.key_or_group)


def check_key(config: DictConfig, key: str) -> None:
    known = [name for name in _keys(config) if not name.startswith("hydra") or key.startswith("hydra")]
    parent = key.rpartition(".")[0]
    siblings = [name for name in known if name.rpartition(".")[0] == parent]
    endings = [name for name in known if name.endswith(f".{key}")]
    require(
        key in known,
        unknown(f"There is no option {key}", (endings or [key])[0], siblings + endings or [*groups()]),
    )


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    tree = OmegaConf.to_container(config) if isinstance(config, DictConfig) else config
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key != "_target_":
            yield f"{prefix}{key!s}"
            yield from _keys(value, f"{prefix}{key!s}.")


def check_value(key: str, value: Any, default: Any) -> None:
    """A value must be of its default's kind. What a null default allows is checked where it is used."""
    if key in _RULES:
        if value is not None or default is not None:
            _RULES[key](key, value)
        return
    if isinstance(default, DictConfig):
        require(
            isinstance(value, dict | DictConfig),
            f"{key} is a group of options: set one, as in {key}.{next(iter(default), 'x')!s}=...",
        )
    # The data's options are checked when it is read, and null there means "work it out".
    if (value == "auto" and key in _MAY_BE_AUTO) or (value is None and key.startswith(("data.", "hydra"))):
        return
    if isinstance(default, bool):
        require(isinstance(value, bool), f"{key} must be true or false, not {value!r}.")
    elif isinstance(default, int | float):
        require_number(key, value, 0 if default >= 0 else -math.inf, whole=isinstance(default, int))


def plain(config: DictConfig) -> Config:
    """The job's resolved config as plain values."""
    try:
        job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        return OmegaConf.to_container(job, resolve=True, throw_on_missing=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise TsgraftError(" ".join(str(error).split())) from None


def literal(value: Any) -> Any:
    """A Python value for a config, in which text that looks like `${this}` stays text."""
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def with_backbones(config: Config) -> Config:
    """What a fit takes: the options of `backbone` and of the model's companions, as the list `backbones`."""
    model = dict(config["model"])
    for key in ("adapt", "companions"):
        names = model.get(key, [])
        require(isinstance(names, list), f"model.{key} must be a list, such as [ttm] or [], not {names}.")
        for name in names:
            known = choices("backbone")
            require(name in known, unknown(f"{name} in model.{key} is not a backbone", str(name), known))
    backbones = [config["backbone"]]
    for name in model.pop("companions", []):
        if (options := plain(compose([], f"backbone/{name}"))["backbone"]) not in backbones:
            backbones.append(options)
    return config | {"model": model, "backbones": backbones}

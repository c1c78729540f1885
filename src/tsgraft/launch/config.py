"""From overrides to a checked config. It imports no torch, so that mistakes are refused at once."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from tsgraft.core.errors import TsgraftError, require, require_choice, require_levels, require_number, unknown
from tsgraft.core.kinds import KINDS
from tsgraft.launch.engine import Engine, resolved
from tsgraft.launch.groups import choices, groups
from tsgraft.launch.overrides import parse

Config = dict[str, Any]
TRAIN = Engine()
TRAINING = ("trainer", "optimizer", "scheduler", "callbacks")
# The classes that these describe refuse a key that they do not take.
_OPEN = ("hydra", "data", "model", "backbone", *TRAINING)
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
    "logger.kind": partial(require_choice, choices=("auto", "csv", "tensorboard", "wandb")),
    "logger.project": lambda key, value: require(
        not re.search(r"[/\\#?%:]", str(value)),
        f"{key} cannot hold / \\ # ? % or :. A team is logger.entity.",
    ),
}


def compose(overrides: Sequence[str], engine: Engine = TRAIN, strict: bool = True) -> DictConfig:
    """The checked config, with Hydra's own under `hydra`. If `strict`, each key must have a reader."""
    parsed = parse(overrides)
    try:
        config = engine.compose([str(override.input_line) for override in parsed])
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        _find_mistake(parsed, engine)
        raise TsgraftError(" ".join(f"{error} {error.__cause__ or ''}".split())) from None
    chosen = [o for o in parsed if o.key_or_group in ("hydra.searchpath", *config.hydra.runtime.choices)]
    changed = [o.key_or_group for o in parsed if o not in chosen and not o.is_hydra_override()]
    for key in changed:
        default = OmegaConf.select(_defaults(engine, *(str(o.input_line) for o in chosen)), key, default=None)
        _check_value(key, OmegaConf.select(config, key, throw_on_resolution_failure=False), default)
    if strict:
        _check_all_is_read(config, changed, engine)
    return config


@cache  # the jobs of a sweep mostly share them
def _defaults(engine: Engine, *selections: str) -> DictConfig:
    return engine.compose(selections)


def _find_mistake(overrides: Sequence[Override], engine: Engine) -> None:
    """Hydra's own messages do not say what was probably meant."""
    selections = [
        o for o in overrides if o.key_or_group in groups(engine.config_dir) or "/" in o.key_or_group
    ]
    for override in overrides:
        key, value = override.key_or_group, override.value()
        require(
            not override.is_sweep_override(),
            f"{override.input_line} asks for several runs: add -m, or write a list as [a,b].",
        )
        if known := choices(key, engine.config_dir):
            for name in filter(None, value if isinstance(value, list) else [value]):
                require_choice(key, name, known)
    if others := [
        o.key_or_group for o in overrides if o not in selections and not (o.is_add() or o.is_force_add())
    ]:
        config = compose([str(override.input_line) for override in selections], engine, strict=False)
        for key in others:
            _check_key(config, key)


def _check_key(config: DictConfig, key: str) -> None:
    known = [name for name in _keys(config) if not name.startswith("hydra") or key.startswith("hydra")]
    siblings = [name for name in known if name.rpartition(".")[0] == key.rpartition(".")[0]]
    endings = [name for name in known if name.endswith(f".{key}")]
    require(
        key in known,
        unknown(f"There is no option {key}", (endings or [key])[0], siblings + endings or groups()),
    )


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    tree = OmegaConf.to_container(config) if isinstance(config, DictConfig) else config
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key != "_target_":
            yield f"{prefix}{key!s}"
            yield from _keys(value, f"{prefix}{key!s}.")


def _check_value(key: str, value: Any, default: Any) -> None:
    """A value must be of its default's kind. What a null default allows is checked where it is used."""
    if key in _RULES:
        if value is not None or default is not None:
            _RULES[key](key, value)
    elif isinstance(default, DictConfig):
        require(
            isinstance(value, DictConfig),
            f"{key} is a group of options: set one, as in {key}.{next(iter(default), 'x')!s}=...",
        )
    elif (value == "auto" and key in _MAY_BE_AUTO) or (value is None and key.startswith("data.")):
        return  # the data's options are checked when it is read, and null there means "work it out"
    elif isinstance(default, bool):
        require(isinstance(value, bool), f"{key} must be true or false, not {value!r}.")
    elif isinstance(default, int | float):
        require_number(key, value, 0 if default >= 0 else -math.inf, whole=isinstance(default, int))


def _check_all_is_read(config: DictConfig, changed: Sequence[str], engine: Engine) -> None:
    logger = ["logger=wandb"] * (OmegaConf.select(config, "logger.kind") == "wandb")
    known = {*_keys(_defaults(TRAIN if engine.primary_in_dir else engine, *logger))}
    removed = [key for key in known if "." not in key and key not in config]
    require(not removed, f"A run needs {' and '.join(removed)}. Choose a value in place of removing it.")
    for key in _keys(config):
        parent, _, name = key.rpartition(".")
        if key not in known and parent in ("", *known) and parent.partition(".")[0] not in _OPEN:
            used = re.search(rf"\$\{{([\w.]+:)?({re.escape(key)}|\.+{re.escape(name)})\b", str(config))
            require(used, f"Nothing reads {key}. Remove it; `--cfg job` shows the options.")
    for key in changed:
        if key in ("optimizer.lr", "optimizer.weight_decay") and OmegaConf.select(config, key) is not None:
            for own in (key.replace("optimizer", f"model.{part}") for part in ("descent", "growth")):
                require(own not in changed, f"{key} would override {own}. Give only one of them.")


def plain(config: DictConfig, config_dir: Path | None = None) -> Config:
    """The job's resolved config. It takes in companions from `config_dir`, so that it stands without that folder."""
    try:
        values = resolved(config)
    except OmegaConfBaseException as error:
        raise TsgraftError(" ".join(str(error).split())) from None
    known = choices("backbone", config_dir)
    for key in ("adapt", "companions"):
        names = values.get("model", {}).get(key, [])
        require(isinstance(names, list), f"model.{key} must be a list, such as [ttm] or [], not {names}.")
        for name in names:
            require(name in known, unknown(f"{name} in model.{key} is not a backbone", str(name), known))
            if key == "companions" and name not in choices("backbone"):
                values.setdefault("own_backbones", {})[name] = _backbone(name, config_dir)
    return values


def options_of(command: str, arguments: Sequence[str]) -> Config:
    """The options of a command other than train."""
    require(not any(o.is_hydra_override() for o in parse(arguments)), "Only train takes hydra options.")
    return plain(compose(arguments, Engine(command)))


def _backbone(name: str, config_dir: Path | None = None) -> Config:
    return resolved(compose([f"backbone={name}"], Engine(config_dir=config_dir), strict=False))["backbone"]


def with_backbones(config: Config) -> Config:
    """What a fit takes: the options of `backbone` and of the model's companions, as the list `backbones`."""
    model, backbones = dict(config["model"]), [config["backbone"]]
    for name in model.pop("companions", []):
        if name == "chronos2" and config["backbone"].get("_target_") == KINDS["chronos2"]:
            continue  # `backbone` is then the rootstock, with its own options
        if (options := config.get("own_backbones", {}).get(name) or _backbone(name)) not in backbones:
            backbones.append(options)
    return config | {"model": model, "backbones": backbones}

"""Hydra's two entry points, compose and main, without a trace in an app of the user's that is running."""

import argparse
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime, env_override
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from tsgraft.launch.overrides import parse, written

_PACKAGE, _VERSION = "tsgraft.conf", "1.3"
_one_thread = threading.RLock()


@dataclass(frozen=True)
class Engine:
    name: str = "train"
    config_dir: Path | None = None
    primary_in_dir: bool = False  # Hydra looks for the primary config in its first source only

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        with _users_hydra_aside():
            if self.primary_in_dir:
                hydra.initialize_config_dir(str(self.config_dir), version_base=_VERSION)
            else:
                hydra.initialize_config_module(_PACKAGE, version_base=_VERSION)
            return hydra.compose(self.name, self._with_dir(overrides), return_hydra_config=True)

    def run(self, task: Callable[[DictConfig], Any], arguments: Sequence[str]) -> None:
        """Run `task` as an app with these arguments. Errors are left to the caller."""
        source = str(self.config_dir) if self.primary_in_dir else f"pkg://{_PACKAGE}"
        with _users_hydra_aside(), env_override({"HYDRA_FULL_ERROR": "1"}), ExitStack() as stack:
            stack.enter_context(_swapped(sys, "argv", [sys.argv[0], *self._with_dir(arguments)]))
            if sys.version_info >= (3, 14):  # its argparse rejects the lazy help text of one of Hydra's flags
                stack.enter_context(_swapped(argparse.ArgumentParser, "_check_help", lambda *given: None))
            hydra.main(source, self.name, _VERSION)(task)()

    def _with_dir(self, arguments: Sequence[str]) -> list[str]:
        if not self.config_dir:
            return list(arguments)
        typed = [text for text in arguments if text.startswith("hydra.searchpath=")]
        further: Any = parse(typed)[-1].value() if typed else []
        second = f"pkg://{_PACKAGE}" if self.primary_in_dir else f"file://{self.config_dir}"
        return [f"hydra.searchpath={written([second, *further])}", *(a for a in arguments if a not in typed)]


def resolved(config: DictConfig) -> Any:
    """The job's part as plain values. It may refer to `${hydra:...}`."""
    with _users_hydra_aside(HydraConfig.instance().cfg):
        if "hydra" in config:
            HydraConfig.instance().set_config(config.copy())
        job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        return OmegaConf.to_container(job, resolve=True, throw_on_missing=True)


@contextmanager
def _users_hydra_aside(config: Any = None) -> Iterator[None]:
    with (
        _one_thread,
        _swapped(GlobalHydra.instance(), "hydra", None),
        _swapped(HydraConfig.instance(), "cfg", config),
        _swapped(JobRuntime.instance(), "conf", JobRuntime.instance().conf.copy()),
        _swapped(VersionBase.instance(), "version_base", VersionBase.instance().version_base),
    ):
        yield


@contextmanager
def _swapped(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)

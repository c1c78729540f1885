"""What may be imported for a stored file: only what the user names."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.kinds import restored


def import_named(modules: Any) -> None:
    require(isinstance(modules, list), f"imports must be a list, such as [my_models], not {modules}.")
    for module in modules:
        try:
            import_module(str(module))
        except (ImportError, TypeError, ValueError) as error:
            raise TsgraftError(f"Cannot import {module}: {error}. Install it, or set PYTHONPATH.") from None


def vetted(saved: Any, config_dir: Path | None) -> Any:
    """A saved config whose classes are built in, torch's, Lightning's, imported already, or named in `config_dir`."""
    named = {
        target
        for file in (config_dir.rglob("*.yaml") if config_dir else ())
        for target in re.findall(r"_target_: *[\"']?([\w.:]+)", file.read_text(encoding="utf-8"))
    }

    def vet(node: Any, key: str = "") -> Any:
        if isinstance(node, dict):
            return {name: vet(value, name) for name, value in node.items()}
        if isinstance(node, list):
            return [vet(item) for item in node]
        if key != "_target_" or str(node) in named or str(node).startswith(("torch.", "pytorch_lightning.")):
            return node
        return restored({key: node})[key]

    return vet(saved)

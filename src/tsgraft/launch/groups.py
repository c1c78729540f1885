"""The config groups of the package and of a user's folder, listed without importing Hydra."""

from importlib.resources import files
from pathlib import Path

CONF = Path(str(files("tsgraft.conf")))


def groups(config_dir: Path | None = None) -> list[str]:
    return sorted(
        {file.parent.name for root in filter(None, (CONF, config_dir)) for file in root.glob("*/*.yaml")}
    )


def choices(group: str, config_dir: Path | None = None) -> list[str]:
    return sorted(
        {file.stem for root in filter(None, (CONF, config_dir)) for file in (root / group).glob("*.yaml")}
    )

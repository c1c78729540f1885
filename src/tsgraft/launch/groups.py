"""The config groups that ship with the package, listed without importing Hydra."""

from importlib.resources import files

CONF = files("tsgraft.conf")


def groups() -> list[str]:
    return sorted(
        item.name for item in CONF.iterdir() if item.is_dir() and item.name not in ("__pycache__", "hydra")
    )


def choices(group: str) -> list[str]:
    return sorted(
        item.name.removesuffix(".yaml") for item in (CONF / group).iterdir() if item.name.endswith(".yaml")
    )

"""A module's task and backbones as plain values, which checkpoints and saved models can hold."""

from dataclasses import asdict
from typing import Any

from tsgraft.backbones.base import Backbone
from tsgraft.core.building import build
from tsgraft.core.kinds import restored, stored
from tsgraft.core.task import Task


def described(arguments: dict[str, Any]) -> dict[str, Any]:
    def describe(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [describe(item) for item in value]
        return asdict(value) if isinstance(value, Task) else stored(value.description())

    return {key: describe(arguments[key]) for key in ("task", "backbone", "backbones") if key in arguments}


def rebuilt(descriptions: dict[str, Any]) -> dict[str, Any]:
    def rebuild(value: Any) -> Any:
        if isinstance(value, list):
            return [rebuild(item) for item in value]
        return Task.from_json(value) if "schema" in value else build(restored(value), Backbone)

    return {key: rebuild(value) for key, value in descriptions.items()}

"""A module from its recipe: the plain options that a config gives and a saved model keeps."""

import inspect
from typing import Any

from tsgraft.backbones.base import Backbone
from tsgraft.core.building import build, target_class
from tsgraft.core.task import Task
from tsgraft.training.module import ForecastModule

Recipe = dict[str, Any]  # "model", "backbones" and "calibration"


def build_module(recipe: Recipe, task: Task, **training: Any) -> tuple[ForecastModule, list[Backbone]]:
    """The module, and those of the recipe's backbones that it asks for by a `backbone` or `backbones` argument."""
    takes = inspect.signature(target_class(recipe["model"], ForecastModule)).parameters
    wanted = recipe["backbones"] if "backbones" in takes else recipe["backbones"][: "backbone" in takes]
    context = task.history if "backbones" in takes else task.context
    backbones = [build(options, Backbone, context=context, horizon=task.horizon) for options in wanted]
    given: dict[str, Any] = {"backbones": backbones, "backbone": next(iter(backbones), None)}
    asked = {key: value for key, value in given.items() if key in takes}
    return build(recipe["model"], ForecastModule, task=task, **asked, **training), backbones

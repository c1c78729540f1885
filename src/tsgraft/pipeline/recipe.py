"""A model from its recipe: the plain options that a config gives and a saved model keeps."""

import inspect
from typing import Any

from tsgraft.backbones.base import Backbone
from tsgraft.calibration.calibrator import Calibrator
from tsgraft.core.building import build, target_class
from tsgraft.core.task import Task
from tsgraft.training.module import ForecastModule

Recipe = dict[str, Any]  # "model", "backbones" and "calibration"


def build_model(recipe: Recipe, task: Task) -> tuple[ForecastModule, list[Backbone]]:
    """The model, and those of the recipe's backbones that it asks for by a `backbone` or `backbones` argument."""
    takes = inspect.signature(target_class(recipe["model"], ForecastModule)).parameters
    wanted = recipe["backbones"] if "backbones" in takes else recipe["backbones"][: "backbone" in takes]
    backbones = [build(options, Backbone, context=task.context, horizon=task.horizon) for options in wanted]
    given: dict[str, Any] = {"backbones": backbones, "backbone": next(iter(backbones), None)}
    model = build(
        recipe["model"], ForecastModule, task=task, **{key: given[key] for key in given if key in takes}
    )
    model.calibrator = Calibrator(**recipe["calibration"])
    return model, backbones


def pinned(recipe: Recipe, backbones: list[Backbone]) -> Recipe:
    """The recipe with each backbone tied to the very weights in use. It fails early where there are none."""
    options = [
        given | backbone.pinned() for given, backbone in zip(recipe["backbones"], backbones, strict=False)
    ]
    return recipe | {"backbones": options}

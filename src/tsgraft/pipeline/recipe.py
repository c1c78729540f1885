"""A module from its recipe: the plain options that a config gives and a saved model keeps."""

import inspect
from typing import TYPE_CHECKING, Any

from tsgraft.backbones.base import Backbone
from tsgraft.core.building import build, target_class
from tsgraft.core.kinds import KINDS
from tsgraft.core.task import Task
from tsgraft.graft.assembly import Parts
from tsgraft.training.model import Model
from tsgraft.training.stage import Schedule

if TYPE_CHECKING:
    from tsgraft.training.module import ForecastModule

Recipe = dict[str, Any]  # "model", "backbones" and "calibration"


def build_module(recipe: Recipe, task: Task, **training: Any) -> tuple["ForecastModule", list[Backbone]]:
    """The module, and those of the recipe's backbones that it asks for by a `backbone` or `backbones` argument."""
    from tsgraft.training.module import ForecastModule

    takes = inspect.signature(target_class(recipe["model"], ForecastModule)).parameters
    wanted = recipe["backbones"] if "backbones" in takes else recipe["backbones"][: "backbone" in takes]
    backbones = _backbones(wanted, task.history if "backbones" in takes else task.context, task)
    given: dict[str, Any] = {"backbones": backbones, "backbone": next(iter(backbones), None)}
    asked = {key: value for key, value in given.items() if key in takes}
    return build(recipe["model"], ForecastModule, task=task, **asked, **training), backbones


def restore_model(recipe: Recipe, task: Task, weights: dict[str, Any]) -> Model:
    """A graft is built without its module, since importing Lightning takes longer than a forecast."""
    if recipe["model"]["_target_"] == KINDS["graft"]:
        backbones = _backbones(recipe["backbones"], task.history, task)
        model = Parts.among(recipe["model"]).joined(task, backbones, Schedule())
        model.load_state_dict(weights)
        return model.eval()
    module, _ = build_module(recipe, task)
    getattr(module, "model", module).load_state_dict(weights)
    return module.trained_model().eval()


def _backbones(recipes: list[dict[str, Any]], context: int, task: Task) -> list[Backbone]:
    return [build(options, Backbone, context=context, horizon=task.horizon) for options in recipes]

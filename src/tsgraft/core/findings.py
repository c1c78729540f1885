"""What a fit found, for people to read. It is saved, reported and logged, and nothing computes from it."""

from typing import Any, NotRequired, TypedDict


class StageRecord(TypedDict):
    steps: int
    best_step: int  # 0 where the untrained weights won
    first_score: float
    best_score: float
    kept_share: NotRequired[float]  # of an adapter's move from the identity


class Gain(TypedDict):
    stage: str
    val_mse: float
    val_loss: float | None  # the pinball loss, with each series scaled by its own seasonal error
    gain: float | None
    kept: bool


class Helper(TypedDict):
    channel: str
    lag: int
    weight: float


class Findings(TypedDict, total=False):
    scores: dict[str, float]  # on validation
    stages: dict[str, StageRecord]  # those that train by gradient, by name
    chosen: dict[str, Any]  # the settings that validation picked
    gains: list[Gain]
    weights: dict[str, float]  # each member's mean weight
    helpers: dict[str, list[Helper]]  # by target
    notes: list[str]  # what the fit left out to keep to a budget; a run prints them
    mal: dict[str, Any]  # see `tsgraft.mal.findings.describe`

"""Whether to trust a forecast, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tsgraft.report.accuracy import (
    best_first,
    channel_coverage,
    channel_ratios,
    error_ratio,
    overall_coverage,
)
from tsgraft.report.style import shortened

Tone = Literal["good", "mixed", "poor"]
_TONES: tuple[Tone, ...] = ("good", "mixed", "poor")
_TIE = 0.03  # an RMSE within this share of the naive one's counts as equal
_HELD, _NEARLY_HELD = 0.05, 0.10  # distances of the coverage from 80%
_POOR_COVERAGE = 0.65  # of one channel, which has fewer values than the whole
_FEW_STRETCHES = 20
_NAMED = 3


@dataclass(frozen=True)
class Point:
    tone: Tone
    text: str


@dataclass(frozen=True)
class Verdict:
    headline: str
    caveat: str
    points: list[Point]

    @property
    def tone(self) -> Tone:
        return max((point.tone for point in self.points), key=_TONES.index)


def judge(scores: dict[str, float], details: dict[str, Any], stretches: int, has_intervals: bool) -> Verdict:
    """`stretches` is the number of test periods, each a horizon long, that do not overlap."""
    if not np.isfinite(scores["test/mse"]):
        reason = "Some of its test forecasts are not finite numbers. Try another model, such as model=ridge."
        return Verdict("Do not use this forecast.", "", [Point("poor", reason)])
    skill, skill_point = _skill(scores)
    intervals, interval_point = (
        _intervals(overall_coverage(scores, details)) if has_intervals else _NO_INTERVALS
    )
    points, caveats = [skill_point, interval_point], []
    joint = "but" if (skill_point.tone == "good") != (interval_point.tone == "good") else "and"
    headline = f"The model {skill}, {joint} {intervals}."
    if "test/backbone/mse" in scores:
        points.insert(1, backbone := _over_backbone(_against(scores, "backbone")))
        caveats += ["The backbone alone did better."] * (backbone.tone != "good")
    if exceptions := _exceptions(
        details, skill_point.tone != "poor", has_intervals and interval_point.tone != "poor"
    ):
        caveats.append("Some channels did worse.")
    points += exceptions
    if stretches < _FEW_STRETCHES:
        caveats.append("The test was short.")
        held = "one stretch" if stretches == 1 else f"{stretches} separate stretches"
        text = f"The test part holds only {held} as long as the horizon, so later ones could well differ."
        points.append(Point("mixed", f"{text} More history or a shorter horizon would give a firmer answer."))
    if unscored := np.flatnonzero(np.isnan(channel_ratios(details))).tolist():
        points.append(
            Point("mixed", f"The test part has no values for {_listed(unscored, details['channels'])}.")
        )
    return Verdict(headline, " ".join(caveats), points)


def _compared(ratio: float) -> str:
    if ratio >= 2:
        return f"{ratio:,.1f} times" if ratio < 1000 else "over 1,000 times"
    if ratio < 0.01:
        return "over 99% below"
    return (
        "the same as"
        if abs(ratio - 1) < 0.005
        else f"{abs(ratio - 1):.0%} {'below' if ratio < 1 else 'above'}"
    )


def _against(scores: dict[str, float], reference: str) -> float:
    return float(error_ratio(scores["test/mse"], scores[f"test/{reference}/mse"]))


def _skill(scores: dict[str, float]) -> tuple[str, Point]:
    ratio, seasonal = _against(scores, "naive"), scores.get("test/seasonal/mse") == scores["test/naive/mse"]
    naive, last = ("the seasonal naive forecast", "season") if seasonal else ("the naive forecast", "value")
    text = f"On the test part, its error (RMSE) was {_compared(ratio)} that of repeating the last {last}"
    if not seasonal and "test/seasonal/mse" in scores:
        text += f", and {_compared(_against(scores, 'seasonal'))} that of repeating the last season"
    if ratio > 1 + _TIE:
        return f"lost to {naive}", Point("poor", f"{text}.")
    if ratio >= 1 - _TIE:
        return f"did no better than {naive}", Point("mixed", f"{text}.")
    absolute = float(error_ratio(scores["test/mae"] ** 2, scores["test/naive/mae"] ** 2))
    if absolute > 1 + _TIE:
        text += f". But its mean absolute error was {_compared(absolute)} the naive forecast's."
        return f"beat {naive} on large errors only", Point("mixed", text)
    return f"beat {naive}", Point("good", f"{text}.")


def _over_backbone(ratio: float) -> Point:
    text = f"Its error was {_compared(ratio)} that of the backbone alone"
    if ratio > 1 + _TIE:
        return Point("mixed", f"{text}, so what was fitted did harm on the test part.")
    return Point("good", f"{text}." if ratio < 1 - _TIE else f"{text}, so the fit added little.")


_NO_INTERVALS = (
    "it has no intervals",
    Point("mixed", "It gives one value a step and no range. Fit with calibration.enabled=true to get one."),
)


def _intervals(coverage: float) -> tuple[str, Point]:
    text = f"Its 80% intervals contained {coverage:.0%} of the actual values"
    miss = round(round(coverage, 2) - 0.8, 2)  # judged as it is printed
    if abs(miss) <= _HELD:
        return "its intervals held", Point("good", f"{text}.")
    if miss > 0:
        return "its intervals were wider than needed", Point(
            "mixed", f"{text}, so they err on the safe side."
        )
    text += ", so expect more surprises than they suggest."
    if miss >= -_NEARLY_HELD:
        return "its intervals were a little narrow", Point("mixed", text)
    return "its intervals were too narrow", Point("poor", text)


def _exceptions(details: dict[str, Any], of_skill: bool, of_coverage: bool) -> list[Point]:
    """The channels that the averages hide."""
    names, ratios = details["channels"], channel_ratios(details)
    coverage = channel_coverage(details)
    points: list[Point] = []
    if len(names) == 1:
        return points
    if of_skill and (lost := [n for n in reversed(best_first(ratios)) if ratios[n] > 1 + _TIE]):
        points.append(Point("mixed", f"The naive forecast was better on {_listed(lost, names)}."))
    if of_coverage and (narrow := [n for n in best_first(coverage) if coverage[n] < _POOR_COVERAGE]):
        text = f"The 80% intervals contained under {_POOR_COVERAGE:.0%} of the values on {_listed(narrow, names)}."
        points.append(Point("mixed", text))
    return points


def _listed(channels: Sequence[int], names: Sequence[str]) -> str:
    named = ", ".join(f"“{shortened(names[channel], 60)}”" for channel in channels[:_NAMED])
    return f"{len(channels):,} of {len(names):,} channels{', above all' if len(channels) > _NAMED else ':'} {named}"

"""Figures of the test scores. Each takes `Evaluation.details()`, which is also a run's scores.json."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tsgraft.report.style import BLUE, GREEN, GREY, HALF, INK, ORANGE, add_legend, panels, shortened, styled

_NAMED_CHANNELS = 24
_LONGEST_BAR = 2.0
_NO_ERROR = 1e-12  # a standardised MSE that is only rounding
_CURVES = {"": ("model", GREEN), "backbone/": ("backbone alone", BLUE), "naive/": ("naive", GREY)}


def error_ratio(error: Any, naive_error: Any) -> np.ndarray:
    """RMSE over the naive forecast's, from both MSEs: 1 where neither errs, and NaN where nothing was scored."""
    ours, naive = (np.asarray(values, float) for values in (error, naive_error))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.maximum(ours, naive) < _NO_ERROR, 1.0, np.sqrt(ours / naive))


def channel_ratios(details: dict[str, Any]) -> np.ndarray:
    return error_ratio(details["by_channel"]["mse"], details["by_channel"]["naive/mse"])


def are_flat(details: dict[str, Any]) -> np.ndarray:
    """The channels that never moved and were forecast so. Whether an interval covers them is down to rounding."""
    scores = details["by_channel"]
    return np.maximum(*(np.array(scores[key], float) for key in ("mse", "naive/mse"))) < _NO_ERROR


def channel_coverage(details: dict[str, Any]) -> np.ndarray:
    return np.where(are_flat(details), np.nan, np.array(details["by_channel"]["coverage_80"], float))


def overall_coverage(scores: dict[str, float], details: dict[str, Any]) -> float:
    """Of the 80% intervals, on the channels that moved."""
    coverage = channel_coverage(details)
    if are_flat(details).any() and np.isfinite(coverage).any():
        return float(np.nanmean(coverage))
    return scores["test/coverage_80"]


def best_first(ratios: np.ndarray) -> list[int]:
    """The channels that were scored, from the lowest value up."""
    return [
        channel for channel in np.argsort(ratios, kind="stable").tolist() if not np.isnan(ratios[channel])
    ]


@styled
def step_figure(details: dict[str, Any]) -> Figure:
    figure, (axes,) = panels(width=HALF, height=3.2)
    scores = details["by_step"]
    steps = np.arange(1, len(scores["mse"]) + 1)
    entries: dict[str, Artist] = {}
    for prefix, (label, colour) in _CURVES.items():
        if f"{prefix}mse" in scores:
            error = np.sqrt(np.array(scores[f"{prefix}mse"], float))
            marker = "o" if np.isfinite(error).sum() <= 30 else ""
            order = 3 if not prefix else 2
            entries[label] = axes.plot(
                steps, error, color=colour, marker=marker, markersize=3.5, zorder=order
            )[0]
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.update_datalim([(1, 0)])
    axes.set(xlim=(0.5, len(steps) + 0.5), xlabel="steps ahead", ylabel="RMSE, in standard deviations")
    axes.set_ylim(bottom=0)
    axes.set_title("Error by step")
    axes.grid(axis="y")
    add_legend(figure, entries)
    return figure


@styled
def channel_figure(details: dict[str, Any]) -> Figure:
    """Named bars for a few channels, and one sorted profile for many."""
    ratios = channel_ratios(details)
    order = best_first(ratios)
    lengths, places = ratios[order].clip(max=_LONGEST_BAR), np.arange(len(order))
    limits = 0, 1.12 * lengths.max(initial=1)
    if len(order) <= _NAMED_CHANNELS:
        height = 0.85 + 0.25 * len(order)
        figure, (axes,) = panels(height=height, margins=(2.3, 0.48, 0.2, 0.3), legend=False)
        bars = axes.barh(
            places, lengths, 0.64, color=[GREEN if length <= 1 else ORANGE for length in lengths]
        )
        labels = [f"{ratio:.0%}" if ratio < 10 else "over 10×" for ratio in ratios[order]]
        axes.bar_label(bars, labels, padding=4, bbox={"color": "white", "pad": 0.5})
        axes.set_yticks(places, [shortened(details["channels"][channel]) for channel in order], color=INK)
        axes.axvline(1, color=GREY, linewidth=1)
        axes.set(
            xlim=limits, ylim=(len(order) - 0.4, -0.6), xlabel="RMSE, as a share of the naive forecast's"
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    else:
        figure, (axes,) = panels(height=2.8, legend=False)
        for colour, mine in {GREEN: lengths <= 1, ORANGE: lengths > 1}.items():
            axes.stairs(lengths * mine, np.arange(len(order) + 1) + 0.5, fill=True, color=colour, linewidth=0)
        axes.axhline(1, color=INK, linewidth=1)
        axes.set(xlim=(0.5, len(order) + 0.5), ylim=limits)
        axes.set(xlabel="channels, from best to worst", ylabel="RMSE, as a share of naive's")
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.grid(axis="y")
    axes.set_title("Error by channel")
    return figure


@styled
def reliability_figure(details: dict[str, Any]) -> Figure:
    figure, (axes,) = panels(width=HALF, height=3.2)
    points = details["reliability"]
    entries: dict[str, Artist] = {"ideal": axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)[0]}
    for key, label, colour in (("uncalibrated", "before calibration", ORANGE), ("observed", "model", GREEN)):
        if key in points:
            observed = np.array(points[key], float)
            entries[label] = axes.plot(points["nominal"], observed, "o-", color=colour, markersize=3.5)[0]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="forecast quantile", ylabel="actual values at or below it")
    axes.set_title("Reliability")
    axes.grid()
    add_legend(figure, dict(reversed(entries.items())))
    return figure

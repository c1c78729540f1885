"""Figs. 3 and 5 to 8 of the MAL paper (Tan, Liu and Liu, 2024), drawn from fitted models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tsgraft.core.errors import require
from tsgraft.core.kinds import restored
from tsgraft.mal.analysis import block_capacities, error_by_level, example_capacities, normalised_error
from tsgraft.pipeline.forecaster import Forecaster
from tsgraft.report.style import BLUE, MUTED, ORANGE, add_legend, panels, shortened, styled
from tsgraft.training.model import forecast

_SHOWN_BLOCKS = 3
_SHOWN_STEPS = 1000


def _grown(fitted: Forecaster) -> Any:
    model: Any = fitted.model
    require(hasattr(model, "examples") and model.network.depth, "It needs a MAL run that kept a block.")
    return model


def _most_grown(fitted: Forecaster) -> dict[str, Any]:
    """The first target with the most blocks, among those whose saliency was recorded."""
    targets = _grown(fitted).findings["mal"]["targets"]
    return max(targets, key=lambda target: sum(bool(block["saliency"]) for block in target["blocks"]))


@styled
def capacity_figure(runs: Sequence[Forecaster]) -> Figure:
    """Fig. 3: the paper's four settings, and then the first target's trained blocks."""
    trained = list(block_capacities(_grown(runs[0]).network, task=0).items())[:4]
    curves = [*example_capacities().items(), *trained]
    figure, axes = panels(len(curves), 4, height=2.3, legend=False)
    for panel, (title, nats) in zip(axes, curves, strict=True):
        panel.bar(np.arange(len(nats), 0, -1), nats.cpu().numpy(), color=BLUE)
        panel.set(title=title, xlabel="lag", ylabel="nats")
    return figure


@styled
def chaos_figure(runs: Sequence[Forecaster]) -> Figure:
    """Fig. 5: for each system, its path in the test part, and the forecasts at the horizon's last step."""
    figure, axes = panels(2 * len(runs), 2)
    for fitted, left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        windows, names = fitted.test_windows()[:_SHOWN_STEPS], fitted.task.schema.targets
        loc, scale = (part[:, 0, : len(names)].numpy() for part in (windows.loc, windows.scale))
        made, actual = forecast(fitted.model, windows).mean[:, -1].cpu().numpy(), windows.raw_target[:, -1]
        system = (
            restored(fitted.fitted.data_options)["_target_"].rpartition(".")[2].removesuffix("DataModule")
        )
        across = max(0, len(names) - 2)
        left.plot(actual[:, across], actual[:, -1], color=BLUE, linewidth=0.7)
        left.set(title=system, xlabel=names[across], ylabel=names[-1])
        (truth,) = right.plot(actual[:, -1], color=BLUE, linewidth=2)
        (ours,) = right.plot((made * scale + loc)[:, -1], color=ORANGE, linewidth=0.9)
        right.set(title=f"{fitted.task.horizon} steps ahead", xlabel="test step", ylabel=names[-1])
    add_legend(figure, {"actual": truth, "MAL": ours})
    return figure


@styled
def growth_figure(runs: Sequence[Forecaster]) -> Figure:
    """Fig. 6: the normalised test error of the first 1, 2, 3... blocks, over all targets of all runs."""
    curves = []
    for fitted in runs:
        model = _grown(fitted)
        likelihood = model.findings["mal"]["likelihood"]
        curves.append(error_by_level(model.network, model.examples(fitted.test_windows()), likelihood)[1:])
    depth = max(map(len, curves))
    level = torch.arange(depth)
    errors = normalised_error(torch.cat([c[level.clamp(max=len(c) - 1)] for c in curves], 1)).cpu().numpy()
    blocks, mean, deviation = np.arange(1, depth + 1), errors.mean(1), errors.std(1)
    figure, (axes,) = panels(width=6.5, height=3.4)
    band = axes.fill_between(
        blocks, mean - deviation, mean + deviation, color=ORANGE, alpha=0.25, linewidth=0
    )
    bound, _ = axes.plot(blocks, np.stack([errors.min(1), errors.max(1)], 1), "--", color=MUTED)
    (line,) = axes.plot(blocks, mean, "o-", color=BLUE)
    axes.set(title=f"Normalised test error of {errors.shape[1]} networks", xlabel="blocks", xticks=blocks)
    add_legend(figure, {"mean": line, "one deviation": band, "least and most": bound})
    return figure


def _saliency_figure(fitted: Forecaster, maps: list[tuple[str, list[list[float]]]]) -> Figure:
    findings = fitted.model.findings["mal"]

    def draw(panel: Axes, title: str, cells: list[list[float]]) -> None:
        lag, feature, value = np.array(cells).reshape(-1, 3).T
        panel.scatter(feature, lag, s=70 * value, color=BLUE, alpha=0.7, linewidths=0, clip_on=False)
        panel.set(title=title, xlabel="feature (the target's own come last)", ylabel="lag")
        panel.set(xlim=(-1, len(findings["features"])), ylim=(0, findings["lags"] + 1))

    figure, axes = panels(len(maps), _SHOWN_BLOCKS, height=3.2, legend=False)
    for panel, content in zip(axes, maps, strict=True):
        draw(panel, *content)
    return figure


@styled
def blocks_figure(runs: Sequence[Forecaster]) -> Figure:
    """Fig. 7: what each of a target's first blocks reads, in the end."""
    target = _most_grown(runs[0])
    blocks, name = enumerate(target["blocks"][:_SHOWN_BLOCKS], 1), shortened(target["name"], 16)
    return _saliency_figure(
        runs[0], [(f"{name}, block {n} ({b['unit']})", b["saliency"][-1]) for n, b in blocks]
    )


@styled
def iterations_figure(runs: Sequence[Forecaster]) -> Figure:
    """Fig. 8: what the first block reads, as later ones join it and post-tuning changes it."""
    first = _most_grown(runs[0])["blocks"][0]
    maps = enumerate(first["saliency"][:_SHOWN_BLOCKS], 1)
    return _saliency_figure(
        runs[0], [(f"Block 1 ({first['unit']}), iteration {n}", cells) for n, cells in maps]
    )


# By the recipe that draws them.
PAPER_FIGURES: dict[str, Callable[[Sequence[Forecaster]], Figure]] = {
    "mal_fig3": capacity_figure,
    "mal_fig5": chaos_figure,
    "mal_fig6": growth_figure,
    "mal_fig7": blocks_figure,
    "mal_fig8": iterations_figure,
}

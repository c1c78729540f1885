"""What MAL grew: architecture, masks and saliency. Each figure takes `findings["mal"]`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tsgraft.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MUTED,
    ORANGE,
    RULE,
    add_legend,
    panels,
    shortened,
    styled,
)

Findings = dict[str, Any]
_TARGETS, _MASK_COLUMNS, _SALIENT_FEATURES = 8, 20, 8
_MOST_BLOCKS = {"mask": 12, "saliency": 4}
_UNIT_COLOURS = (GREEN, BLUE, "#8456a8", "#a97b12", "#b0486b", MUTED)
_HEAT = LinearSegmentedColormap.from_list("heat", ["#e2f1ed", "#4aa793", "#064a3e"])


def _gain(target: Findings) -> float:
    first, last = target["validation_loss"][0], target["validation_loss"][-1]
    return 1 - last / first if first and last is not None else 0.0


def _shown(findings: Findings) -> list[Findings]:
    """The targets that gained most."""
    grown = (target for target in findings["targets"] if target["blocks"])
    return sorted(grown, key=_gain, reverse=True)[:_TARGETS]


def _blocks(findings: Findings, part: str) -> list[tuple[str, list[Any], list[str]]]:
    """Each block that recorded `part`: its title, that record, and the names of its features."""
    targets = _shown(findings)
    places = [
        (number, row)
        for row, target in enumerate(targets)
        for number, block in enumerate(target["blocks"])
        if block[part]
    ]
    # Where not all fit, every target's first block comes before any second one.
    places = sorted(sorted(places)[: _MOST_BLOCKS[part]], key=lambda place: place[::-1])
    return [
        (
            f"{shortened(targets[row]['name'], 20)} · block {number + 1}",
            targets[row]["blocks"][number][part],
            targets[row].get("feature_names") or findings["features"],
        )
        for number, row in places
    ]


@styled
def architecture_figure(findings: Findings) -> Figure:
    """A row a target: its blocks in order of growth, their connections, and the block that ended it."""
    targets = _shown(findings)
    figure, (axes,) = panels(height=0.4 + 0.62 * len(targets), margins=(2.3, 0.05, 0.2, 0.3))
    places = max(6, *(len(target["blocks"]) + bool(target["rejected"]) for target in targets))
    colours = {unit: _UNIT_COLOURS[n % len(_UNIT_COLOURS)] for n, unit in enumerate(findings["units"])}
    size = min(8, 75 / places)

    def box(x: int, y: int, block: Findings, fill: str, edge: str, ink: str, note: str) -> None:
        frame = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": edge}
        text = f"{shortened(block['unit'], 10)}\n{note}"
        axes.text(x, y, text, ha="center", va="center", color=ink, fontsize=size, bbox=frame)

    arcs: dict[bool, list[np.ndarray]] = {False: [], True: []}
    for row, target in enumerate(targets):
        losses = target["validation_loss"]
        for number, block in enumerate(target["blocks"], 1):
            change = losses[number] / losses[number - 1] - 1 if losses[number - 1] else 0
            colour = colours[block["unit"]]
            box(number, row, block, colour, colour, "white", f"{change:+.1%}".replace("-", "−"))
            for link in block["connections"]:
                arcs[link["pruned"]].append(_arc(link["source"], number, row))
        for block in target["rejected"][-1:]:
            box(len(target["blocks"]) + 1, row, block, "white", GREY, MUTED, "rejected")
    entries: dict[str, Artist] = {}
    for pruned, label, colour, dashes in ((False, "connection", INK, "-"), (True, "pruned", ORANGE, ":")):
        if arcs[pruned]:
            points = np.concatenate(arcs[pruned]).T
            entries[label] = axes.plot(*points, dashes, color=colour, linewidth=0.8)[0]
    axes.set_yticks(range(len(targets)), [shortened(target["name"]) for target in targets], color=INK)
    axes.set(xlim=(0.5, places + 0.5), ylim=(len(targets) - 0.6, -0.6), xticks=[])
    axes.spines["bottom"].set_visible(False)
    axes.set_title("Blocks in order of growth, with each one's change to the validation loss")
    add_legend(
        figure, {shortened(unit, 10): Patch(color=colour) for unit, colour in colours.items()} | entries
    )
    return figure


def _arc(source: int, target: int, row: int) -> np.ndarray:
    """Points of a connection, then a gap. Longer ones arch over the blocks between."""
    along = np.linspace(0, 1, 17)
    rise = 0 if target - source == 1 else 0.62 - 0.5 / (target - source)
    points = np.stack([source + along * (target - source), row - rise * np.sqrt(4 * along * (1 - along))], 1)
    return np.vstack([points, [np.nan, np.nan]])


def _heat_map(axes: Axes, values: np.ndarray, first_column: int = 0) -> None:
    """Exact zeros stay white."""
    rows, columns = np.nonzero(values)
    colours = _HEAT(values[rows, columns] / values.max())
    corners = np.array([[-0.46, -0.44], [0.46, -0.44], [0.46, 0.44], [-0.46, 0.44]])
    cells = np.stack([columns + first_column, rows], 1)[:, None] + corners
    axes.add_collection(PolyCollection(cells, facecolors=colours, linewidths=0))
    axes.hlines(
        np.arange(len(values)) - 0.5, 0, 1, transform=axes.get_yaxis_transform(), color=RULE, linewidth=0.6
    )
    axes.set(xlim=(first_column - 0.5, first_column + values.shape[1] - 0.5), ylim=(len(values) - 0.5, -0.5))


@styled
def mask_figure(findings: Findings) -> Figure | None:
    blocks = _blocks(findings, "mask")
    if not blocks:
        return None
    # Cells are written smallest first, so that of two features with one name the larger stays.
    masks = pd.DataFrame(
        [{names[feature]: value / mask[0][1] for feature, value in mask[::-1]} for _, mask, names in blocks]
    ).fillna(0)
    strongest = masks.sum().nlargest(_MASK_COLUMNS).index
    labels = [shortened(name, 24) for name in strongest]
    below = 0.3 + 0.052 * max(map(len, labels))
    margins = (2.3, below, 0.2, 0.3)
    figure, (axes,) = panels(height=below + 0.3 + 0.26 * len(blocks), margins=margins, legend=False)
    _heat_map(axes, masks[strongest].to_numpy())
    axes.set_xlim(right=max(len(labels), 10) - 0.5)
    axes.set_yticks(range(len(blocks)), [title for title, _, _ in blocks], color=INK)
    axes.set_xticks(range(len(labels)), labels, rotation=40, ha="right", rotation_mode="anchor", color=INK)
    axes.set_title("Masks" + f", on the {len(labels)} strongest features" * (len(labels) < masks.shape[1]))
    return figure


@styled
def saliency_figure(findings: Findings) -> Figure | None:
    blocks = [(title, maps[-1], names) for title, maps, names in _blocks(findings, "saliency") if maps[-1]]
    if not blocks:
        return None
    figure, axes = panels(len(blocks), 2, height=2.3, margins=(2.05, 0.48, 0.15, 0.3), legend=False)
    for panel, (title, cells, names) in zip(axes, blocks, strict=True):
        sizes = np.zeros((len(names), findings["lags"]))
        for lag, feature, value in cells:
            sizes[feature, lag - 1] = value
        by_name = pd.DataFrame(sizes, names).groupby(level=0).max()
        strongest = by_name.max(axis=1).loc[lambda size: size > 0].nlargest(_SALIENT_FEATURES).index
        _heat_map(panel, by_name.loc[strongest].to_numpy(), first_column=1)
        panel.invert_xaxis()
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        panel.set_yticks(range(len(strongest)), [shortened(name, 24) for name in strongest], color=INK)
        panel.set_xlabel("lag (1 is the latest)")
        panel.set_title(title)
    return figure

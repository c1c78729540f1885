"""What MAL grew: architecture, masks and saliency. Each figure takes `findings["mal"]`."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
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
_TARGETS, _MASK_ROWS, _MASK_COLUMNS, _SALIENT_BLOCKS, _SALIENT_FEATURES = 8, 12, 20, 4, 8
_UNIT_COLOURS = (GREEN, BLUE, "#8456a8", "#a97b12", "#b0486b", MUTED)
_HEAT = LinearSegmentedColormap.from_list("heat", ["#e2f1ed", "#4aa793", "#064a3e"])


def _gain(target: Findings) -> float:
    first, last = target["validation_loss"][0], target["validation_loss"][-1]
    return 1 - last / first if first and last is not None else 0.0


def _shown(findings: Findings) -> list[Findings]:
    """The targets that gained most."""
    return sorted(findings["targets"], key=lambda target: (not target["blocks"], -_gain(target)))[:_TARGETS]


def _blocks(findings: Findings, part: str) -> list[tuple[str, Findings]]:
    """The blocks that recorded `part`, each with a name."""
    return [
        (f"{shortened(target['name'], 20)} · block {number}", block)
        for target in _shown(findings)
        for number, block in enumerate(target["blocks"], 1)
        if block[part]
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
            axes.plot(*np.concatenate(arcs[pruned]).T, color=colour, linestyle=dashes, linewidth=0.8)
            entries[label] = Line2D([], [], color=colour, linestyle=dashes, linewidth=0.8)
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
    blocks = _blocks(findings, "mask")[:_MASK_ROWS]
    if not blocks:
        return None
    masks = np.zeros((len(blocks), len(findings["features"])))
    for mask, (_, block) in zip(masks, blocks, strict=True):
        features, values = zip(*block["mask"], strict=True)
        mask[[*features]] = np.array(values) / max(values)
    columns = np.sort(np.argsort(-masks.sum(0), kind="stable")[:_MASK_COLUMNS])
    names = [shortened(findings["features"][column], 24) for column in columns]
    below = 0.25 + 0.047 * max(map(len, names))
    figure, (axes,) = panels(
        height=below + 0.3 + 0.26 * len(blocks), margins=(2.3, below, 0.2, 0.3), legend=False
    )
    _heat_map(axes, masks[:, columns])
    axes.set_yticks(range(len(blocks)), [name for name, _ in blocks], color=INK)
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor", color=INK)
    some = f", on the strongest {len(columns)} of {masks.shape[1]:,} features" * (
        len(columns) < masks.shape[1]
    )
    axes.set_title(f"Masks{some}")
    return figure


@styled
def saliency_figure(findings: Findings) -> Figure | None:
    blocks = [(name, block["saliency"][-1]) for name, block in _blocks(findings, "saliency")]
    blocks = [pair for pair in blocks if pair[1]][:_SALIENT_BLOCKS]
    if not blocks:
        return None
    margins = (1.75, 0.48, 0.15, 0.3)
    figure, axes = panels(len(blocks), 2, height=2.3, margins=margins, legend=False)
    for panel, (name, cells) in zip(axes, blocks, strict=True):
        sizes = np.zeros((len(findings["features"]), findings["lags"]))
        for lag, feature, value in cells:
            sizes[feature, lag - 1] = value
        rows = [
            row for row in np.argsort(-sizes.max(1), kind="stable")[:_SALIENT_FEATURES] if sizes[row].any()
        ]
        _heat_map(panel, sizes[rows], first_column=1)
        panel.invert_xaxis()
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        panel.set_yticks(
            range(len(rows)), [shortened(findings["features"][row], 24) for row in rows], color=INK
        )
        panel.set_xlabel("steps back")
        panel.set_title(name)
    return figure

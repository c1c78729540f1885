"""The adapter's latent space beside the data's own, for the training and the test part."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from torch import Tensor

from tsgraft.data.windows import Windows
from tsgraft.report.style import BLUE, ORANGE, add_legend, panels, styled

_POINTS = 240  # of each part
_ENCODED_VALUES = 2**19


@styled
@torch.no_grad()
def latent_figure(encode: Callable[[Windows], Tensor], train: Windows, test: Windows) -> Figure:
    """`encode` gives the latents of each window's context: [batch, time, latent]."""
    task = train.panel.task
    count = np.clip(_ENCODED_VALUES // (task.context * task.n_channels), 2, 48)
    parts = {"training part": train.thinned(count), "test part": test.thinned(count)}
    spaces = {"The data": lambda batch: batch.context, "The adapter's latents": encode}
    figure, axes = panels(2, 2, height=3.4)
    entries: dict[str, Artist] = {}
    for panel, (title, space) in zip(axes, spaces.items(), strict=True):
        values = [space(part) for part in parts.values()]
        points = [_points(*pair) for pair in zip(values, parts.values(), strict=True)]
        width = values[0].shape[-1]
        labels = ("value", "next value") if width == 1 else ("dimension 1", "dimension 2")
        if width > 2:
            points, labels = _projected(points), ("first principal axis", "second principal axis")
        for name, xy, colour in zip(parts, points, (BLUE, ORANGE), strict=True):
            entries[name] = panel.plot(
                *xy.T, "o", color=colour, alpha=0.5, markersize=3.6, markeredgewidth=0
            )[0]
        panel.set(xlabel=labels[0], ylabel=labels[1])
        panel.set_title(f"{title}, in {width:,} dimension{'s' * (width > 1)}")
        panel.grid()
    add_legend(figure, entries)
    return figure


def _points(values: Tensor, windows: Windows) -> np.ndarray:
    """Rows with an observation, from the end of each context, so that test rows lie in the test part."""
    steps = max(2, min(-(-_POINTS // len(windows)), values.shape[1]))
    seen = ~windows.context[:, -steps:].isnan().all(-1)
    values = values[:, -steps:]
    if values.shape[-1] == 1:  # one dimension is drawn against its next value
        values, seen = torch.cat([values[:, :-1], values[:, 1:]], -1), seen[:, :-1] & seen[:, 1:]
    return values[seen].nan_to_num().cpu().double().numpy()


def _projected(parts: list[np.ndarray]) -> list[np.ndarray]:
    """On the two main axes of all the points, so that a shift between the parts shows."""
    both = np.concatenate([*parts, np.zeros((2, parts[0].shape[1]))])
    centre = both.mean(0)
    axes = np.linalg.svd(both - centre, full_matrices=False)[2][:2]
    return [(part - centre) @ axes.T for part in parts]

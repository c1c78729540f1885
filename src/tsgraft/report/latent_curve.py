"""The AdaPTS poster's curve of error against the number of latents."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tsgraft.report.style import add_legend, panels, styled


@styled
def latent_curve_figure(curves: Mapping[str, Mapping[int, tuple[float | None, float | None]]]) -> Figure:
    """From each model's mean error and its standard error, by latents."""
    figure, (axes,) = panels(width=6.5, height=3.4)
    lines: dict[str, Any] = {}
    for model, points in curves.items():
        mean, error = np.array([*points.values()], float).T
        lines[model] = axes.errorbar([*points], mean, np.nan_to_num(error), fmt="o-", capsize=3)
    sizes = sorted({size for points in curves.values() for size in points})
    axes.set(title="Error by the number of latents", xlabel="latents", ylabel="test MSE", xticks=sizes)
    add_legend(figure, lines)
    return figure

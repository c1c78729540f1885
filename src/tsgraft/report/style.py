"""The look of every figure. Margins are fixed, because a layout engine would draw each figure twice."""

import io
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from matplotlib import rc_context, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

INK, MUTED, RULE = "#22292f", "#6b7680", "#dfe4e8"
GREEN, ORANGE, BLUE, GREY = "#0b7a66", "#d9622b", "#3b6fb6", "#9aa5ae"
WIDE, HALF = 10.4, 5.2  # inches
_LEGEND_HEIGHT = 0.34

_FAMILIES = (
    "axes.",
    "figure.",
    "font.",
    "grid.",
    "legend.",
    "lines.",
    "savefig.",
    "svg.",
    "text.",
    "xtick.",
    "ytick.",
)
_SETTINGS: Any = {key: rcParamsDefault[key] for key in rcParamsDefault if key.startswith(_FAMILIES)} | {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 7),
    "axes.labelcolor": MUTED,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "font.size": 8.5,
    "grid.color": RULE,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, in any script that the browser has a font for
    "svg.hashsalt": "tsgraft",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
}

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run with our settings in place of the user's, and put theirs back."""

    @wraps(draw)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with rc_context(_SETTINGS):
            return draw(*args, **kwargs)

    return wrapper


class _Picture(Figure):
    def _repr_svg_(self) -> str:
        """Notebooks draw a plain figure only once pyplot has been used."""
        return as_svg(self)


def panels(
    count: int = 1,
    columns: int = 1,
    width: float = WIDE,
    height: float = 2.9,
    margins: tuple[float, float, float, float] = (0.72, 0.48, 0.27, 0.3),
    legend: bool = True,
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `height` inches with its left, bottom, right and top margins."""
    left, bottom, right, top = margins
    rows, cell = -(-count // columns), width / columns
    total = rows * height + legend * _LEGEND_HEIGHT
    figure = _Picture((width, total))
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = column * cell + left, (rows - 1 - row) * height + bottom
        axes = figure.add_axes(
            (x / width, y / total, (cell - left - right) / width, (height - bottom - top) / total)
        )
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.get_offset_text().set_horizontalalignment("right")  # clear of the title
    return figure, figure.axes


def add_legend(figure: Figure, entries: dict[str, Artist]) -> None:
    figure.legend(
        entries.values(), entries, loc="upper right", ncols=len(entries), handlelength=1.6, columnspacing=1.3
    )


def shortened(name: object, length: int = 30) -> str:
    """One line of a name. Long ones lose their middle, as they tend to differ at the ends."""
    text = " ".join("".join(char if char.isprintable() else " " for char in str(name)).split())
    if any(unicodedata.east_asian_width(char) == "W" for char in text):
        length = length * 3 // 5
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def spread(items: Sequence[Result], count: int) -> list[Result]:
    """At most `count` items, evenly from the first to the last."""
    count = min(count, len(items))
    return [items[round(place * (len(items) - 1) / max(1, count - 1))] for place in range(count)]


@styled
def as_svg(figure: Figure) -> str:
    """An element to put in a page."""
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]

"""The style and the layout of figures."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

STYLE: Any = {
    "svg.hashsalt": "deadpan",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
mpl.rcParams.update(STYLE)
LONGEST_LABEL = 36


def panels(
    count: int, width: float = 3.2, height: float = 2.6, columns: int = 3, height_ratios: Sequence[float] | None = None
) -> tuple[Figure, list[Any]]:
    """Makes a figure with `count` panels, each of this `width` and `height` in inches."""
    columns = min(count, columns)
    rows = ceil(count / columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns, height_ratios=height_ratios)
    return figure, [figure.add_subplot(grid[number]) for number in range(count)]


def name_panels(axes: Sequence[Any], names: Sequence[str]) -> None:
    """Gives each panel its name as a title, unless it stands alone and the caption names it."""
    if len(axes) > 1:
        for ax, name in zip(axes, names, strict=True):
            ax.set_title(name)


def whole_number_ticks(ax: Any) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def shortened_label(text: str) -> str:
    """Cuts the middle out of a long label, since two long names often differ only at their ends."""
    half = LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def heatmap(
    axes: Any, values: np.ndarray, rows: Sequence[object], columns: Sequence[object], spec: str, top: float
) -> None:
    axes.pcolormesh(values, cmap="Blues", vmin=0, vmax=top)
    axes.invert_yaxis()
    slant = {"rotation": 45, "ha": "right"} if len(columns) > 3 else {}
    axes.set_xticks(np.arange(len(columns)) + 0.5, map(str, columns), **slant)
    axes.set_yticks(np.arange(len(rows)) + 0.5, map(str, rows))
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > 0.6 * top else "black"
        axes.text(column + 0.5, row + 0.5, format(value, spec), ha="center", va="center", color=colour)

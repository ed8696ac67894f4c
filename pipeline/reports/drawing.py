"""The style and the layout of figures."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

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


def panels(count: int, width: float = 3.2, height: float = 2.6, columns: int = 3) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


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

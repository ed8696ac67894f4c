"""What a model can ask the report and the explain page to draw. Plain NumPy data: the pipeline does the drawing.

A model's folder may have an `analyses.py` with either of these functions:

    def held_out(samples: HeldOut) -> list[Finding]       for the report
    def one_sample(sample: OneSample) -> list[Finding]    for the explain page

Where it has not, the functions of `default_analyses.py` draw every value of its `Output.analysis`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """The N test samples of all folds and seeds."""

    values: Mapping[str, np.ndarray]  # N ..., from `Output.analysis`
    labels: Mapping[str, np.ndarray]  # by the name of a class, N booleans; a regression has its two sides
    sarcasm: np.ndarray  # N: 1, 0, or NaN where unknown, whatever the task
    valence: np.ndarray  # N; NaN where unknown
    modalities: Sequence[str]
    settings: Sequence[Mapping[str, Any]]  # the model's section of the params; several where folds were tuned apart


@dataclass(frozen=True, kw_only=True)
class OneSample:
    """One sample's values, as means over the checkpoints that answered and without the batch dimension."""

    values: Mapping[str, np.ndarray]  # from `Output.analysis`
    internals: Mapping[str, np.ndarray]  # from `Output.internals`
    modalities: Sequence[str]
    lengths: Mapping[str, int]  # the rows of each stream, like "utterance.audio", before padding
    words: Sequence[tuple[str, np.ndarray]]  # each word of the line, with its rows in "utterance.text"


@dataclass(frozen=True, kw_only=True)
class Panel:
    name: str = ""  # shown where a plot has several panels
    x_label: str = ""
    y_label: str = ""
    y_range: tuple[float, float] | None = None
    reference: float | None = None  # a dotted line at this height


@dataclass(frozen=True)
class Lines(Panel):
    series: Mapping[str, np.ndarray]
    x_ticks: Sequence[str] | None = None  # without them, the points are numbered from 1


@dataclass(frozen=True)
class Points(Panel):
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Boxes(Panel):
    groups: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Heatmap(Panel):
    values: np.ndarray  # rows x columns, from 0 to `top`
    rows: Sequence[str]
    columns: Sequence[str]
    top: float = 1.0


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str  # follows the model's title and a colon
    panels: Sequence[Lines | Points | Boxes | Heatmap]
    in_studies: bool = False  # a study draws it too, for each variant


@dataclass(frozen=True)
class Numbers:
    """A table with one row."""

    name: str
    values: Mapping[str, float]


@dataclass(frozen=True)
class Note:
    text: str  # follows the model's title and a colon


Finding = Plot | Numbers | Note


def with_prefix(prefix: str, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the values whose names start with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}

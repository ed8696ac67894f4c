"""Asking a model for its analyses, and drawing what it answers. `models/common/plots.py` is the contract."""

from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from models.common import default_analyses
from models.common.plots import Boxes, Finding, Heatmap, HeldOut, Lines, Note, Numbers, OneSample, Plot, Points
from pipeline.messages.errors import DeadpanError
from pipeline.reports.document import Figure, Paragraph, Table
from pipeline.reports.drawing import heatmap, name_panels, panels, whole_number_ticks

MOST_POINTS = 600
MOST_MARKERS = 60


def _hook(package: str, name: str) -> Callable[[Any], Iterable[Finding]]:
    module = f"{package}.analyses"
    analyses = import_module(module) if find_spec(module) else default_analyses
    hook: Callable[[Any], Iterable[Finding]] = getattr(analyses, name, getattr(default_analyses, name))
    return hook


def _checked(findings: object, package: str, name: str) -> list[Finding]:
    if not isinstance(findings, list) or not all(isinstance(finding, Finding) for finding in findings):
        raise DeadpanError(
            f"{name} in {package.replace('.', '/')}/analyses.py returned {findings!r:.80}. Return a list of Plot, "
            "Numbers and Note from models.common.plots."
        )
    return findings


def held_out_findings(package: str, samples: HeldOut) -> list[Finding]:
    """Asks the model in `package`, like `models.cuci`, for its analyses of the held-out samples."""
    return _checked(_hook(package, "held_out")(samples), package, "held_out")


def sample_findings(package: str, sample: OneSample) -> list[Finding]:
    return _checked(_hook(package, "one_sample")(sample), package, "one_sample")


def _draw_lines(ax: Any, lines: Lines) -> None:
    for name, values in lines.series.items():
        ax.plot(np.arange(len(values)) + 1, values, "o-" if len(values) <= MOST_MARKERS else "-", label=name)
    if lines.x_ticks is None:
        whole_number_ticks(ax)
    else:
        ax.set_xticks(np.arange(len(lines.x_ticks)) + 1, lines.x_ticks, rotation=45, ha="right")
    if list(lines.series) != [lines.y_label]:
        ax.legend()


def _draw_panel(ax: Any, panel: Lines | Points | Boxes | Heatmap) -> None:
    match panel:
        case Lines():
            _draw_lines(ax, panel)
        case Points():
            ax.plot(panel.x[:MOST_POINTS], panel.y[:MOST_POINTS], ".", alpha=0.3)
        case Boxes():
            ax.boxplot(list(panel.groups.values()), tick_labels=list(panel.groups), showfliers=False)
            if len(panel.groups) > 4:
                ax.set_xticklabels(panel.groups, rotation=45, ha="right")
        case Heatmap():
            heatmap(ax, panel.values, panel.rows, panel.columns, ".2f", panel.top)
    if panel.reference is not None:
        ax.axhline(panel.reference, color="grey", linestyle=":")
    if panel.y_range:
        ax.set_ylim(panel.y_range)
    ax.set(xlabel=panel.x_label, ylabel=panel.y_label)


def _panel_width(plot: Plot) -> float:
    """Returns a panel's width in inches, with room for a line of many words."""
    if len(plot.panels) > 1:
        return 3.2
    ticks = plot.panels[0].x_ticks if isinstance(plot.panels[0], Lines) else None
    return float(np.clip(0.5 * len(ticks or ()), 4, 10))


def as_figure(plot: Plot, title: str = "") -> Figure:
    figure, axes = panels(len(plot.panels), _panel_width(plot), 2.8)
    for ax, panel in zip(axes, plot.panels, strict=True):
        _draw_panel(ax, panel)
    name_panels(axes, [panel.name for panel in plot.panels])
    return Figure(_after(title, plot.caption), figure, f"{title} {plot.name}")


def _after(title: str, text: str) -> str:
    return f"{title}: {text}" if title else text


def as_blocks(findings: Iterable[Finding], title: str = "") -> list[Figure | Table | Paragraph]:
    """Turns a model's findings into blocks. Each starts with the model's `title`, if one is given."""
    blocks: list[Figure | Table | Paragraph] = []
    for finding in findings:
        match finding:
            case Plot() if finding.panels:
                blocks.append(as_figure(finding, title))
            case Numbers():
                row = [_after(title, finding.name), *(f"{value:.2f}" for value in finding.values.values())]
                blocks.append(Table(["", *finding.values], [row]))
            case Note():
                blocks.append(Paragraph(_after(title, finding.text)))
    return blocks

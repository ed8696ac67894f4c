"""A paper's declared tables: filled with scores and paired tests, then written as LaTeX, CSV and a figure."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from matplotlib.mathtext import MathTextParser

from pipeline.evaluation.metrics.scores import TITLES, gain
from pipeline.evaluation.metrics.statistics import paired
from pipeline.evaluation.metrics.uncertainty import holm
from pipeline.evaluation.predictions import Predictions
from pipeline.messages.errors import DeadpanError, warn
from pipeline.reports.declared.sources import StoredRun
from pipeline.reports.declared.table_file import DeclaredRow, DeclaredTable
from pipeline.reports.document import Figure, Table, interval, number
from pipeline.reports.drawing import panels
from pipeline.reports.figures import COLOURS, MARKERS, ROW_INCHES
from pipeline.reports.latex import (
    ABSENT,
    FEWEST_PAIRS,
    best_of,
    score_cell,
    stars,
    stars_legend,
    table_environment,
    with_math,
)
from pipeline.reports.paper import caveats
from pipeline.reports.system_names import system_title, systems_by_kind
from pipeline.schema.report_scores import Interval
from pipeline.storage.files import csv_text

# A declared table, filled with the scores of its sources and with paired tests against its reference.

RESAMPLES = 2000  # where a stored evaluation does not say how many it used

ReadSource = Callable[[str], StoredRun]
Runs = dict[int, StoredRun]  # for one column, by the number of each row that it has a score for


@dataclass(frozen=True)
class Cell:
    score: Interval
    sd: float | None
    p: float | None  # against the reference, corrected for the rows of its column


@dataclass(frozen=True)
class FilledRow:
    system: str
    name: str  # with any math between dollar signs
    group: str
    cite: str | None
    outside: bool
    parameters: list[int]  # the distinct counts, which can differ between columns


@dataclass(frozen=True)
class FilledColumn:
    """One metric under one of the declared columns."""

    title: str
    metric: str
    metric_title: str
    cells: dict[int, Cell]  # by the row's number
    has_best: bool


@dataclass(frozen=True)
class FilledTable:
    declared: DeclaredTable
    rows: list[FilledRow]
    columns: list[FilledColumn]
    reference: int | None
    caveats: list[str]


def _all_rows(table: DeclaredTable, read: ReadSource) -> list[DeclaredRow]:
    groups: dict[str, dict[str, None]] = {}
    for source in table.columns.values():
        for kind, names in systems_by_kind(read(source).results).items():
            groups.setdefault(kind, {}).update(dict.fromkeys(names))
    return [DeclaredRow(system=name, group=kind) for kind, names in groups.items() for name in names]


def _runs_by_column(table: DeclaredTable, rows: list[DeclaredRow], read: ReadSource, where: str) -> dict[str, Runs]:
    by_column: dict[str, Runs] = {column: {} for column in table.columns}
    for position, row in enumerate(rows):
        runs = {column: read(source) for column in table.columns if (source := table.source_of(row, column))}
        lacking = [column for column, run in runs.items() if row.system not in run.systems]
        if len(lacking) == len(runs):
            known = dict.fromkeys(name for run in runs.values() for name in run.systems)
            raise DeadpanError(f"{where}: no source has the system {row.system}. Choose from {', '.join(known)}.")
        if lacking and table.rows:
            warn(f"{where}: {row.system} has no results for {', '.join(lacking)}, and gets a dash there.")
        for column in runs.keys() - lacking:
            by_column[column][position] = runs[column]
    if empty := [column for column, runs in by_column.items() if not runs]:
        raise DeadpanError(f"{where}: no row has results for the column {empty[0]}. Remove it, or add a row.")
    return by_column


def _filled_row(row: DeclaredRow, runs: list[StoredRun]) -> FilledRow:
    title = system_title(runs[0].results, row.system).replace("$", r"\$")
    counts = sorted({run.parameters[row.system] for run in runs if row.system in run.parameters})
    return FilledRow(row.system, row.name or title, row.group, row.cite, row.system in runs[0].results.outside, counts)


def _reference_row(reference: str, rows: list[FilledRow], where: str) -> int:
    by_name = [position for position, row in enumerate(rows) if row.name == reference]
    found = by_name or [position for position, row in enumerate(rows) if row.system == reference]
    if len(found) != 1:
        names = ", ".join(row.name for row in rows)
        raise DeadpanError(f"{where}: the reference {reference} fits {len(found)} rows. Name one of: {names}.")
    return found[0]


def _p_values(runs: Runs, rows: list[FilledRow], reference: int, where: str) -> dict[int, dict[str, float]]:
    """By row and metric, not yet corrected."""
    if reference not in runs:
        raise DeadpanError(f"{where}: the reference {rows[reference].name} has no results there. Choose another.")
    theirs = runs[reference].systems[rows[reference].system]
    resamples = runs[reference].results.params.get("report.resamples", RESAMPLES)
    found = {}
    for position in sorted(runs.keys() - {reference}):
        test = paired(runs[position].systems[rows[position].system], theirs, resamples)
        if test is None:
            raise DeadpanError(
                f"{where}: {rows[position].name} and the reference were scored on other samples or labels, so they "
                "cannot be tested against each other. Remove the reference, or use runs on the same data."
            )
        found[position] = test.p
    return found


def _cells(metric: str, runs: Runs, rows: list[FilledRow], p_values: dict[int, dict[str, float]]) -> dict[int, Cell]:
    tested = [position for position, by_metric in p_values.items() if metric in by_metric]
    corrected = dict(zip(tested, holm([p_values[position][metric] for position in tested]), strict=True))
    cells = {}
    for position, run in runs.items():
        scores = run.results.systems[rows[position].system]
        if metric in scores.overall:
            cells[position] = Cell(scores.overall[metric], scores.over_seeds[metric].sd, corrected.get(position))
    return cells


def _test_folds(system: Predictions) -> str:
    return repr([sorted(zip(fold.ids, fold.labels.tolist(), strict=True)) for fold in system.folds])


def _column_caveats(column: str, runs: Runs, rows: list[FilledRow]) -> list[str]:
    texts = [text for run in runs.values() for text in caveats(run.results)]
    if len({_test_folds(run.systems[rows[position].system]) for position, run in runs.items()}) > 1:
        texts.append("The rows were not all scored on the same test folds.")
    return [f"{column}: {text}" if column else text for text in (text.replace("$", r"\$") for text in texts)]


def fill(table: DeclaredTable, read: ReadSource, where: str) -> FilledTable:
    declared_rows = table.rows or _all_rows(table, read)
    by_column = _runs_by_column(table, declared_rows, read, where)
    rows = [
        _filled_row(row, [runs[position] for runs in by_column.values() if position in runs])
        for position, row in enumerate(declared_rows)
    ]
    reference = _reference_row(table.reference, rows, where) if table.reference else None
    columns = []
    texts = []
    for title, runs in by_column.items():
        here = f"{where}, column {title}" if title else where
        p_values = {} if reference is None else _p_values(runs, rows, reference, here)
        main = next(iter(runs.values())).results.metric
        pairs = min(run.results.matched_pairs or 0 for run in runs.values())
        for metric, metric_title in (table.metrics or {main: TITLES[main]}).items():
            if cells := _cells(metric, runs, rows, p_values):
                has_best = metric != "auc_matched" or pairs >= FEWEST_PAIRS
                columns.append(FilledColumn(title, metric, metric_title, cells, has_best))
        if not any(column.title == title for column in columns):
            raise DeadpanError(f"{here}: no row has any of the metrics. Add {main} to them.")
        texts += _column_caveats(title, runs, rows)
    if unused := [metric for metric in table.metrics if all(column.metric != metric for column in columns)]:
        raise DeadpanError(f"{where}: no row has the metric {unused[0]}. Remove it.")
    if table.parameters and not any(row.parameters for row in rows):
        warn(f"{where}: no row is a model whose report counts its parameters.")
    return FilledTable(table, rows, columns, reference, list(dict.fromkeys(texts)))


# A filled table as LaTeX, as CSV, and for the terminal.

SPREADS = {"sd": r"Mean $\pm$ SD over seeds.", "interval": "Brackets give 95\\% intervals.", "none": ""}


def _count(parameters: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if round(parameters / size, 3) >= 1:
            return f"{parameters / size:.1f}{suffix}"
    return str(parameters)


def _parameters(row: FilledRow, dash: str) -> str:
    return dash.join(dict.fromkeys(map(_count, row.parameters[:1] + row.parameters[-1:])))


def _name(row: FilledRow) -> str:
    name = with_math(row.name)
    if row.outside:
        name += r"$^{\dagger}$"
    return rf"{name}~\cite{{{row.cite}}}" if row.cite else name


def _score(cell: Cell | None, column: FilledColumn, spread: str) -> str:
    if cell is None:
        return ABSENT
    values = [other.score.value for other in column.cells.values()]
    best = best_of(values, column.metric) if column.has_best else None
    text = score_cell(cell.score.value, cell.sd if spread == "sd" else None, column.metric, best, cell.p)
    if spread == "interval":
        text += (
            rf" {{\scriptsize$[{number(cell.score.low, column.metric)}, {number(cell.score.high, column.metric)}]$}}"
        )
    return text


def _header(table: FilledTable, leading: list[str]) -> list[str]:
    titles = [with_math(column.metric_title) for column in table.columns]
    lines = [" & ".join([*leading, *titles]) + r" \\"]
    if not any(column.title for column in table.columns):
        return lines
    spans = [""] * len(leading)
    rules = []
    first = len(leading) + 1
    for title, columns in groupby(table.columns, lambda column: column.title):
        width = len(list(columns))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{with_math(title)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    return [" & ".join(spans) + r" \\", "".join(rules), *lines]


def _caption(table: FilledTable) -> str:
    cells = [cell for column in table.columns for cell in column.cells.values()]
    sentences = [with_math(table.declared.caption), *map(with_math, table.caveats)]
    if table.declared.spread != "sd" or any(cell.sd is not None for cell in cells):
        sentences.append(SPREADS[table.declared.spread])
    sentences.append("The best of each column is in bold.")
    if not all(column.has_best for column in table.columns):
        sentences.append("A matched AUC over too few pairs has no best.")
    if table.reference is not None:
        sentences.append(stars_legend(with_math(table.rows[table.reference].name)))
        if any(table.reference not in column.cells for column in table.columns):
            sentences.append("A metric that it lacks is not tested.")
    if any(row.outside for row in table.rows):
        sentences.append(r"$^{\dagger}$Not trained here, and may have seen the test samples.")
    return " ".join(filter(None, sentences))


def as_latex(table: FilledTable, name: str) -> str:
    declared = table.declared
    leading = ["System", "Params"] if declared.parameters else ["System"]
    width = len(leading) + len(table.columns)
    groups = []
    for group, numbered in groupby(enumerate(table.rows), lambda item: item[1].group):
        rows = [[rf"\multicolumn{{{width}}}{{l}}{{\textit{{{with_math(group)}}}}}"]] if group else []
        for position, row in numbered:
            cells = [_name(row)]
            if declared.parameters:
                cells.append(_parameters(row, "--") or ABSENT)
            rows.append(
                cells + [_score(column.cells.get(position), column, declared.spread) for column in table.columns]
            )
        groups.append(rows)
    alignment = "l" + "r" * (len(leading) - 1) + "c" * len(table.columns)
    label = declared.label or f"tab:{name}"
    return table_environment(_caption(table), label, alignment, _header(table, leading), groups, declared.wide)


def as_csv(table: FilledTable) -> str:
    lines: list[list[object]] = [
        ["group", "system", "name", "parameters", "column", "metric", "mean", "sd", "low", "high", "p_holm"]
    ]
    for position, row in enumerate(table.rows):
        about = [row.group, row.system, row.name, max(row.parameters, default=None)]
        for column in table.columns:
            if cell := column.cells.get(position):
                value, low, high = cell.score
                lines.append([*about, column.title, column.metric, value, cell.sd, low, high, cell.p])
    return csv_text(lines)


def as_text_table(table: FilledTable) -> Table:
    header = ["System", *(f"{column.title} {column.metric_title}".strip() for column in table.columns)]
    rows = []
    for position, row in enumerate(table.rows):
        cells = [(column.cells.get(position), column.metric) for column in table.columns]
        rows.append(
            [row.name, *(interval(cell.score, metric) + stars(cell.p) if cell else "" for cell, metric in cells)]
        )
    return Table(header, rows)


# The main-results figure: each row's score with its interval, in a panel for each declared column.

CHARACTER_INCHES = 0.06
PANEL_INCHES = 1.9


def _set_math(text: Any) -> None:
    """Matplotlib knows only a part of LaTeX's math."""
    try:
        MathTextParser("path").parse(text.get_text())
    except ValueError:
        warn(f"the figure cannot set the math in {text.get_text()}, and shows it as it is written.")
    else:
        text.set_parse_math(True)


def _draw_panel(ax: Any, table: FilledTable, column: FilledColumn, heights: list[int]) -> None:
    groups = list(dict.fromkeys(row.group for row in table.rows))
    styles = list(zip(COLOURS.values(), MARKERS.values(), strict=True))
    for position, cell in column.cells.items():
        colour, marker = styles[groups.index(table.rows[position].group) % len(styles)]
        ax.plot([cell.score.low, cell.score.high], [heights[position]] * 2, color=colour, linewidth=1.4)
        ax.plot(cell.score.value, heights[position], marker, color=colour, markersize=4.5)
        if position == table.reference:
            ax.axvline(cell.score.value, color="grey", linestyle=":", linewidth=1)
    direction = " (lower is better)" if gain(column.metric, 1) < 0 else ""
    _set_math(ax.set_xlabel(column.metric_title + direction))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(color="#e8ebf0")
    ax.set_axisbelow(True)


def results_figure(table: FilledTable) -> Figure:
    """In each column's first metric."""
    shown: dict[str, FilledColumn] = {}
    for column in table.columns:
        shown.setdefault(column.title, column)
    labels: list[str] = []
    heights = []
    group = ""
    for row in table.rows:
        if row.group != group:
            labels.append(row.group)
        group = row.group
        heights.append(len(labels))
        labels.append(f"{row.name}†" if row.outside else row.name)

    figure, axes = panels(len(shown), columns=len(shown))
    for ax, column in zip(axes, shown.values(), strict=True):
        _draw_panel(ax, table, column, heights)
        ax.set_ylim(len(labels) - 0.4, -0.6)
        ax.set_yticks(heights, [""] * len(heights))
        if len(shown) > 1:
            _set_math(ax.set_title(column.title))
    for height, label in enumerate(labels):
        weight = "normal" if height in heights else "bold"
        place = axes[0].get_yaxis_transform()
        _set_math(axes[0].text(-0.04, height, label, transform=place, ha="right", va="center", fontweight=weight))
    width = 0.3 + CHARACTER_INCHES * max(map(len, labels)) + PANEL_INCHES * len(shown)
    figure.set_size_inches(width, 0.8 + ROW_INCHES * len(labels))
    return Figure("The scores with their 95% intervals", figure)

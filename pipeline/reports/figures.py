"""The plot of a table of scores, loss curves, confusion matrices and reliability.

A figure's title is its caption. Only panels that stand side by side are named within the picture.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.mathtext import MathTextParser
from sklearn.metrics import confusion_matrix, multilabel_confusion_matrix

from pipeline.evaluation.metrics.scores import TITLES, gain
from pipeline.evaluation.predictions import Predictions
from pipeline.messages.errors import warn
from pipeline.reports.document import Figure, WithMath, mean_and_sd
from pipeline.reports.drawing import heatmap, name_panels, panels, shortened_label, whole_number_ticks
from pipeline.reports.results_table import Column, ResultsTable, Row, all_systems, marks_legend
from pipeline.reports.system_names import BASELINES, MODELS, OUTSIDE, SHORTCUT_SYSTEMS
from pipeline.reports.wording import class_title, counted, joined
from pipeline.schema.report_data import Results
from pipeline.schema.report_scores import Calibration
from pipeline.storage.results import FoldResult, watched_names

MOST_POINTS = 2000
# Okabe and Ito's colours, which colour-blind readers can tell apart. The markers differ too, for print.
STYLES = {
    MODELS: ("#0072b2", "o"),
    SHORTCUT_SYSTEMS: ("#d55e00", "D"),
    OUTSIDE: ("#009e73", "^"),
    BASELINES: ("#5b6574", "s"),
}
WIDTH_INCHES = 5.0  # the least of a plot of scores
PANEL_INCHES = 3.2
ROW_INCHES = 0.2
CHARACTER_INCHES = 0.065


def _curve(ax: Any, result: FoldResult, name: str, colour: str) -> None:
    history = result.log.history
    ax.plot([epoch["epoch"] for epoch in history], [epoch[name] for epoch in history], colour, alpha=0.6, linewidth=1)


def loss_curves(runs: Mapping[str, Sequence[FoldResult]]) -> Figure:
    """Plots the training and validation loss of each model in `runs`, which are by title."""
    figure, axes = panels(len(runs), width=4)
    for ax, results in zip(axes, runs.values(), strict=True):
        for result in results:
            _curve(ax, result, "train", "C0")
            _curve(ax, result, "valid", "C1")
            best = result.log.best_epoch
            ax.plot(best, result.log.history[best - 1]["valid"], "oC1", markersize=4)
        ax.set(xlabel="epoch", ylabel="task loss")
        whole_number_ticks(ax)
        ax.legend(["training", "validation"])
    name_panels(axes, list(runs))
    caption = f"Loss of {joined(list(runs))}, one line for each fold and seed. A dot marks the epoch that was kept."
    return Figure(caption, figure, "loss")


def watched_curves(title: str, results: Sequence[FoldResult]) -> list[Figure]:
    if not (names := watched_names(results)):
        return []
    figure, axes = panels(len(names), width=4)
    for ax, name in zip(axes, names, strict=True):
        for result in results:
            _curve(ax, result, name, "C0")
        low, high = ax.get_ylim()
        ax.set(xlabel="epoch", ylabel=name.replace("_", " "), ylim=(min(-0.05, low), max(1.05, high)))
        whole_number_ticks(ax)
    caption = f"{title} on its training batches, by fold and seed. docs/models.md says what is shown."
    return [Figure(caption, figure, f"{title} training")]


def _draw_confusion(ax: Any, system: Predictions, task: str) -> None:
    pooled = system.pooled()
    labels = np.concatenate([pooled.labels] * len(system.seeds))
    predictions = np.concatenate(pooled.predictions)
    names = [class_title(task, label) for label in system.classes or []]
    if system.multi_label:
        counts = multilabel_confusion_matrix(labels, predictions)
        outcomes = np.stack([counts[:, 1, 1], counts[:, 1, 0], counts[:, 0, 1]], 1)
        heatmap(ax, outcomes, names, ["found", "missed", "false\npositive"], "d", max(outcomes.max(), 1))
        return
    if names:
        counts = confusion_matrix(labels, predictions, labels=range(len(names)))
        heatmap(ax, counts, names, names, "d", counts.max())
    else:
        ax.plot(predictions[:MOST_POINTS], labels[:MOST_POINTS], ".", alpha=0.4)
    ax.set(xlabel="predicted", ylabel="label")


def confusion(systems: Mapping[str, Predictions], task: str) -> Figure:
    """Plots the confusion counts of each of the `systems`, which are by title."""
    class_count = next(iter(systems.values())).class_count
    side = 2.2 + 0.25 * (class_count or 2)
    figure, axes = panels(len(systems), side + 1, side, columns=2)
    for ax, system in zip(axes, systems.values(), strict=True):
        _draw_confusion(ax, system, task)
    name_panels(axes, list(systems))
    caption = f"Confusion counts of {joined(list(systems))}, summed over folds and seeds."
    if not class_count:
        caption = f"Labels against the predictions of {joined(list(systems))}."
    return Figure(caption, figure, "confusion")


def reliability(calibrations: Mapping[str, Calibration]) -> Figure:
    figure, (ax,) = panels(1, 4, 3)
    ax.plot([0, 1], [0, 1], ":", color="grey")
    for title, calibration in calibrations.items():
        confidence = [part.confidence for part in calibration.bins]
        accuracy = [part.accuracy for part in calibration.bins]
        sizes = np.array([part.n for part in calibration.bins])
        ax.plot(confidence, accuracy, linewidth=1, label=title)
        ax.scatter(confidence, accuracy, 8 + 150 * sizes / sizes.sum())
    ax.set(xlabel="stated probability of the predicted class", ylabel="share that was right")
    ax.legend()
    return Figure("Reliability. A larger dot holds more predictions.", figure, "reliability")


def _set_text(text: Any, content: str) -> None:
    """Sets the math of a `WithMath`, as far as Matplotlib knows it."""
    if not isinstance(content, WithMath):
        return
    try:
        MathTextParser("path").parse(text.get_text())
    except ValueError:
        warn(f"the figure cannot set the math in {content}, and shows it as it is written.")
    else:
        text.set_parse_math(True)


def _row_label(table: ResultsTable, row: Row) -> str:
    if isinstance(row.name, WithMath):
        return WithMath(row.name + row.marks)
    if not table.has_variant_column:
        return row.name + row.marks
    has_one_model = len({other.name for other in table.rows}) == 1
    return row.variant + row.marks if has_one_model else f"{row.name}{row.marks}: {row.variant}"


def _draw_scores(ax: Any, table: ResultsTable, column: Column, heights: list[int], chance: float | None) -> None:
    if chance is not None:
        ax.axvline(chance, color="grey", linestyle=":", linewidth=1)
    styles = _group_styles(table)
    for row, height in zip(table.rows, heights, strict=True):
        if score := row.scores.get(column):
            colour, marker = styles[row.group]
            if score.low is not None:
                ax.plot([score.low, score.high], [height, height], color=colour, linewidth=1.4)
            ax.plot(score.mean, height, marker, color=colour, markersize=4.5)
            text = mean_and_sd(score.mean, score.sd, column.metric)
            ax.text(1.02, height, text, transform=ax.get_yaxis_transform(), va="center")
            if row.is_reference and chance is None:
                ax.axvline(score.mean, color=colour, linestyle=":", linewidth=1)
    direction = " (lower is better)" if gain(column.metric, 1) < 0 else ""
    _set_text(ax.set_xlabel(column.title + direction), column.title)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#e8ebf0")
    ax.set_axisbelow(True)


def _group_styles(table: ResultsTable) -> dict[str, tuple[str, str]]:
    """Returns each group's colour and marker. The report's own kinds of system look the same in every plot."""
    groups = dict.fromkeys(row.group for row in table.rows)
    spare = cycle(style for kind, style in STYLES.items() if kind not in groups or groups.keys() > STYLES.keys())
    return {group: STYLES.get(group) or next(spare) for group in groups}


def score_plot(table: ResultsTable, chance: float | None = None) -> Any:
    """Draws each row's score and interval in the first metric under each heading, in a panel for each heading.

    A dotted line marks the score of `chance` if that is given, and otherwise that of the reference.
    """
    shown: dict[str, Column] = {}
    for column in table.columns:
        shown.setdefault(column.heading, column)
    labels: list[str] = []
    heights = []
    group_at = {}
    group_starts = table.group_starts()
    for position, row in enumerate(table.rows):
        if position in group_starts:
            group_at[len(labels)] = row.group
            labels.append(row.group)
        heights.append(len(labels))
        labels.append(_row_label(table, row))

    figure, axes = panels(len(shown), columns=len(shown))
    for ax, column in zip(axes, shown.values(), strict=True):
        _draw_scores(ax, table, column, heights, chance)
        ax.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
        if len(shown) > 1:
            _set_text(ax.set_title(column.heading), column.heading)
    axes[0].set_yticks(range(len(labels)), labels)
    for height, (text, label) in enumerate(zip(axes[0].get_yticklabels(), labels, strict=True)):
        _set_text(text, label)
        if height in group_at:
            text.set(fontweight="bold", color=_group_styles(table)[group_at[height]][0])
    width = CHARACTER_INCHES * max(map(len, labels)) + PANEL_INCHES * len(shown)
    figure.set_size_inches(max(width, WIDTH_INCHES), 0.55 + ROW_INCHES * (len(labels) + (len(shown) > 1)))
    return figure


def _ranked_chart(results: Results, metric: str, caption: str, name: str, chance: float | None = None) -> Figure:
    """Plots the systems that have this metric, the best of each kind first."""
    table = all_systems(results, [metric])
    column = table.columns[0]
    kinds = [row.group for row in table.rows]
    rows = [replace(row, name=shortened_label(row.name)) for row in table.rows if column in row.scores]
    rows.sort(key=lambda row: (kinds.index(row.group), -gain(metric, row.scores[column].mean)))
    table = replace(table, rows=rows)
    return Figure(" ".join([caption, *marks_legend(table)]), score_plot(table, chance), name)


def overview_chart(results: Results) -> Figure:
    """Plots every system in the metric that the verdict judges by."""
    caption = f"{TITLES[results.metric]} of every system, with 95% intervals. The dotted line is the score to beat."
    return _ranked_chart(results, results.metric, caption, "results")


def matched_auc_chart(results: Results) -> list[Figure]:
    """Plots the matched AUCs, unless there are no matched pairs or the data record nothing to match on."""
    if not (results.matched_pairs and results.matched_on):
        return []
    caption = (
        f"Matched AUC, with 95% intervals: how often a system orders two samples with the same "
        f"{joined(results.matched_on)} rightly ({counted(results.matched_pairs, 'pair')}). The dotted line is a guess."
    )
    return [_ranked_chart(results, "auc_matched", caption, "matched AUC", chance=50)]

"""The figures of a report: the opening chart, loss curves, confusion matrices and reliability."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, multilabel_confusion_matrix

from pipeline.evaluation.metrics.scores import TITLES, gain
from pipeline.evaluation.predictions import Predictions
from pipeline.reports.document import Figure, number
from pipeline.reports.drawing import heatmap, name_panels, panels, shortened_label, whole_number_ticks
from pipeline.reports.system_names import BASELINES, MODELS, OUTSIDE, SHORTCUT_SYSTEMS, system_title, systems_by_kind
from pipeline.reports.wording import class_title, counted, joined
from pipeline.schema.report_data import Results
from pipeline.schema.report_scores import Calibration
from pipeline.storage.results import FoldResult, watched_names

# The figures that every model has: loss curves, confusion matrices and reliability.
#
# A figure's title is its caption. Only panels that stand side by side are named within the picture.

MOST_POINTS = 2000


def _curve(ax: Any, result: FoldResult, name: str, colour: str) -> None:
    history = result.log.history
    ax.plot([epoch["epoch"] for epoch in history], [epoch[name] for epoch in history], colour, alpha=0.6, linewidth=1)


def loss_curves(runs: Mapping[str, Sequence[FoldResult]]) -> Figure:
    """`runs` are by the model's title."""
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
    """`systems` are by their title."""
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


# The chart that opens a report: every system's score with its interval.

# Okabe and Ito's colours, which colour-blind readers can tell apart. The markers differ too, for print.
COLOURS = {MODELS: "#0072b2", OUTSIDE: "#009e73", BASELINES: "#5b6574", SHORTCUT_SYSTEMS: "#d55e00"}
MARKERS = {MODELS: "o", OUTSIDE: "^", BASELINES: "s", SHORTCUT_SYSTEMS: "D"}
WIDTH_INCHES = 5.0
ROW_INCHES = 0.2


def _best_first(results: Results, names: list[str], metric: str) -> list[str]:
    scored = [name for name in names if metric in results.systems[name].overall]
    return sorted(scored, key=lambda name: -gain(metric, results.systems[name].overall[metric].value))


def _draw_systems(ax: Any, results: Results, metric: str) -> int:
    """Returns the number of rows."""
    labels: list[str] = []
    headings = {}
    for kind, names in systems_by_kind(results).items():
        if not (shown := _best_first(results, names, metric)):
            continue
        headings[len(labels)] = kind
        labels.append(kind)
        for name in shown:
            row = len(labels)
            value, low, high = results.systems[name].overall[metric]
            ax.plot([low, high], [row, row], color=COLOURS[kind], linewidth=1.4)
            ax.plot(value, row, MARKERS[kind], color=COLOURS[kind], markersize=4.5)
            ax.text(1.02, row, number(value, metric), transform=ax.get_yaxis_transform(), va="center")
            labels.append(shortened_label(system_title(results, name)))
    ax.set_yticks(range(len(labels)), labels)
    for row, kind in headings.items():
        ax.get_yticklabels()[row].set(fontweight="bold", color=COLOURS[kind])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    return len(labels)


def _chart(results: Results, metric: str, reference: float) -> Any:
    figure, (ax,) = panels(1, WIDTH_INCHES)
    ax.axvline(reference, color="grey", linestyle=":", linewidth=1)
    rows = _draw_systems(ax, results, metric)
    ax.set_xlabel(f"{TITLES[metric]} (lower is better)" if gain(metric, 1) < 0 else TITLES[metric])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color="#e8ebf0")
    ax.set_axisbelow(True)
    figure.set_figheight(0.55 + ROW_INCHES * rows)
    return figure


def overview_chart(results: Results) -> Figure:
    """In the metric that the verdict judges by."""
    metric = results.metric
    strongest = results.systems[results.strongest_baseline].overall[metric].value
    caption = f"{TITLES[metric]} of every system, with 95% intervals. The dotted line is the score to beat."
    return Figure(caption, _chart(results, metric, strongest), "results")


def matched_auc_chart(results: Results) -> list[Figure]:
    """Nothing, where there are no matched pairs or the data say nothing to match on."""
    if not (results.matched_pairs and results.matched_on):
        return []
    caption = (
        f"Matched AUC, with 95% intervals: how often a system orders two samples with the same "
        f"{joined(results.matched_on)} rightly ({counted(results.matched_pairs, 'pair')}). The dotted line is a guess."
    )
    return [Figure(caption, _chart(results, "auc_matched", 50), "matched AUC")]

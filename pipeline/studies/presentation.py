"""A study's rows as a table, a plot and CSV."""

from pipeline.evaluation.metrics.scores import TITLES
from pipeline.reports.document import Figure, Table, interval, number, p_value
from pipeline.reports.drawing import panels
from pipeline.reports.latex import ScoreRow, scores_table
from pipeline.storage.files import csv_text
from pipeline.studies.arms import StudyRow
from pipeline.studies.declaration import FULL

SCORES = {
    "f1_macro": TITLES["f1_macro"],
    "auc_matched": TITLES["auc_matched"],
    "sarcastic": "Sarcastic subset",
    "non-sarcastic": "Non-sarcastic subset",
}
FOR_CHOOSING = {"valid_loss": "Loss", "auc": TITLES["auc"], "auc_matched": TITLES["auc_matched"]}
BESIDE_THE_AUC = {name: TITLES[name] for name in ("auc_matched", "f1_weighted")}
MARKERS = {"sarcastic": "^", "non-sarcastic": "v"}


def _remark(row: StudyRow) -> str:
    if row.is_reference:
        return "reference"
    if row.same_as_full:
        return "same as the full model"
    if row.test is None:
        return "other test samples"
    return "pooled" if row.pooled else ""


def _cell(row: StudyRow, column: str) -> str:
    value = row.value(column)
    if value is None:
        return ""
    return f"{value:.3f}" if column == "valid_loss" else number(value, row.metric)


def _test_cells(row: StudyRow) -> list[str]:
    difference = row.difference(row.metric)
    if difference is None or row.p_holm is None:
        return [_remark(row), ""]
    return [f"{interval(difference, row.metric, '+')} {_remark(row)}".strip(), p_value(row.p_holm)]


def as_table(rows: list[StudyRow], on_validation: bool) -> Table:
    metric = rows[0].metric
    titles = FOR_CHOOSING if on_validation else SCORES
    if metric == "auc":
        titles = BESIDE_THE_AUC
    shown = [column for column in titles if any(row.value(column) is not None for row in rows)]
    header = ["Model", "Variant", TITLES[metric], *(titles[column] for column in shown)]
    header += ["Against the full model", "p (Holm)"]
    body = [
        [row.model, row.variant, interval(row.score, row.metric), *(_cell(row, c) for c in shown), *_test_cells(row)]
        for row in rows
    ]
    if metric == "auc":
        header.append("In matched AUC")
        for cells, row in zip(body, rows, strict=True):
            matched = row.difference("auc_matched")
            cells.append(interval(matched, metric, "+") if matched else "")
    return Table(header, body)


def as_plot(title: str, rows: list[StudyRow], name: str) -> Figure:
    figure, (ax,) = panels(1, 7, 1.4 + 0.28 * len(rows))
    titles = list(dict.fromkeys(row.model for row in rows))
    labels = []
    for y, row in enumerate(rows):
        value, low, high = row.score
        colour = f"C{titles.index(row.model) % 10}"
        ax.plot([low, high], [y, y], colour, value, y, f"o{colour}", alpha=0.3 if row.same_as_full else 1)
        if row.variant == FULL:
            ax.axvline(value, color=colour, linestyle=":", linewidth=1)
        label = f"{row.model}: {row.variant}"
        labels.append(f"{label} (= full)" if row.same_as_full else label)
    for subset, marker in MARKERS.items():
        points = [(row.subsets[subset], y) for y, row in enumerate(rows) if subset in row.subsets]
        if points and rows[0].metric != "auc":
            ax.plot(*zip(*points, strict=True), marker, color="grey", fillstyle="none", label=SCORES[subset])
    if ax.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower right", ncols=len(MARKERS))
    ax.set_yticks(range(len(rows)), labels)
    ax.set(xlabel=f"{TITLES[rows[0].metric]}, with 95% intervals", ylim=(len(rows) - 0.5, -0.5))
    figure.suptitle(title)
    return Figure("The scores with their intervals", figure, name, f"{name}.svg")


def as_latex(title: str, rows: list[StudyRow], notices: list[str], stem: str) -> str:
    wanted = dict.fromkeys([rows[0].metric, "f1_macro", "auc", "auc_matched"])
    metrics = [metric for metric in wanted if metric in rows[0].over_seeds]
    body = [ScoreRow([row.model, row.variant], row.over_seeds, row.p_holm, row.model) for row in rows]
    caption = " ".join([f"{title}.", *notices])
    pairs = min((row.matched_pairs for row in rows if row.matched_pairs), default=0)
    return scores_table(caption, ["Model", "Variant"], metrics, body, "the full model", pairs, f"tab:study-{stem}")


def _csv_row(row: StudyRow) -> dict[str, object]:
    difference = row.difference(row.metric) or (None, None, None)
    return {
        "model": row.model,
        "variant": row.variant,
        "metric": row.metric,
        **dict(zip(("score", "low", "high"), row.score, strict=True)),
        **dict(zip(("difference", "difference_low", "difference_high"), difference, strict=True)),
        "p": row.test.p[row.metric] if row.test else None,
        "p_holm": row.p_holm,
        **{column.replace("-", "_"): row.value(column) for column in SCORES},
        "remark": _remark(row),
        "auc": row.value("auc"),
        "valid_loss": row.valid_loss,
        "sd": row.over_seeds[row.metric].sd,
    }


def as_csv(rows: list[StudyRow]) -> str:
    cells = [_csv_row(row) for row in rows]
    return csv_text([list(cells[0]), *(list(row.values()) for row in cells)])

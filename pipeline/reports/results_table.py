"""The one table of scores, which a report, an evaluation, a study and a paper all fill.

It is written as Markdown and HTML (through `Table`), as LaTeX and as CSV. `figures.score_plot` draws it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from pipeline.evaluation.metrics.scores import TITLES, gain, in_order
from pipeline.reports.document import Table, WithAside, interval, mean_and_sd, number, p_value
from pipeline.reports.latex import comments, escape_latex, table_environment
from pipeline.reports.notices import caveats
from pipeline.reports.system_names import system_title, systems_by_kind
from pipeline.reports.wording import counted, joined, rounded_count
from pipeline.schema.report_data import ReportData, Results, StudyData
from pipeline.schema.report_scores import Score, SystemScores
from pipeline.storage.files import csv_text

FEWEST_PAIRS = 100  # with fewer, the best matched AUC is mostly the luckiest
NO_SCORE = "n/a"
STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
CSV_HEADER = [
    *("system", "metric", "mean", "sd", "low", "high", "p_holm", "variant", "name", "group", "column", "parameters"),
    *("difference", "difference_low", "difference_high", "p", "remark"),
]

Spread = Literal["sd", "interval", "none"]


@dataclass(frozen=True)
class Column:
    metric: str
    heading: str = ""  # above several columns, like a dataset's name
    renamed: str = field(default="", compare=False)  # the user's title for the metric

    @property
    def title(self) -> str:
        return self.renamed or TITLES[self.metric]


@dataclass(frozen=True)
class Row:
    system: str  # its name in `metrics.json`
    name: str  # what a reader calls it
    scores: Mapping[Column, Score]
    variant: str = ""  # of a study
    group: str = ""
    aside: str = ""  # after the name, in Markdown and HTML
    remark: str = ""  # on its test, or on why it has none
    cite: str | None = None
    is_reference: bool = False
    is_outside: bool = False
    pretrained_on: str = ""
    parameters: Sequence[int] = ()  # the distinct counts in ascending order, which can differ between headings

    @property
    def marks(self) -> str:
        """The signs after its name, which a legend explains."""
        return "†" * self.is_outside + "‡" * bool(self.pretrained_on)


@dataclass(frozen=True)
class ResultsTable:
    rows: Sequence[Row]
    columns: Sequence[Column]
    reference: str = ""  # what the rows were tested against, in words
    matched_pairs: Mapping[str, int] = field(default_factory=dict)  # the fewest of any row, by heading
    caveats: Sequence[str] = ()
    has_variant_column: bool = False  # in place of the groups' headings

    def scores_in(self, column: Column) -> list[Score]:
        return [row.scores[column] for row in self.rows if column in row.scores]

    def has_too_few_pairs(self, column: Column) -> bool:
        return column.metric == "auc_matched" and self.matched_pairs.get(column.heading, 0) < FEWEST_PAIRS

    def group_starts(self) -> dict[int, str]:
        """Returns each group's heading, by the position of its first row."""
        groups = ["" if self.has_variant_column else row.group for row in self.rows]
        before = ["", *groups]
        return {position: group for position, group in enumerate(groups) if group != before[position]}


def scores_of(system: SystemScores) -> dict[str, Score]:
    """Returns a system's scores by metric, with its calibration where the report has intervals for that."""
    scores = {name: Score.of(system.overall[name], system.over_seeds[name].sd) for name in in_order(system.overall)}
    return scores | (system.calibration.scores if system.calibration else {})


def _system_row(results: Results, system: str, kind: str) -> Row:
    scores = scores_of(results.systems[system])
    if verdict := results.verdict.get(system):
        scores[results.metric] = scores[results.metric].tested(verdict.difference, verdict.p, verdict.p_holm)
    name = system_title(results, system)
    parameters = results.parameters if isinstance(results, ReportData) else {}
    return Row(
        system=system,
        name=name,
        scores={Column(metric): score for metric, score in scores.items()},
        group=kind,
        aside="" if system in results.models or name == system else system,
        is_reference=system == results.strongest_baseline,
        is_outside=system in results.outside,
        pretrained_on=results.pretrained_on(system),
        parameters=[parameters[system]] if system in parameters else [],
    )


def all_systems(results: Results, metrics: Sequence[str]) -> ResultsTable:
    """Returns the table of every system of a report or an evaluation, with the models tested as in the verdict."""
    return ResultsTable(
        rows=[_system_row(results, name, kind) for kind, names in systems_by_kind(results).items() for name in names],
        columns=[Column(metric) for metric in metrics],
        reference=system_title(results, results.strongest_baseline),
        matched_pairs={"": results.matched_pairs or 0},
        caveats=caveats(results),
    )


def study_table(study: StudyData, metrics: Sequence[str]) -> ResultsTable:
    """Returns the table of a study's rows, with those of the `metrics` that any of them has."""
    rows = [
        Row(
            system=row.system,
            name=row.title,
            scores={Column(metric): score for metric, score in row.scores.items()},
            variant=row.variant,
            group=row.title,
            remark=row.remark,
            is_reference=row.is_reference,
            pretrained_on=row.pretrained_on,
            parameters=[row.parameters] if row.parameters else [],
        )
        for row in study.rows
    ]
    return ResultsTable(
        rows=rows,
        columns=[
            Column(metric) for metric in dict.fromkeys(metrics) if any(metric in row.scores for row in study.rows)
        ],
        reference=study.reference,
        matched_pairs={"": min((row.matched_pairs for row in study.rows if row.matched_pairs), default=0)},
        caveats=study.caveats,
        has_variant_column=True,
    )


def _stars(score: Score) -> str:
    return next((stars for level, stars in STARS.items() if score.p_holm is not None and score.p_holm < level), "")


def score_text(score: Score | None, metric: str, with_stars: bool = False) -> str:
    """Formats a score like "71.2 ± 0.8 (67.0 to 75.1)", with whichever of its SD and its interval it has."""
    if score is None:
        return NO_SCORE
    text = mean_and_sd(score.mean, score.sd, metric)
    if with_stars:
        text += _stars(score)
    if score.low is None or score.high is None:
        return text
    return WithAside(text, f"{number(score.low, metric)} to {number(score.high, metric)}")


def _test_cells(row: Row, tested: Sequence[Column]) -> list[str]:
    cells = []
    for column in tested:
        score = row.scores.get(column)
        if score and score.difference and score.p_holm is not None:
            cells += [interval(score.difference, column.metric, "+"), p_value(score.p_holm)]
        else:
            cells += ["", ""]
    if cells and row.remark:
        cells[0] = f"{cells[0]} {row.remark}".strip()
    return cells


def as_table(table: ResultsTable, tested: Sequence[Column] = (), with_stars: bool = False) -> Table:
    """Returns the table for Markdown and HTML. Each `tested` column gets two more, for its differences and their p."""
    header = ["Model", "Variant"] if table.has_variant_column else ["System"]
    header += [f"{column.heading} {column.title}".strip() for column in table.columns]
    for position, column in enumerate(tested):
        header += [f"In {column.title}" if position else f"Against {table.reference}", "p (Holm)"]
    body = []
    for row in table.rows:
        aside = "pre-trained" if row.pretrained_on else row.aside
        cells = [WithAside(row.name, aside) if aside else row.name]
        if table.has_variant_column:
            cells.append(row.variant)
        cells += [score_text(row.scores.get(column), column.metric, with_stars) for column in table.columns]
        body.append(cells + _test_cells(row, tested))
    return Table(header, body, groups=table.group_starts())


def as_csv(table: ResultsTable) -> str:
    """Writes a line for each score that a row has, also where the table does not show its column."""
    lines: list[Sequence[object]] = [CSV_HEADER]
    for row in table.rows:
        remark = "; ".join(filter(None, [row.remark, row.pretrained_on and f"pre-trained on {row.pretrained_on}"]))
        for column, score in row.scores.items():
            numbers = [score.mean, score.sd, score.low, score.high, score.p_holm]
            about = [row.variant, row.name, row.group, column.heading, max(row.parameters, default=None)]
            test = [*(score.difference or [None] * 3), score.p]
            lines.append([row.system, column.metric, *numbers, *about, *test, remark])
    return csv_text(lines)


def _latex_name(row: Row) -> str:
    name = escape_latex(row.name) + escape_latex(row.marks)
    return rf"{name}~\cite{{{row.cite}}}" if row.cite else name


def _latex_score(table: ResultsTable, row: Row, column: Column, spread: Spread) -> str:
    """Sets a score in bold if it is the best of its column, as far as it is printed."""
    if (score := row.scores.get(column)) is None:
        return "--"
    metric = column.metric
    text = number(score.mean, metric)
    best = max((other.mean for other in table.scores_in(column)), key=lambda mean: gain(metric, mean))
    if text == number(best, metric) and not table.has_too_few_pairs(column):
        text = rf"\mathbf{{{text}}}"
    if spread == "sd" and score.sd is not None:
        text += rf" \pm {number(score.sd, metric)}"
    if _stars(score):
        text += f"^{{{_stars(score)}}}"
    if spread == "interval" and score.low is not None and score.high is not None:
        return rf"${text}$ {{\scriptsize$[{number(score.low, metric)}, {number(score.high, metric)}]$}}"
    return f"${text}$"


def _latex_header(table: ResultsTable, leading: list[str]) -> list[str]:
    titles = " & ".join([*leading, *(escape_latex(column.title) for column in table.columns)]) + r" \\"
    if not any(column.heading for column in table.columns):
        return [titles]
    spans = [""] * len(leading)
    rules = []
    first = len(leading) + 1
    for heading, columns in groupby(table.columns, lambda column: column.heading):
        width = len(list(columns))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{escape_latex(heading)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    return [" & ".join(spans) + r" \\", "".join(rules), titles]


def marks_legend(table: ResultsTable) -> list[str]:
    """Returns a sentence for each sign that follows a row's name."""
    sentences = []
    if any(row.is_outside for row in table.rows):
        sentences.append("†Not trained on these folds, and may have seen the test samples.")
    if corpora := list(dict.fromkeys(row.pretrained_on for row in table.rows if row.pretrained_on)):
        sentences.append(f"‡Pre-trained on {' or '.join(corpora)}.")
    return sentences


def _latex_legend(table: ResultsTable, spread: Spread) -> list[str]:
    sentences = []
    if spread == "interval":
        sentences.append(r"Brackets give 95\% intervals.")
    elif spread == "sd" and any(score.sd is not None for column in table.columns for score in table.scores_in(column)):
        sentences.append(r"Mean $\pm$ SD over seeds.")
    sentences.append("The best of each column is in bold.")
    if few := [
        table.matched_pairs.get(column.heading, 0) for column in table.columns if table.has_too_few_pairs(column)
    ]:
        sentences.append(f"No matched AUC is in bold where there are only {counted(max(few), 'pair')}.")
    tested = [column for column in table.columns if any(score.p_holm is not None for score in table.scores_in(column))]
    if tested:
        titles = joined(list(dict.fromkeys(escape_latex(column.title) for column in tested)))
        where = f" in {titles}" if len(tested) < len(table.columns) else ""
        levels = ", ".join(f"$^{{{stars}}}p < {level}$" for level, stars in reversed(STARS.items()))
        sentences.append(
            f"Differs from {escape_latex(table.reference)}{where}, up or down, under Holm's correction: {levels}."
        )
    return [*sentences, *map(escape_latex, marks_legend(table))]


def as_latex(
    table: ResultsTable, caption: str, label: str, spread: Spread = "sd", parameters: bool = False, wide: bool = True
) -> str:
    """Writes the table with a legend after its `caption`. The caveats stand above it as comments."""
    leading = ["Model", "Variant"] if table.has_variant_column else ["System"]
    alignment = "l" * len(leading) + "r" * parameters + "c" * len(table.columns)
    if parameters:
        leading.append("Params")
    headings = table.group_starts()
    groups: list[list[list[str]]] = []
    for position, row in enumerate(table.rows):
        if not groups or row.group != table.rows[position - 1].group:
            groups.append([])
        if heading := headings.get(position):
            groups[-1].append([rf"\multicolumn{{{len(alignment)}}}{{l}}{{\textit{{{escape_latex(heading)}}}}}"])
        cells = [_latex_name(row)]
        if table.has_variant_column:
            cells.append(escape_latex(row.variant))
        if parameters:
            extremes = [*row.parameters[:1], *row.parameters[-1:]]
            cells.append("--".join(dict.fromkeys(map(rounded_count, extremes))) or "--")
        groups[-1].append(cells + [_latex_score(table, row, column, spread) for column in table.columns])
    caption = " ".join([escape_latex(caption), *_latex_legend(table, spread)]).strip()
    header = _latex_header(table, leading)
    return comments(table.caveats) + table_environment(caption, label, alignment, header, groups, wide)

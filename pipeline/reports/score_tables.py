"""A report's tables of scores: overall, paired, by class and by group."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from pipeline.evaluation.metrics.scores import CALIBRATION, SECONDARY, TITLES, in_order
from pipeline.reports.document import Block, Heading, Paragraph, Table, interval, p_value
from pipeline.reports.results_table import all_systems, as_table, score_text
from pipeline.reports.system_names import system_title, title_and_name
from pipeline.reports.wording import class_name, counted, interval_method
from pipeline.schema.report_data import ReportData, Results
from pipeline.schema.report_scores import Comparison, Interval, Score

GROUPS_SHOWN = 25
NOT_BY_SUBSET = ("f1_macro", "precision_macro", "recall_macro", "auc_matched")
BY_COLUMN = ("accuracy", "mae", "f1_weighted", "auc")
ABOUT_SEVERAL_LABELS = (
    "A sample can have several labels. The accuracy is the share of samples whose whole set of labels is right, "
    "and the AUC is the mean over the labels."
)


def _metrics(results: Results) -> list[str]:
    return in_order({metric for model in results.models for metric in results.systems[model].overall})


def _titles(metrics: Sequence[str]) -> list[str]:
    return [TITLES[metric] for metric in metrics]


def _texts(scores: Mapping[str, Score], metrics: Sequence[str]) -> list[str]:
    return [score_text(scores.get(metric), metric) for metric in metrics]


def _broken_down(results: Results) -> list[str]:
    return [name for name, system in results.systems.items() if system.by]


def main_scores(results: Results) -> list[Block]:
    metrics = [metric for metric in _metrics(results) if metric not in SECONDARY]
    about = f"Means over folds and seeds. {interval_method(len(results.seeds), results.split)}"
    if results.dataset.multi_label:
        about += f" {ABOUT_SEVERAL_LABELS}"
    if results.matched_pairs:
        about += f" The matched AUC is over {counted(results.matched_pairs, 'pair')} for each seed."
    return [Heading("Results"), Paragraph(about), as_table(all_systems(results, metrics))]


def precision_and_recall(results: Results) -> list[Block]:
    metrics = [metric for metric in _metrics(results) if metric in SECONDARY]
    title = "Precision and recall"
    return [replace(as_table(all_systems(results, metrics)), folded_as=title, name=title)] if metrics else []


def each_show(report: ReportData) -> list[Block]:
    """Writes the table of each held-out show, if the protocol is `by_show`."""
    if not report.split.shows:
        return []
    names = _broken_down(report)
    metrics = [metric for metric in (report.metric, "auc") if metric in _metrics(report)]
    sizes = Counter[str]()
    for show, group in report.systems[names[0]].by["show"].items():
        sizes[show.casefold()] += group.n

    def of_fold(name: str, number: int) -> str:
        by_seed = [fold.scores for fold in report.systems[name].folds if fold.fold == number]
        means = {}
        for metric in by_seed[0].keys() & metrics:
            values = [scores[metric].value for scores in by_seed]
            varies = report.systems[name].over_seeds[metric].sd is not None
            means[metric] = Score(mean=fmean(values), sd=stdev(values) if varies else None)
        return " / ".join(_texts(means, metrics))

    def of_all(name: str) -> str:
        spreads = report.systems[name].over_seeds
        return " / ".join(_texts({metric: Score(mean=mean, sd=sd) for metric, (mean, sd) in spreads.items()}, metrics))

    rows = [
        [show, sizes[show.casefold()], *(of_fold(name, number) for name in names)]
        for number, show in enumerate(report.split.shows)
    ]
    rows.append(["Mean", sum(sizes.values()), *map(of_all, names)])
    about = f"Each show held out: {' / '.join(_titles(metrics))}. In the mean, each show counts once."
    if "auc" in metrics and (fewest := report.split.fewest_for_auc) > 1:
        about += f" A show has an AUC if it has {fewest} samples of each class."
    header = ["Show", "Samples", *(title_and_name(report, name) for name in names)]
    return [Paragraph(about), Table(header, rows, name="each show held out")]


def each_fold(results: Results) -> list[Block]:
    metrics = [metric for metric in _metrics(results) if metric != "auc_matched"]

    def cells(scores: Mapping[str, Interval]) -> list[str]:
        return _texts({metric: Score.of(score, None) for metric, score in scores.items()}, metrics)

    rows = [
        [title, fold.seed, fold.fold, *cells(fold.scores)]
        for model, title in results.models.items()
        for fold in results.systems[model].folds
    ]
    return [Table(["Model", "Seed", "Fold", *_titles(metrics)], rows, "Each fold and seed", "folds")]


def ranking_tests(results: Results) -> list[Block]:
    rows = [
        [
            TITLES[test.metric],
            title_and_name(results, test.a),
            title_and_name(results, test.b),
            interval(test.difference, test.metric, "+"),
            p_value(test.p_holm),
        ]
        for test in results.ranking_tests
    ]
    about = (
        "Each AUC is tested against the baseline that is best in it, and between the models. p has Holm's correction "
        "for the rows of that AUC."
    )
    if results.outside:
        about += " The rows against outside systems are corrected apart."
    table = Table(["Score", "Model", "Against", "Difference", "p"], rows, name="paired tests of the AUCs")
    return [Paragraph(about), table] if rows else []


def _comparisons(results: Results, tests: list[Comparison], folded_as: str, name: str) -> Table:
    rows = [
        [
            title_and_name(results, test.a),
            title_and_name(results, test.b),
            interval(test.difference, results.metric, "+"),
            p_value(test.p_holm),
        ]
        for test in tests
    ]
    return Table(["Model", "Against", f"Difference in {TITLES[results.metric]}", "p"], rows, folded_as, name)


def paired_tests(results: Results) -> list[Block]:
    about = (
        f"The strongest baseline is {title_and_name(results, results.strongest_baseline)}. p is two-sided, with Holm's "
        "correction: against that baseline for the number of models, and otherwise for the number of the other rows."
    )
    blocks: list[Block] = [Heading("Paired tests"), Paragraph(about)]
    blocks.append(_comparisons(results, results.tests, "Each comparison", "paired tests"))
    if results.outside_verdict:
        blocks.append(_comparisons(results, results.outside_verdict, "Against outside systems", "outside systems"))
    return [*blocks, *ranking_tests(results)]


def _by_class(results: Results) -> Table:
    metrics = ["precision", "recall", "f1"]
    rows = [
        [
            system_title(results, name),
            class_name(results.dataset.task, label),
            group.n,
            *_texts(group.scores, metrics),
        ]
        for name in _broken_down(results)
        for label, group in results.systems[name].classes.items()
    ]
    return Table(["System", "Class", "Samples", "Precision", "Recall", "F1"], rows, name="by class")


def _by_subset(results: Results) -> Table:
    metrics = [metric for metric in _metrics(results) if metric not in NOT_BY_SUBSET]
    rows = [
        [system_title(results, name), subset, group.n, *_texts(group.scores, metrics)]
        for name in _broken_down(results)
        for subset, group in sorted(results.systems[name].by["subset"].items(), reverse=True)
    ]
    return Table(["System", "Subset", "Samples", *_titles(metrics)], rows, name="by subset")


def _by_column(results: Results, column: str) -> Table:
    names = _broken_down(results)
    by_system = [results.systems[name].by[column] for name in names]
    metrics = [metric for metric in BY_COLUMN if metric in _metrics(results)]
    sizes = {value: group.n for value, group in by_system[0].items()}
    largest = sorted(sizes, key=lambda value: (-sizes[value], value))[:GROUPS_SHOWN]
    rows = [
        [value, sizes[value], *(" / ".join(_texts(groups[value].scores, metrics)) for groups in by_system)]
        for value in largest
    ]
    title = f"By {column}: {' / '.join(_titles(metrics))}"
    if len(sizes) > GROUPS_SHOWN:
        title += f", the {GROUPS_SHOWN} largest of {len(sizes)}"
    header = [column.capitalize(), "Samples", *(system_title(results, name) for name in names)]
    return Table(header, rows, title, f"by {column}")


def breakdowns(results: Results) -> list[Block]:
    tables = [_by_class(results)]
    if results.dataset.task != "sarcasm":  # where the subsets are the classes
        tables.append(_by_subset(results))
    columns = results.systems[results.strongest_baseline].by
    tables += [_by_column(results, column) for column in columns if column != "subset"]
    about = "Over the pooled test folds, as the mean over seeds. A group with one class has only an accuracy."
    return [Heading("Breakdowns"), Paragraph(about), *(table for table in tables if table.rows)]


def calibration(results: Results) -> list[Block]:
    table = all_systems(results, CALIBRATION)
    if not (rows := [row for row in table.rows if table.columns[0] in row.scores]):
        return []
    about = (
        "ECE is the expected calibration error in points. Both scores are over the pooled test folds, and lower is "
        "better. With few samples, even a perfectly calibrated system has an ECE above 0."
    )
    shown = replace(as_table(replace(table, rows=rows)), name="calibration")
    return [Heading("Calibration"), Paragraph(about), shown]

"""Writing `reports/`. Nothing in it tells the time, so a diff shows only what changed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.evaluation.assessment import headline_metrics
from pipeline.evaluation.predictions import Predictions, to_csv
from pipeline.evaluation.run_results import RunResults
from pipeline.reports.document import Figure, to_markdown
from pipeline.reports.figures import overview_chart
from pipeline.reports.findings import SHORTCUTS_PLOT
from pipeline.reports.page import page, page_blocks
from pipeline.reports.paper import write_paper
from pipeline.reports.report_files import diffable_json, to_answers
from pipeline.reports.summary import full_report, summary
from pipeline.schema.report_data import ReportData
from pipeline.storage.files import csv_text, new_folder, stamped, temporary_folder, write_text
from pipeline.storage.paper_folder import archive_paper, update_paper
from pipeline.storage.results import FoldResult, watched_names


def _loss_csv(results: Sequence[FoldResult]) -> str:
    """Writes the mean losses over folds and seeds, for the epochs that all of them ran."""
    columns = ["train", "valid", *watched_names(results)]
    rows = []
    for epoch in zip(*(result.log.history for result in results), strict=False):
        means = [round(float(np.mean([fold[name] for fold in epoch])), 4) + 0.0 for name in columns]
        rows.append([epoch[0]["epoch"], *means])
    return csv_text([["epoch", *columns], *rows])


def _confusion_csv(system: Predictions) -> str:
    """Pairs labels with predictions: a regression's two sides, or one pair for each label of a sample with several."""
    pooled = system.pooled()
    labels = np.concatenate([pooled.labels] * len(system.seeds))
    predictions = np.concatenate(pooled.predictions)

    def cells(values: np.ndarray) -> list[object]:
        if not system.classes:
            return list(system.side_of(values).tolist())
        if system.multi_label:
            classes = system.classes
            return [name if on else f"not {name}" for row in values for name, on in zip(classes, row, strict=True)]
        return [system.name_of(value) for value in values]

    return csv_text([["label", "prediction"], *zip(cells(labels), cells(predictions), strict=True)])


def _write_dvc_plots(plots: Path, run: RunResults) -> None:
    with new_folder(plots / "loss") as losses, new_folder(plots / "confusion") as confusions:
        for name, model in run.models.items():
            write_text(losses / f"{name}.csv", _loss_csv(model.results))
            write_text(confusions / f"{name}.csv", _confusion_csv(model.predictions))


def write_reports(folder: Path, report: ReportData, run: RunResults) -> None:
    """Writes every report file. All is rendered first, so that a failure leaves no mixture of two reports."""
    chart = overview_chart(report)
    blocks = page_blocks(report, run)
    files = {
        "details.json": diffable_json(stamped(report.as_json()), 4),
        "predictions.csv": to_csv(run.model_predictions | run.baselines),
        "answers.json": diffable_json(stamped(to_answers(report, run.model_predictions).as_json()), 3),
        "summary.md": to_markdown(report.title, summary(report)),
        "full.md": to_markdown(report.title, full_report(report)),
        "index.html": page(report, chart, blocks, run),
        "metrics.json": diffable_json(headline_metrics(report), 1),
    }
    files |= {block.file: block.svg for block in blocks if isinstance(block, Figure) and block.file}
    _write_dvc_plots(folder / "plots", run)
    (folder / SHORTCUTS_PLOT).unlink(missing_ok=True)
    with temporary_folder(folder / "paper") as paper:
        write_paper(paper, report, [chart, *blocks])
        archive_paper(paper, folder)
    update_paper(folder)
    for name, text in files.items():
        write_text(folder / name, text)

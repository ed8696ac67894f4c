"""`reports/index.html`: the full report, the figures and every error, in one file."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from pipeline.evaluation.predictions import DECIMALS, PRESENT, FoldPredictions, Predictions
from pipeline.evaluation.run_results import RunResults
from pipeline.reports.analyses import analyses
from pipeline.reports.document import Block, Figure, Heading, to_html
from pipeline.reports.figures import confusion, loss_curves, matched_auc_chart, reliability, watched_curves
from pipeline.reports.findings import strongest_finding
from pipeline.reports.summary import about_the_run, opening_notices, sections
from pipeline.reports.system_names import BASELINES, system_title, systems_by_kind
from pipeline.reports.verdict_text import in_plain_words
from pipeline.reports.wording import class_title
from pipeline.schema.report_data import ReportData
from pipeline.schema.sample import Label, Sample


@dataclass(frozen=True)
class Mistake:
    model: str  # its title
    sample: Sample
    label: Label
    prediction: Label
    confidence: float | None  # the mean probability that the seeds gave the wrong answer
    wrong_seeds: int
    seeds: int


def _mean_answers(system: Predictions, pooled: FoldPredictions) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the seeds' joint answers and their confidence, which for several labels is in the surest wrong one."""
    if pooled.probabilities is None:
        return pooled.predictions.mean(0).round(DECIMALS), None
    probabilities = pooled.probabilities.mean(0)
    if system.multi_label:
        return (probabilities >= PRESENT).astype(int), np.abs(probabilities - pooled.labels).max(1)
    return probabilities.argmax(1), probabilities.max(1)


def mistakes(model: str, system: Predictions, samples: Mapping[str, Sample]) -> list[Mistake]:
    """Lists the seeds' wrong joint answers, the surest first. A regression is wrong on the midpoint's other side."""
    pooled = system.pooled()
    answers, confidence = _mean_answers(system, pooled)

    def is_wrong(predictions: np.ndarray) -> np.ndarray:
        if system.classes:
            return system.differ(predictions, pooled.labels)
        return system.side_of(predictions) * system.side_of(pooled.labels) < 0

    wrong_seeds = is_wrong(pooled.predictions).sum(0)
    found = [
        Mistake(
            model=model,
            sample=samples[pooled.ids[n]],
            label=system.name_of(pooled.labels[n]),
            prediction=system.name_of(answers[n]),
            confidence=None if confidence is None else float(confidence[n]),
            wrong_seeds=int(wrong_seeds[n]),
            seeds=len(system.seeds),
        )
        for n in np.flatnonzero(is_wrong(answers) & (wrong_seeds > 0))
    ]
    return sorted(found, key=lambda mistake: -(mistake.confidence or 0))


def page_blocks(report: ReportData, run: RunResults) -> list[Block]:
    """Lists what stands between the page's opening and its errors."""
    models = run.models.values()
    blocks = sections(report, matched_auc_chart(report))
    blocks += [Heading("Training and mistakes"), loss_curves({model.title: model.results for model in models})]
    blocks += [figure for model in models for figure in watched_curves(model.title, model.results)]
    blocks.append(confusion({model.title: model.predictions for model in models}, run.dataset.task))
    probes = [name for name in systems_by_kind(report).get(BASELINES, []) if report.systems[name].calibration]
    shown = {system_title(report, name): report.systems[name].calibration for name in [*report.models, *probes[-1:]]}
    calibrations = {title: calibration for title, calibration in shown.items() if calibration}
    if calibrations:
        blocks.append(reliability(calibrations))
    blocks.append(Heading("Analyses"))
    for model in models:
        blocks += analyses(model.info, model.results, run.samples)
    return blocks


def page(report: ReportData, chart: Figure, blocks: list[Block], run: RunResults) -> str:
    errors = [error for model in run.models.values() for error in mistakes(model.title, model.predictions, run.samples)]
    errors.sort(key=lambda error: -(error.confidence or 0))
    return to_html(
        "report.html",
        report.title,
        blocks,
        about=about_the_run(report),
        caveats=opening_notices(report),
        chart=chart,
        verdict=in_plain_words(report),
        finding=strongest_finding(report),
        errors=errors,
        models=list(report.models.values()),
        class_title=partial(class_title, report.dataset.task),
    )

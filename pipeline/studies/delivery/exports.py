"""An analysis for other programs: as JSON, as a study's rows for `deadpan paper`, and as CSV."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from pipeline.evaluation.delivery.gains import WORDS, Arm
from pipeline.evaluation.delivery.phonetics import relative
from pipeline.evaluation.metrics.statistics import rounded
from pipeline.evaluation.metrics.uncertainty import Estimate
from pipeline.evaluation.predictions import Predictions
from pipeline.reports.references import cited_names
from pipeline.reports.report_files import stored_answers, stored_folds, stored_probabilities
from pipeline.schema import Json
from pipeline.schema.delivery import Delivery, Difference
from pipeline.schema.provenance import Provenance
from pipeline.schema.report_data import StudyData, StudyRow, StudySamples
from pipeline.schema.report_scores import Score
from pipeline.schema.sample import label_text
from pipeline.storage.files import csv_text
from pipeline.studies.delivery.analysis import PROBE, Analysis


def as_json(delivery: Delivery) -> Json:
    """Returns the record with each of the probe's findings as a key of its own, like `voice`."""
    content = delivery.model_dump(mode="json")
    return dict(content["systems"][PROBE]["findings"]) | content


def _variants(arms: Mapping[str, Arm]) -> Iterator[tuple[str, Predictions, dict[str, Estimate]]]:
    for name, arm in arms.items():
        yield name, arm.real, arm.own
        if arm.swapped:
            yield f"{name} swapped", arm.swapped, arm.control


def as_study(analysis: Analysis, resamples: int, stages: Mapping[str, Provenance]) -> StudyData:
    """Returns a row for each system on each input, and on that input swapped. `stages` made the features and models."""
    delivery = analysis.delivery
    dataset = analysis.lines.dataset
    rows = [
        StudyRow(
            system=system,
            variant=variant,
            title=delivery.systems[system].title,
            modalities=dataset.modalities,
            trained=False,
            parameters=None,
            pretrained_on="",
            scores={
                metric: Score.of(rounded(replace(estimate, by_seed=()), metric), None)
                for metric, estimate in estimates.items()
                if metric.startswith("auc")
            },
            remark="",
            is_reference=variant == WORDS,
            matched_pairs=delivery.matched_pairs,
            samples=0,
            answers=stored_answers(predictions),
            probabilities=stored_probabilities(predictions),
        )
        for system, arms in analysis.arms.items()
        for variant, predictions, estimates in _variants(arms)
    ]
    scored = analysis.arms[PROBE][WORDS].real
    return StudyData(
        title=delivery.title,
        metric="auc",
        reference="the words alone",
        resamples=resamples,
        caveats=delivery.caveats,
        cites=cited_names(list(analysis.arms), {}, dataset, []),
        code={stage: Provenance(code=used.code, release=used.release) for stage, used in stages.items()},
        rows=rows,
        samples=[StudySamples(**dict(scored.sample_clusters()), classes=scored.classes, folds=stored_folds(scored))],
    )


def gains_csv(delivery: Delivery) -> str:
    """Returns a row for each difference. `comparison` is `beyond_swap`, `lost`, or its key in a finding."""
    fields = list(Difference.model_fields)
    rows: list[list[object]] = [["system", "input", "comparison", *fields]]
    for name, system in delivery.systems.items():
        for input_, finding in (system.findings | system.resynthesised).items():
            is_swapped = finding.auc_swapped is not None
            differences = {
                "beyond_swap": finding if is_swapped else None,
                "matched": finding.matched if is_swapped else None,
                "over_words": finding.over_words,
                "over_words_matched": finding.over_words_matched,
                "lost": system.lost.get(input_),
            }
            rows += [
                [name, input_, comparison, *(getattr(difference, field) for field in fields)]
                for comparison, difference in differences.items()
                if difference
            ]
    return csv_text(rows)


def effects_csv(delivery: Delivery) -> str:
    header = ["label", "measure", "lines", "difference", "low", "high", "in_sds", "low_sds", "high_sds", "p_holm"]
    rows = [
        [one.label, one.measure, one.lines, *one.difference, *one.standardised, one.p_holm] for one in delivery.effects
    ]
    return csv_text([header, *rows])


def lines_csv(analysis: Analysis) -> str:
    """Returns each line's measures, as they are and relative to its speaker."""
    lines = analysis.lines
    table = analysis.measures.join(relative(analysis.measures, lines).add_suffix("_relative")).round(3)
    rows = [
        [sample.id, sample.speaker, sample.show, label_text(sample.labels[lines.dataset.task]), sample.utterance]
        + ["" if pd.isna(value) else value for value in values]
        for sample, values in zip(lines.samples, table.to_numpy().tolist(), strict=True)
    ]
    return csv_text([["id", "speaker", "show", "label", "text", *table.columns], *sorted(rows, key=lambda row: row[0])])

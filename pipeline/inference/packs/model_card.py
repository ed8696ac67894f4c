"""A pack's `README.md`, as a model card of the Hugging Face hub. It names no sample and no speaker."""

from collections.abc import Sequence

from huggingface_hub import EvalResult, ModelCardData

from pipeline.evaluation.metrics.scores import SECONDARY, TITLES
from pipeline.reports.document import Block, Heading, Notice, Paragraph, Table, to_markdown
from pipeline.reports.findings import context_warning, laughter_warning
from pipeline.reports.notices import notices
from pipeline.reports.score_tables import main_scores
from pipeline.reports.verdict_text import in_plain_words, verdict_blocks
from pipeline.reports.wording import class_title, counted, joined
from pipeline.schema.checkpoint import FeatureInfo, PackInfo, RunInfo
from pipeline.schema.dataset import Dataset
from pipeline.schema.report_data import ReportData

YOLO_FAMILY = "pipeline.encoders.people.yolo"


def _hub_task(dataset: Dataset) -> str:
    richest = next(modality for modality in ("video", "audio", "text") if modality in dataset.modalities)
    return f"{richest}-classification"


def _metadata(info: PackInfo, runs: Sequence[RunInfo], report: ReportData) -> str:
    dataset = runs[0].features.dataset
    results = [
        EvalResult(
            task_type=_hub_task(dataset),
            task_name=dataset.task,
            dataset_type=dataset.name,
            dataset_name=dataset.name,
            metric_type=metric,
            metric_name=f"{TITLES[metric]} of {run.title}, on held-out samples",
            metric_value=score.value,
        )
        for run in runs
        for metric, score in report.systems[run.model].overall.items()
        if metric not in SECONDARY
    ]
    data = ModelCardData(
        library_name="deadpan",
        pipeline_tag=_hub_task(dataset),
        tags=[dataset.task, *info.models],
        model_name=f"{'-'.join(info.models)}-{dataset.name}",
        eval_results=results,
    )
    return f"---\n{data.to_yaml()}\n---\n"


def _about_these_models(report: ReportData, models: Sequence[str]) -> ReportData:
    """Returns the report without the project's other models and its outside systems. The baselines stay."""
    others = (report.models.keys() - set(models)) | report.outside.keys()
    return report.model_copy(
        update={
            "models": {name: report.models[name] for name in models},
            "systems": {name: scores for name, scores in report.systems.items() if name not in others},
            "outside": {},
        }
    )


def _what_it_predicts(dataset: Dataset) -> str:
    if not dataset.classes:
        return f"The answer is a number, the line's {dataset.task}."
    classes = ", ".join(class_title(dataset.task, name) for name in dataset.classes)
    if dataset.multi_label:
        return f"The answer is any number of these labels, each with a probability of its own: {classes}."
    return f"The answer is one of these classes, with its probability: {classes}."


def _where_scores_come_from(info: PackInfo, runs: Sequence[RunInfo], report: ReportData) -> Notice:
    protocol = f"Protocol: {report.split.protocol}."
    if info.refitted:
        return Notice(
            f"Each model was refitted on all {info.samples:,} samples, so none is left to test it on. The scores "
            f"below are cross-validated: those of the same settings, trained without the test samples. {protocol}"
        )
    return Notice(
        f"Each model answers with the mean of its {counted(len(runs[0].folds), 'checkpoint')}, one for each fold "
        f"and seed. The scores below are those of each checkpoint alone, on the samples that it held out. {protocol}"
    )


def _data(info: PackInfo, runs: Sequence[RunInfo]) -> list[Block]:
    dataset = runs[0].features.dataset
    text = (
        f"The models learned from {counted(info.samples, 'sample')} of {joined([dataset.name, *dataset.also_train])}."
    )
    blocks: list[Block] = [Heading("Training data"), Paragraph(text)]
    if dataset.classes:
        rows = []
        for name in dataset.classes:
            counts = [n for label, n in info.labels if name in (label if isinstance(label, list) else [label])]
            rows.append([class_title(dataset.task, name), f"{sum(counts):,}"])
        blocks.append(Table(["Class", "Samples"], rows))
    for run in runs:
        if start := run.started_from:
            blocks.append(Paragraph(f"{run.title} was pre-trained on {start.dataset}, for {start.task}."))
    blocks.append(
        Paragraph(
            "This folder holds no clip, transcript or id. It holds hashes of the training lines and clips, so that "
            "an evaluation can leave them out."
        )
    )
    return blocks


def _shortcuts(report: ReportData) -> list[Block]:
    blocks: list[Block] = [Heading("Shortcuts")]
    if links := sorted(report.audit.linked, key=lambda link: -link.explained):
        about = "In the training data, these properties predict the label. The models may have learned them too."
        rows = [[link.name, f"{link.explained:.0f}%"] for link in links]
        blocks += [Paragraph(about), Table(["Property", "Variance of the label explained"], rows)]
    else:
        blocks.append(Paragraph("No property, like the speaker or the length, was found to predict the label."))
    if shared := len(report.split.shared):
        blocks.append(
            Notice(f"The split shares {counted(shared, 'test sample')} with training, so the scores may be too high.")
        )
    return [*blocks, *laughter_warning(report), *context_warning(report)]


def _encoders(info: PackInfo, features: FeatureInfo) -> list[Block]:
    rows = [
        [param, encoder.name, encoder.revision, ", ".join(map(str, encoder.layers or []))]
        for param, encoder in features.encoders.items()
    ]
    about = (
        "The models read the features of these encoders, at these revisions. Those under encoders/ are in this "
        "folder, and the others are downloaded on first use. The licence of each applies, as do the data's terms."
    )
    blocks: list[Block] = [
        Heading("Encoders"),
        Paragraph(about),
        Table(["Param", "Encoder", "Revision", "Layers"], rows),
    ]
    if YOLO_FAMILY in info.extraction.families:
        blocks.append(Notice("People are detected with Ultralytics YOLO, whose code and weights are under AGPL-3.0."))
    if "pipeline.encoders.speech.egemaps" in info.extraction.families:
        blocks.append(Notice("eGeMAPS is computed with openSMILE, whose licence does not allow commercial products."))
    return blocks


def _limits(dataset: Dataset) -> list[Block]:
    text = (
        f"The scores hold for data like {dataset.name}. With other speakers, languages, genres or recordings they "
        "can fall to chance, so evaluate on labelled data of your own first. The probabilities are not calibrated "
        "for other data, and an answer is no evidence of what a person meant."
    )
    return [Heading("Limits"), Paragraph(text)]


def model_card(info: PackInfo, runs: Sequence[RunInfo], report: ReportData, usage: str) -> str:
    """Writes the card from the `runs` as the pack has them, the project's `report`, and the section on `usage`."""
    features = runs[0].features
    dataset = features.dataset
    report = _about_these_models(report, info.models)
    opening: list[Block] = [
        Paragraph(
            f"The input is a line with its context, as {joined(dataset.modalities)}. {_what_it_predicts(dataset)}"
        ),
        in_plain_words(report),
        *notices(dataset, features.encoders),
        *(Notice(caution) for run in runs for caution in run.cautions),
    ]
    if report.shuffled_labels:
        opening.append(Notice("The models were trained on shuffled labels, as a control. Their answers mean nothing."))
    heading, *scores = main_scores(report)
    sections = [
        heading,
        _where_scores_come_from(info, runs, report),
        *scores,
        *verdict_blocks(report),
        *_data(info, runs),
        *_shortcuts(report),
        *_encoders(info, features),
        *_limits(dataset),
    ]
    title = f"{joined([run.title for run in runs])}: {dataset.task} on {dataset.name}"
    _, _, body = to_markdown(title, sections).partition("\n\n")
    return "\n".join([_metadata(info, runs, report), to_markdown(title, opening), usage, body])

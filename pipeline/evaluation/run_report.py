"""The record of a run: its scores, the audit of its data, and what it was made with."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from typing import Any

import pipeline
from pipeline.config.params import flatten
from pipeline.evaluation.assessment import assess
from pipeline.evaluation.audit import shortcut_audit
from pipeline.evaluation.baselines.baseline_systems import LAUGH
from pipeline.evaluation.baselines.laughter import outside_sound
from pipeline.evaluation.delivery.vectors import giveaways_of
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.report_params import Report
from pipeline.evaluation.run_results import RunResults
from pipeline.extraction.language_fit import language_warnings
from pipeline.extraction.people import without_speaker
from pipeline.schema.checkpoint import EncoderInfo, FeatureInfo
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.feature_stores import ClipDetections, TranscriptWord
from pipeline.schema.report_data import (
    BrokenClip,
    ClipPart,
    DataAudit,
    DatasetSummary,
    EvaluationData,
    OutsideSound,
    ReportData,
    ReportedDataset,
    SplitSummary,
    WeakAlignment,
)
from pipeline.schema.report_scores import Assessment
from pipeline.schema.sample import Sample
from pipeline.splits.relations import words_of
from pipeline.storage.feature_tables import (
    read_aligned_info,
    read_detections,
    read_feature_info,
    read_text_faults,
    read_words,
)
from pipeline.storage.files import digest
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store


def _line(sample: Sample) -> tuple[str, ...]:
    return words_of(sample.utterance)


def repeated_lines(folds: list[Fold]) -> list[list[str]]:
    """Finds the groups of samples with one utterance, of which a fold tests one and trains on another."""
    groups = defaultdict(set)
    for fold in folds:
        known = defaultdict(list)
        for sample in fold.train + fold.valid:
            known[_line(sample)].append(sample.id)
        for sample in fold.test:
            if line := known.get(_line(sample)):
                groups[_line(sample)].update([sample.id, *line])
    return sorted(sorted(ids) for ids in groups.values())


def weak_alignments(words: Collection[TranscriptWord], threshold: float) -> list[WeakAlignment]:
    """Finds the transcripts that fit their sound badly. Features without any `fit` are judged by the words' scores."""
    has_fits = any(word.fit is not None for word in words)
    scores = defaultdict(list)
    for word in words:
        score = word.fit if has_fits else word.score
        if score is not None:
            scores[word.id, word.part].append(score)
    return [
        WeakAlignment(id=id_, part=part, score=round(mean(values), 2))
        for (id_, part), values in scores.items()
        if mean(values) < threshold
    ]


def _outside_sound(features: Path, samples: list[Sample], dataset: Dataset, scores: Assessment) -> OutsideSound | None:
    if LAUGH not in scores.systems:
        return None
    overall = scores.systems[LAUGH].overall
    shown = {metric: overall[metric] for metric in (scores.metric, "auc", "auc_matched") if metric in overall}
    labelled = [sample for sample in samples if dataset.task in sample.labels]
    return outside_sound(features, labelled, dataset, shown)


def _without_speaker(clips: Collection[ClipDetections]) -> list[ClipPart] | None:
    if all(box.speaking is None for clip in clips for box in clip.boxes):
        return None
    return [ClipPart(id=clip.id, part=clip.part) for clip in without_speaker(clips)]


def audit(features: Path, folds: list[Fold], report: Report, scores: Assessment) -> DataAudit:
    everyone, dataset = read_manifest(features)
    aligned = Store(features / "aligned")
    sound = Store(features / "audio")
    samples = [sample for sample in everyone if sample.id in aligned and not sample.corpus]
    text = read_text_faults(features)
    words = read_words(features)
    clips = read_detections(features).values()
    frames = [frame for clip in clips for frame in clip.frames]
    return DataAudit(
        **dict(shortcut_audit(samples, dataset.task)),
        with_valence=sum(sample.valence is not None for sample in samples),
        bad_clips=[BrokenClip(**bad) for bad in read_aligned_info(aligned).bad_clips],
        silent_clips=[key for key in sound if not len(sound.read(key, ["times"])["times"])],
        word_methods=dict(sorted(Counter(word.method for word in words).items())),
        weak_alignment_below=report.weak_alignment,
        weak_alignments=weak_alignments(words, report.weak_alignment),
        outside_sound=_outside_sound(features, samples, dataset, scores),
        frames=len(frames),
        frames_with_nobody=sum(frame.people == 0 for frame in frames),
        no_visible_speaker=_without_speaker(clips),
        unknown_tokens=text.unknown_tokens,
        cut_lines=text.cut_lines,
        cut_contexts=text.cut_contexts,
        repeated_lines=repeated_lines(folds),
        giveaways=giveaways_of(aligned, samples, dataset.modalities),
    )


def assess_other_dataset(
    *,
    models: Mapping[str, Predictions],
    titles: Mapping[str, str],
    baselines: Mapping[str, Predictions],
    samples: list[Sample],
    dataset: Dataset,
    trained_on: str,
    left_out: list[tuple[str, str, str]],
    encoders: Mapping[str, EncoderInfo],
    report: Report,
) -> EvaluationData:
    """Makes the record of `deadpan evaluate`. `dataset` is the other one, and `baselines` may hold outside systems."""
    assessment = assess(models, titles, baselines, {sample.id: sample for sample in samples}, report)
    first = next(iter(models.values()))
    return EvaluationData(
        **dict(assessment),
        dataset=DatasetSummary.model_validate(asdict(dataset)),
        trained_on=trained_on,
        left_out=left_out,
        audit=shortcut_audit(samples, dataset.task),
        split=first.sample_clusters(),
        encoders=dict(encoders),
        params={"train.seeds": first.seeds, "report.resamples": report.resamples},
    )


DATA_PARAMS = (
    "name",
    "format",
    "task",
    "modalities",
    "on_bad_clip",
    "valence",
    "folds_from",
    "also_train",
    "also_train_weight",
    "leave_out",
)
LIBRARIES = ("torch", "torchaudio", "transformers", "ultralytics", "open_clip_torch", "av", "numpy", "scikit-learn")


def _params_used(run: RunResults, features: FeatureInfo, report: Report) -> dict[str, Any]:
    """Returns the params as the stages recorded them, which `params.yaml` may no longer say."""
    first = next(iter(run.models.values())).info
    data = {name: getattr(run.dataset, name) for name in DATA_PARAMS}
    data |= {f"{modality}_features": folder for modality, folder in run.dataset.given.items()}
    return flatten(
        {
            "data": data,
            **features.params,
            "split": run.split.params,
            "models": list(run.models),
            "model": {"layers": first.dims.layers},
            "train": first.train | {"seeds": first.seeds, "by_fold": first.by_fold},
            "runtime": first.runtime,
            **{name: model.info.config for name, model in run.models.items()},
            "baselines.language_model": run.language_model,
            "report": report.model_dump(),
        }
    )


def _split_summary(run: RunResults) -> SplitSummary:
    ids = [[[sample.id for sample in part] for part in (fold.train, fold.valid, fold.test)] for fold in run.folds]
    clusters = next(iter(run.models.values())).predictions.sample_clusters()
    return SplitSummary(
        protocol=run.split.protocol,
        fingerprint=digest(ids)[:16],
        supplied=run.split.supplied,
        shared=run.split.shared,
        unused=run.split.unused,
        joined=run.split.joined,
        shows=run.split.shows,
        **dict(clusters),
    )


def _cautions(run: RunResults, features: FeatureInfo) -> list[str]:
    of_models = [text for model in run.models.values() for text in model.info.cautions]
    encoders = {param: encoder.name for param, encoder in features.encoders.items()}
    of_languages = language_warnings(list(run.samples.values()), encoders, run.workspace.root)
    return list(dict.fromkeys([*run.split.notes, *of_models, *of_languages]))


def _parameter_counts(run: RunResults) -> dict[str, int]:
    """Returns each model's trained parameters, the most of any fold, where its run has counted them."""
    counts = {name: max(result.log.parameters or 0 for result in model.results) for name, model in run.models.items()}
    return {name: count for name, count in counts.items() if count}


def report_data(run: RunResults, report: Report) -> ReportData:
    titles = {name: model.title for name, model in run.models.items()}
    assessment = assess(run.model_predictions, titles, run.baselines, run.samples, report)
    features = read_feature_info(Store(run.workspace.features / "aligned"))
    dataset = asdict(run.dataset)
    del dataset["bad_clips"]  # the audit lists them
    return ReportData(
        **dict(assessment),
        dataset=ReportedDataset.model_validate(dataset),
        split=_split_summary(run),
        cautions=_cautions(run, features),
        audit=audit(run.workspace.features, run.folds, report, assessment),
        encoders=features.encoders,
        trained_in=sorted({result.log.computed_in for model in run.models.values() for result in model.results}),
        parameters=_parameter_counts(run),
        libraries={"deadpan": pipeline.__version__} | {name: version(name) for name in LIBRARIES},
        params=_params_used(run, features, report),
    )

"""What is wrong with the data, or makes it easier than it looks."""

from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from statistics import mean

from pipeline.datasets.splits.relations import words_of
from pipeline.evaluation.audit.shortcuts import shortcut_audit
from pipeline.evaluation.baselines.baseline_systems import LAUGH
from pipeline.evaluation.baselines.laughter import outside_sound
from pipeline.evaluation.report_params import Report
from pipeline.extraction.video.people_choice import without_speaker
from pipeline.schema.dataset import Dataset
from pipeline.schema.detections import ClipDetections
from pipeline.schema.fold import Fold
from pipeline.schema.report_audit import BrokenClip, ClipPart, DataAudit, OutsideSound, WeakAlignment
from pipeline.schema.report_scores import Assessment
from pipeline.schema.sample import Sample
from pipeline.schema.word_timing import TranscriptWord
from pipeline.storage.detection_tables import read_detections
from pipeline.storage.feature_descriptions import read_aligned_info, read_text_faults
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store
from pipeline.storage.word_table import read_words


def _line(sample: Sample) -> tuple[str, ...]:
    return words_of(sample.utterance)


def repeated_lines(folds: list[Fold]) -> list[list[str]]:
    """Groups of samples with one utterance, of which a fold tests one and trains on another."""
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
    """Features that were stored without any `fit` are judged by their words' scores."""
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
    )

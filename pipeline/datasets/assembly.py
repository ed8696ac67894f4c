"""The samples and the description of a dataset, from its folder or, where that is absent, from the last manifest."""

import shutil
from dataclasses import asdict
from pathlib import Path

from pipeline.datasets.cells import BINARY_TASKS
from pipeline.datasets.clip_checks import attach_clips
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.download import fetch_mustard
from pipeline.datasets.data_params import Data
from pipeline.datasets.description import Description, how_to_describe, names_an_option, read_description
from pipeline.datasets.given_features import PrecomputedFeatures, read_precomputed
from pipeline.datasets.other_corpora import borrow_folds, joining_samples, leave_out, leave_out_speakers
from pipeline.datasets.previous_manifest import PreviousManifest, origin_of
from pipeline.datasets.source import Corpus, WordFeatures
from pipeline.media.bad_clips import apply_policy, describe
from pipeline.messages.errors import DeadpanError, listing, warn
from pipeline.schema import Json
from pipeline.schema.dataset import Dataset, PublishedFigure
from pipeline.schema.sample import Sample, in_natural_order, label_text
from pipeline.storage.files import digest
from pipeline.storage.manifest import COLUMNS, Origin
from pipeline.storage.store import writing_store

LENGTH = 16  # of a fingerprint


def _annotations(sample: Sample) -> Json:
    left_out = ("other_columns", "dialogue", "corpus")
    return {name: value for name, value in asdict(sample).items() if "clip" not in name and name not in left_out}


def _media(sample: Sample) -> list[object]:
    cuts = [recording.content for recording in sample.recordings() if recording.span or sample.turn_clips]
    return [sample.clip_sha256, sample.context_clip_sha256, *cuts]


def _fingerprint(samples: list[Sample], description: Description | None) -> str:
    """Hashes the samples' annotations, and the settings of the folder's description if it has one."""
    settings = [description.model_dump(exclude_defaults=True)] if description else []
    return digest([_annotations(sample) for sample in samples], *settings)[:LENGTH]


def _media_fingerprint(samples: list[Sample]) -> str:
    return digest([_media(sample) for sample in samples])[:LENGTH]


def _joined_fingerprint(samples: list[Sample]) -> str:
    return digest([[_annotations(sample), _media(sample)] for sample in samples])[:LENGTH]


def _drop_absent_tracks(samples: list[Sample], dataset: Dataset) -> None:
    """Leaves out a modality that no clip has: sound files have no video, whatever `data.modalities` says."""
    for modality in ("audio", "video"):
        if dataset.decodes(modality) and not any(modality in sample.tracks for sample in samples):
            if dataset.modalities == [modality]:
                raise DeadpanError(f"no clip of raw/{dataset.name} has {modality}. Set other data.modalities.")
            dataset.modalities.remove(modality)
            dataset.notes.append(f"No clip has {modality}, so that modality is left out.")
            warn(dataset.notes[-1])


def attach_media(
    samples: list[Sample], dataset: Dataset, previous: PreviousManifest
) -> tuple[list[Sample], list[PrecomputedFeatures]]:
    """Returns the samples that stay, with their clips' hashes, and the features that came as files."""
    workspace = previous.workspace
    memos = workspace.cache_folder / "clips"
    decodes = dataset.decodes("audio", "video")
    # The audit and `auc_matched` use the formats of the clips that are there, even if none is decoded.
    unusable = [] if dataset.released else attach_clips(previous.folder, samples, memos, decodes)
    precomputed = [read_precomputed(name, setting, workspace.root, samples) for name, setting in dataset.given.items()]
    if not decodes and not dataset.released and any(features.is_timed for features in precomputed):
        attach_clips(previous.folder, samples, memos)  # for the words' times
    unusable = previous.restore_missing_clips(samples, unusable)
    dataset.bad_clips = unusable if decodes else []
    for features in precomputed:
        dataset.bad_clips += features.missing
        dataset.notes += features.notes
        for note in features.notes:
            warn(note)
    samples = apply_policy(samples, dataset, dataset.bad_clips)
    if bad := dataset.bad_clips:
        warn(listing(f"{len(bad)} unusable clips (data.on_bad_clip: {dataset.on_bad_clip}):", describe(bad, 3)))
    if any(sample.clip_sha256 or sample.context_clip_sha256 for sample in samples):
        dataset.media_fingerprint = _media_fingerprint(samples)
        _drop_absent_tracks(samples, dataset)
    return samples, precomputed


def store_released(folder: Path, released: WordFeatures, dataset: Dataset) -> None:
    with writing_store(folder) as store:
        for id_, features in released.items():
            store.add(id_, features)
    if released:
        dataset.media_fingerprint = store.fingerprint[:LENGTH]


def store_precomputed(
    folder: Path, precomputed: list[PrecomputedFeatures], samples: list[Sample], dataset: Dataset
) -> None:
    with writing_store(folder) as store:
        for sample in samples:
            for features in precomputed:
                for key, arrays in features.records(sample, dataset.pseudo_context):
                    store.add(key, arrays)
    if precomputed:
        dataset.media_fingerprint = digest(dataset.media_fingerprint, store.fingerprint)[:LENGTH]


def settle_classes(dataset: Dataset, samples: list[Sample]) -> None:
    """Sets `classes` and `multi_label`. Only a test part may lack the task's label."""
    task = dataset.task
    tasks = dict.fromkeys(name for sample in samples for name in sample.labels)
    if task not in tasks or task in COLUMNS:
        raise DeadpanError(
            f"data.task is {task}, and raw/{dataset.name} has labels for: {', '.join(tasks)}. "
            "Choose one, or add the file with these labels (docs/datasets.md)."
        )
    is_withheld = {sample.id for sample in samples if sample.split == "test" and not sample.labels}
    if unlabelled := [sample.id for sample in samples if task not in sample.labels and sample.id not in is_withheld]:
        raise DeadpanError(f"raw/{dataset.name} has no {task} label for {', '.join(unlabelled[:20])}. Add them.")
    labels = [sample.labels[task] for sample in samples if task in sample.labels]
    dataset.multi_label = isinstance(labels[0], list)
    if task in BINARY_TASKS:
        dataset.classes = [0, 1]
    elif len(set(map(label_text, labels))) < 2:
        raise DeadpanError(f"every sample of raw/{dataset.name} has the same {task} label. Add other samples.")
    elif dataset.multi_label:
        names = {name for label in labels if isinstance(label, list) for name in label}
        if len(names) < 2:
            raise DeadpanError(f"raw/{dataset.name} has only one {task} class. Set data.multi_label=false.")
        dataset.classes = list(in_natural_order(names))
    elif any(isinstance(label, float) for label in labels):
        dataset.classes = None
    else:
        dataset.classes = sorted({label for label in labels if not isinstance(label, list)})


def scoring_note(corpus: Corpus, task: str) -> str | None:
    """Says what is scored where a fixed split has no labelled test part. Returns None for any other dataset."""
    parts = {sample.split for sample in corpus.samples if task in sample.labels}
    if corpus.protocol != "fixed" or "test" in parts or not parts:
        return None
    if parts == {"train", "valid"}:
        return "No test sample has a label, so the validation part is scored, and the epoch is picked on part of train."
    return "No test sample has a label, so the scores come from cross-validation on the labelled samples."


def score_without_test_labels(corpus: Corpus, task: str) -> None:
    """Where the test part has no labels, scores the validation part, or else cross-validates."""
    if not (note := scoring_note(corpus, task)):
        return
    corpus.notes.append(note)
    corpus.benchmark = None
    labelled = [sample for sample in corpus.samples if task in sample.labels]
    if len({sample.split for sample in labelled}) == 1:
        corpus.protocol = "kfold"
        return
    for sample in labelled:
        if sample.split == "valid":
            sample.split = "test"


# Figures from the two papers, quoted beside ours. Each was obtained under another protocol.

_CUCI = "CUCI-Net"
_FIXED = "one fixed split, released features"
_RELEASED = "official split, non-neutral samples"
_FIGURES = [
    ("mustard", "sarcasm", "PC-MNet", "macro F1 81.64, accuracy 82.46", "stated as 5-fold, 5 seeds"),
    ("mustard", "sarcasm", "PC-MNet, text only", "F1 75.09", "stated as 5-fold, 5 seeds"),
    ("mustard", "sarcasm", _CUCI, "accuracy 80.21", _FIXED),
    ("mustard", "sentiment", _CUCI, "F1 64.37 (sarcastic 68.63, non-sarcastic 60.28)", _FIXED),
    ("mustard_pp", "implicit_emotion", _CUCI, "F1 28.50 (sarcastic 25.79, non-sarcastic 39.17)", _FIXED),
    ("urfunny", "humor", _CUCI, "Acc-2 78.92", _FIXED),
    ("mosi", "sentiment", _CUCI, "Acc-2 86.20, F1 87.00, MAE 0.749", _RELEASED),
    ("mosei", "sentiment", _CUCI, "Acc-2 86.26, F1 86.32, MAE 0.537", _RELEASED),
]


def published_figures(benchmark: str | None, task: str) -> list[PublishedFigure]:
    return [
        PublishedFigure(system=system, figure=figure, protocol=protocol)
        for *key, system, figure, protocol in _FIGURES
        if key == [benchmark, task]
    ]


def from_previous_manifest(previous: PreviousManifest) -> tuple[list[Sample], Dataset, Origin]:
    task = previous.data.task
    workspace = previous.workspace
    samples, dataset, origin = previous.read()
    if dataset.also_train and task != origin.get("task"):
        raise previous.refusal(f"data.task is {task}, and the samples of data.also_train have no such stored label")
    settle_classes(dataset, samples)
    if origin["benchmark"] and not dataset.synthetic:
        dataset.published = published_figures(origin["benchmark"], task)
    if not workspace.is_project:
        for name in ("released", "given"):
            shutil.copytree(workspace.stored_features / name, workspace.features / name)
    return samples, dataset, origin


def _read_corpus(previous: PreviousManifest) -> tuple[Corpus, str]:
    data = previous.data
    workspace = previous.workspace
    if data.name == "mustard" and data.format in ("auto", "mustard"):
        needs_clips = bool(set(data.modalities) - {"text", *data.given})
        fetch_mustard(previous.folder, needs_clips, data.valence, workspace.cache_folder / "downloads" / "mustard")
    try:
        corpus, format_ = read_dataset(previous.folder, data.format, data.task, data.valence, data.reading)
    except DeadpanError as error:
        if not names_an_option(str(error)):
            raise
        raise DeadpanError(f"{error}\n{how_to_describe(Path('raw', data.name), data.task)}") from error
    if data.folds_from:
        borrow_folds(corpus, workspace.raw / data.folds_from, data.task)
    if data.leave_out_speakers:
        leave_out_speakers(corpus, data.leave_out_speakers, data.name)
    for name in data.leave_out:
        leave_out(corpus, name, previous)
    score_without_test_labels(corpus, data.task)
    return corpus, format_


def _describe(corpus: Corpus, format_: str, data: Data, folder: Path) -> Dataset:
    dataset = Dataset(
        name=data.name,
        format=format_,
        task=data.task,
        classes=None,
        modalities=list(data.modalities),
        on_bad_clip=data.on_bad_clip,
        protocol=corpus.protocol,
        split_is_ours=corpus.split_is_ours,
        valence=data.valence,
        folds_from=data.folds_from,
        also_train=data.also_train,
        also_train_weight=data.also_train_weight,
        leave_out=data.leave_out,
        read_with=corpus.stated.as_options(),
        synthetic=corpus.synthetic,
        released=bool(corpus.released),
        given={modality: setting for modality, setting in data.given.items() if modality in data.modalities},
        pseudo_context=not any(sample.context for sample in corpus.samples),
        notes=corpus.notes,
        published=[] if corpus.synthetic else published_figures(corpus.benchmark, data.task),
        fingerprint=_fingerprint(corpus.samples, read_description(folder)),
    )
    settle_classes(dataset, corpus.samples)
    return dataset


def from_folder(previous: PreviousManifest) -> tuple[list[Sample], Dataset, Origin]:
    """Reads `raw/<data.name>` into what the manifest holds, and stores the features that came as files."""
    data = previous.data
    features = previous.workspace.features
    for modality in sorted(data.given.keys() - set(data.modalities)):
        warn(f"data.{modality}_features is not used, since data.modalities lacks {modality}")
    corpus, format_ = _read_corpus(previous)
    dataset = _describe(corpus, format_, data, previous.folder)
    for note in corpus.notes:
        warn(note)
    if any(map(names_an_option, corpus.notes)):
        warn(how_to_describe(Path("raw", data.name), data.task))
    samples, precomputed = attach_media(corpus.samples, dataset, previous)
    if joined := joining_samples(dataset, previous):
        dataset.joined_fingerprint = _joined_fingerprint(joined)
        samples = [*samples, *joined]
    if dataset.pseudo_context:
        for sample in samples:
            sample.repeat_as_context()
    store_released(features / "released", {} if data.modalities == ["text"] else corpus.released, dataset)
    store_precomputed(features / "given", precomputed, samples, dataset)
    return samples, dataset, origin_of(data, dataset, corpus.benchmark or "")

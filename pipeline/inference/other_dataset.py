"""Trained models, and their baselines, on another dataset. Each seed's folds answer together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from pipeline.datasets.clip_checks import attach_clips
from pipeline.datasets.problems import first_few
from pipeline.evaluation.baselines.baseline_systems import Baseline, baselines_from, probe_inputs, shortcut_baselines
from pipeline.inference.ensemble import Ensemble
from pipeline.inference.predictor import Predictor
from pipeline.inference.trained_runs import require_trained_on_stored_features
from pipeline.media.bad_clips import describe
from pipeline.messages.errors import DeadpanError, listing, shortened, warn
from pipeline.messages.progress import progress
from pipeline.reports.wording import counted
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Label, Sample, label_text
from pipeline.storage.folds import read_folds
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays

NAMED_IN_THE_WARNING = 10
NEW = "\n"  # before a new sample's id, which a training sample may have too
GUESSES = ("chance", "majority")  # the baselines that need only the training labels


def _unknown(label: Label | list[str], dataset: Dataset) -> list[str]:
    if not dataset.classes:
        return [] if isinstance(label, int | float) else [label_text(label)]
    if isinstance(label, list) and dataset.multi_label:
        return [name for name in label if name not in dataset.classes]
    return [] if label in dataset.classes else [label_text(label)]


def check_labels(samples: list[Sample], dataset: Dataset, path: Path) -> None:
    """Refuses missing labels, except in a withheld test part, and unknown ones. Multi-label cells become lists."""
    task = dataset.task
    labelled = [sample for sample in samples if task in sample.labels]
    lacking = [sample for sample in samples if task not in sample.labels]
    if not labelled or any(sample.split != "test" or sample.labels for sample in lacking):
        tasks = ", ".join(dict.fromkeys(name for sample in samples for name in sample.labels)) or "none"
        raise DeadpanError(
            f"the models predict {task}, and {path} has no such label for {', '.join(s.id for s in lacking[:5])}. "
            f"Its labels are: {tasks}. Add it, or train on one of those."
        )
    for sample in labelled:
        if dataset.multi_label and not isinstance(sample.labels[task], list):
            sample.labels[task] = [str(sample.labels[task])]
    if unknown := sorted({name for sample in labelled for name in _unknown(sample.labels[task], dataset)}):
        known = ", ".join(map(str, dataset.classes)) if dataset.classes else "numbers"
        raise DeadpanError(
            f"{path} has the {task} labels {', '.join(unknown[:10])}, and the models know only {known}. "
            "Say what they mean with --label-code, or leave those samples out."
        )


def attach_media(samples: list[Sample], dataset: Dataset, folder: Path, cache: Path | None) -> None:
    """Fills in the clips' hashes and formats. A sample without a usable clip is scored on what it has."""
    needs_clips = dataset.decodes("audio", "video")
    bad = attach_clips(folder, samples, cache and cache / "clips", needs_clips)
    for modality in ("audio", "video"):
        if dataset.decodes(modality) and not any(modality in sample.tracks for sample in samples):
            raise DeadpanError(
                f"the models were trained with {modality}, and no clip in {folder} has any. Add the clips, or train "
                f"without {modality} in data.modalities."
            )
        lacking = [sample.id for sample in samples if sample.tracks and modality not in sample.tracks]
        if dataset.decodes(modality) and lacking:
            warn(f"the clips of {first_few(lacking)} have no {modality}, so the models answer without it")
    if bad and needs_clips:
        warn(listing(f"{len(bad)} clips of {folder} are unusable, and are masked:", describe(bad, 3)))


def unseen_samples(
    samples: list[Sample], predictor: Predictor, folds: list[Fold], path: Path
) -> tuple[list[Sample], list[tuple[str, str, str]]]:
    """Returns the samples to score; and for each other one, its id, the training sample's and what they share."""
    seen = predictor.seen(samples)
    unseen = [sample for sample in samples if sample.id not in seen]
    if not any(predictor.dataset.task in sample.labels for sample in unseen):
        scores = "the pack's README.md" if predictor.pack else "reports/summary.md"
        raise DeadpanError(
            f"the models were trained on all {len(seen)} samples of {path} that have a label. Name another dataset; "
            f"{scores} has the scores on this one."
        )
    if seen:
        lines = [f"{id_} shares {what} with {old}" for id_, (old, what) in seen.items()]
        heading = f"the models were trained on {counted(len(seen), 'sample')} of {path}, which are left out:"
        warn(listing(heading, shortened(lines, NAMED_IN_THE_WARNING)))
    return unseen, [(id_, old, what) for id_, (old, what) in seen.items()]


def training_folds(predictor: Predictor) -> list[Fold]:
    """Returns the models' folds, to fit the baselines on. Of a pack's training samples, only the labels are known."""
    if predictor.pack:
        labels = [label for label, count in predictor.pack.info.labels for _ in range(count)]
        samples = [Sample("", "", labels={predictor.dataset.task: label}) for label in labels]
        return [Fold(samples, samples, [])]
    require_trained_on_stored_features(predictor.workspace, predictor.ensembles)
    folds, _, _ = read_folds(predictor.workspace.features)
    return folds


def model_results(model: Ensemble, store: Store, ids: list[str]) -> list[FoldResult]:
    by_seed = defaultdict(list)
    for checkpoint, outputs in zip(model.checkpoints, model.stored_answers(store, ids).numpy(), strict=True):
        by_seed[checkpoint.seed].append(outputs)
    return [FoldResult(seed, 0, ids, {"output": np.mean(outputs, 0)}) for seed, outputs in by_seed.items()]


def _together(by_fold: Sequence[Arrays], has_classes: bool) -> Arrays:
    """Combines the folds' outputs by their mean, or by a vote where there are no probabilities."""
    combined = {}
    for name in by_fold[0]:
        stacked = np.stack([arrays[name] for arrays in by_fold])
        is_a_vote = name == "prediction" and has_classes
        combined[name] = stats.mode(stacked).mode if is_a_vote else stacked.mean(0)
    return combined


def _baselines(predictor: Predictor, store: Store) -> dict[str, Baseline]:
    if predictor.pack:
        return {name: shortcut_baselines()[name] for name in GUESSES}
    features = predictor.workspace.features
    old = probe_inputs(features, predictor.dataset.modalities)
    new = probe_inputs(store.folder.parent, predictor.dataset.modalities)
    inputs = {name: old[name] | {NEW + id_: vector for id_, vector in new[name].items()} for name in old}
    return baselines_from(inputs, predictor.dataset, list(Store(features / "aligned")))


def baseline_results(
    predictor: Predictor, folds: list[Fold], store: Store, samples: list[Sample]
) -> dict[str, list[FoldResult]]:
    dataset = predictor.dataset
    ids = [sample.id for sample in samples]
    renamed = [replace(sample, id=NEW + sample.id) for sample in samples]
    folds = [replace(fold, test=renamed) for fold in folds]
    baselines = _baselines(predictor, store)
    results = {}
    for name, baseline in progress(baselines.items(), "baselines", len(baselines), "baseline"):
        voters = folds[:1] if name == "chance" else folds  # a vote among guesses would be the majority
        draws = zip(*(baseline(fold, dataset) for fold in voters), strict=True)
        results[name] = [
            FoldResult(number, 0, ids, _together(by_fold, bool(dataset.classes)))
            for number, by_fold in enumerate(draws)
        ]
    return results

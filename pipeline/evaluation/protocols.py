"""The ways to split a dataset into training, validation and test samples."""

import warnings
from collections import Counter

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, train_test_split

from pipeline.core.errors import DeadpanError
from pipeline.core.manifest import Dataset, Sample
from pipeline.core.settings import Split
from pipeline.evaluation.folds import Fold, target_values

Tests = tuple[list[np.ndarray], str]  # each fold's test positions, and the protocol in words


def _kfold(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    if all(sample.fold is not None for sample in samples):
        official = np.array([sample.fold for sample in samples])
        numbers = np.unique(official)
        return [np.flatnonzero(official == n) for n in numbers], f"the dataset's own {len(numbers)} folds"
    labels = target_values(samples, dataset)
    most = max(Counter(labels).values()) if dataset.classes else len(samples)
    if most < split.folds:
        raise DeadpanError(f"{len(samples)} samples are too few for {split.folds} folds. Lower split.folds.")
    splitter = (StratifiedKFold if dataset.classes else KFold)(split.folds, shuffle=True, random_state=split.seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class rarer than the folds is fine
        tests = [test for _, test in splitter.split(labels, labels)]
    return tests, f"{split.folds} {'stratified' if dataset.classes else 'random'} folds"


def _fixed(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    if not {"train", "test"} <= {sample.split for sample in samples}:
        raise DeadpanError(
            f"split.protocol is fixed, and raw/{dataset.name} marks no train and test samples. "
            "Use kfold, or add a `split` column to your table."
        )
    return [np.flatnonzero([sample.split == "test" for sample in samples])], "the dataset's fixed split"


def _speaker_independent(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    held_out = np.array([sample.show.casefold() == split.held_out_show.casefold() for sample in samples])
    if held_out.all() or not held_out.any():
        shows = ", ".join(sorted({sample.show for sample in samples} - {""})) or "none"
        raise DeadpanError(
            f"split.held_out_show is {split.held_out_show}, which leaves nothing to "
            f"{'train' if held_out.any() else 'test'} on. The shows in raw/{dataset.name}: {shows}. "
            "Name one of several shows, or use split.protocol=grouped."
        )
    return [np.flatnonzero(held_out)], f"{split.held_out_show} held out"


def _grouped(samples: list[Sample], dataset: Dataset, split: Split) -> Tests:
    speakers = [sample.speaker for sample in samples]
    if len(set(speakers)) < split.folds:
        raise DeadpanError(
            f"raw/{dataset.name} names {len(set(speakers) - {''})} speakers, too few for {split.folds} folds "
            "grouped by speaker. Lower split.folds, or add speakers to the data."
        )
    tests = [test for _, test in GroupKFold(split.folds).split(speakers, groups=speakers)]
    return tests, f"{split.folds} folds grouped by speaker"


PROTOCOLS = {"kfold": _kfold, "fixed": _fixed, "speaker_independent": _speaker_independent, "grouped": _grouped}


def _take_validation(samples: list[Sample], dataset: Dataset, split: Split) -> set[str]:
    size = max(1, round(split.validation * len(samples)))
    if size >= len(samples):
        raise DeadpanError(
            f"a training part of raw/{dataset.name} has {len(samples)} samples, too few to set some aside for "
            "validation. Add samples, or lower split.validation."
        )
    labels = target_values(samples, dataset)
    counts = Counter(labels)
    can_stratify = dataset.classes and min(counts.values()) > 1 and len(counts) <= min(size, len(samples) - size)
    ids = [sample.id for sample in samples]
    return set(
        train_test_split(ids, test_size=size, stratify=labels if can_stratify else None, random_state=split.seed)[1]
    )


def make_folds(samples: list[Sample], dataset: Dataset, split: Split) -> tuple[list[Fold], str]:
    protocol = dataset.protocol if split.protocol == "auto" else split.protocol
    tests, description = PROTOCOLS[protocol](samples, dataset, split)
    folds = []
    for test in tests:
        rest = [samples[i] for i in np.setdiff1d(np.arange(len(samples)), test)]
        given = {sample.id for sample in rest if sample.split == "valid"} if protocol == "fixed" else set()
        valid = given or _take_validation(rest, dataset, split)
        parts = ([sample for sample in rest if (sample.id in valid) == wanted] for wanted in (False, True))
        folds.append(Fold(next(parts), next(parts), [samples[i] for i in test]))
    return folds, description

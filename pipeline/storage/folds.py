"""The folds as training and evaluation see them: the split, less the samples that were dropped."""

from pathlib import Path
from typing import Any

import numpy as np

from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset, Fold, SplitDescription, same_data
from pipeline.schema.sample import Sample
from pipeline.schema.upgrade import upgrade_split
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.files import digest
from pipeline.storage.manifest import read_manifest
from pipeline.storage.parquet import read_rows
from pipeline.storage.store import Store


def for_validation(folds: list[Fold]) -> list[Fold]:
    """Returns folds that are scored on their validation parts, and have no test sample."""
    return [Fold(fold.train, fold.valid, fold.valid) for fold in folds]


def target_values(samples: list[Sample], dataset: Dataset) -> np.ndarray:
    """Class numbers, or values for regression. With several labels a sample, a row of 0 or 1 for each class."""
    labels: list[Any] = [sample.labels[dataset.task] for sample in samples]
    if dataset.classes and dataset.multi_label:
        rows = [[name in label for name in dataset.classes] for label in labels]
        return np.array(rows, int).reshape(len(samples), len(dataset.classes))
    return np.array([dataset.classes.index(label) for label in labels] if dataset.classes else labels)


def corpus_weights(samples: list[Sample], dataset: Dataset) -> np.ndarray | None:
    """Returns what each sample counts in a loss under `data.also_train_weight`, or None if all count 1."""
    weights = np.array([dataset.also_train_weight if sample.corpus else 1.0 for sample in samples])
    return weights if (weights != 1).any() else None


def split_name(folds: list[Fold]) -> str:
    """Returns a name that is the same for any two splits whose folds test the same samples."""
    return "split-" + digest([sorted(sample.id for sample in fold.test) for fold in folds])[:8]


def read_folds(features: Path) -> tuple[list[Fold], Dataset, SplitDescription]:
    """Reads the folds, the dataset, and the description of the split."""
    samples, dataset = read_manifest(features)
    kept = Store(features / "aligned")
    by_id = {sample.id: sample for sample in samples if sample.id in kept}
    rows, stored = read_rows(features / "splits.parquet")
    split = SplitDescription.model_validate(upgrade_split(stored, dataset.fingerprint))
    if split.of != dataset.fingerprint or not same_data(read_aligned_info(kept).dataset, dataset):
        raise DeadpanError(
            f"the folds or features in {features} are from other data than its samples. Run `dvc repro`."
        )
    folds = [Fold([], [], []) for _ in range(split.folds)]
    for row in rows:
        if row["id"] in by_id:
            getattr(folds[row["fold"]], row["role"]).append(by_id[row["id"]])
    for number, fold in enumerate(folds):
        if not (fold.train and fold.valid and fold.test):
            raise DeadpanError(
                f"dropping broken clips left a part of fold {number} empty. Repair them, or set data.on_bad_clip=mask."
            )
    return folds, dataset, split


def read_fold(features: Path, number: int) -> tuple[Fold, Dataset]:
    folds, dataset, _ = read_folds(features)
    if not 0 <= number < len(folds):
        raise DeadpanError(f"{features / 'splits.parquet'} has no fold {number}. Choose from 0 to {len(folds) - 1}.")
    return folds[number], dataset

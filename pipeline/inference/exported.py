"""Labels and pooled features as plain arrays, for other programs."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Label, Sample
from pipeline.storage.folds import read_folds, target_values
from pipeline.storage.store import Store

WITHHELD = -100  # which PyTorch's cross-entropy ignores


def exported_targets(samples: list[Sample], dataset: Dataset) -> np.ndarray:
    """Returns each label as a class's number, a value, or a row of 0.0 and 1.0.

    A withheld class is `WITHHELD`, and any other withheld label is NaN.
    """
    has_label = np.array([dataset.task in sample.labels for sample in samples], bool)
    shape = [len(samples), len(dataset.classes or ())] if dataset.multi_label else [len(samples)]
    is_one_class = dataset.classes and not dataset.multi_label
    targets = np.full(shape, WITHHELD if is_one_class else np.nan)
    targets[has_label] = target_values([sample for sample in samples if dataset.task in sample.labels], dataset)
    return targets


class Pooled(NamedTuple):
    """The N labelled samples as scikit-learn takes them."""

    X: np.ndarray  # N x width: the line's mean vector in each modality, side by side
    y: np.ndarray  # N positions in `classes`, N values, or N rows of 0 and 1 for several labels a sample
    folds: list[tuple[np.ndarray, np.ndarray]]  # the rows to train and to test on, as `cv=` takes them
    groups: np.ndarray  # N numbers, equal for related samples, which a split of your own must keep together
    speakers: np.ndarray  # N names, empty where unknown
    shows: np.ndarray
    ids: np.ndarray
    classes: list[Label] | None  # None for a regression
    columns: dict[str, slice]  # of `X`, by modality


def line_vectors(aligned: Store, ids: Iterable[str], modalities: list[str]) -> np.ndarray:
    """Returns a row for each sample: the means of its line's streams, side by side. An absent stream gives zeros."""
    names = [f"utterance.{modality}" for modality in modalities]
    vectors = [
        np.concatenate([rows.sum(0, dtype=float) / max(len(rows), 1) for rows in aligned.read(id_, names).values()])
        for id_ in ids
    ]
    return np.array(vectors, np.float32)


def read_pooled(features: Path) -> Pooled:
    """Pools the labelled samples that are in any fold. Validation samples are trained on, as by the linear probe."""
    from pipeline.splits.related_groups import related_groups

    folds, dataset, _ = read_folds(features)
    aligned = Store(features / "aligned")
    by_id = {sample.id: sample for fold in folds for sample in fold.samples if dataset.task in sample.labels}
    samples = [by_id[id_] for id_ in aligned if id_ in by_id]
    row_of = {sample.id: row for row, sample in enumerate(samples)}

    def rows(part: list[Sample]) -> np.ndarray:
        return np.array(sorted(row_of[sample.id] for sample in part if sample.id in row_of), int)

    columns = {}
    start = 0
    for modality in dataset.modalities:
        columns[modality] = slice(start, start + aligned.shapes[f"utterance.{modality}"][0])
        start = columns[modality].stop
    return Pooled(
        X=line_vectors(aligned, row_of, dataset.modalities),
        y=target_values(samples, dataset),
        folds=[(rows(fold.train + fold.valid), rows(fold.test)) for fold in folds],
        groups=related_groups(samples),
        speakers=np.array([sample.speaker for sample in samples]),
        shows=np.array([sample.show for sample in samples]),
        ids=np.array(list(row_of)),
        classes=dataset.classes,
        columns=columns,
    )

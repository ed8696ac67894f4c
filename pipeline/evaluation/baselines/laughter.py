"""The sound outside the spoken line, where a laugh would be. `pipeline.extraction.speech` measures it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.schema.dataset import Dataset
from pipeline.schema.report_data import OutsideSound
from pipeline.schema.report_scores import Interval
from pipeline.schema.sample import Sample
from pipeline.storage.store import Store

MEASURES = 6  # before and after the line: the seconds, the loud seconds and the level


def _measured(features: Path, ids: list[str]) -> dict[str, np.ndarray]:
    """Returns the measures of the sound before and after the line, for each sample whose line was aligned."""
    store = Store(features / "audio")
    keys = {id_: key for id_ in ids for key in (f"{id_}/utterance", f"{id_}/both") if key in store}
    found = {id_: store.read(key, ["outside"])["outside"] for id_, key in keys.items() if "outside" in store.shapes}
    return {id_: rows for id_, rows in found.items() if len(rows)}


def laugh_vectors(features: Path, ids: list[str]) -> dict[str, np.ndarray]:
    """Returns each sample's measures as one vector, which is zeros where its line was not aligned."""
    vectors = {id_: np.c_[np.log1p(rows[:, :2]), rows[:, 2]].ravel() for id_, rows in _measured(features, ids).items()}
    return {id_: vectors.get(id_, np.zeros(MEASURES)) for id_ in ids}


def outside_sound(features: Path, samples: list[Sample], dataset: Dataset, scores: dict[str, Interval]) -> OutsideSound:
    """Counts the measured clips, and averages each class's seconds of loud sound before and after the line."""
    measured = _measured(features, [sample.id for sample in samples])
    loud_s = defaultdict(list)
    for sample in samples:
        if dataset.classes and sample.id in measured and dataset.task in sample.labels:
            label: Any = sample.labels[dataset.task]
            for name in label if dataset.multi_label else [label]:
                loud_s[str(name)].append(measured[sample.id][:, 1])
    means = {label: np.mean(loud_s[label], 0).round(2).tolist() for label in sorted(loud_s)}
    return OutsideSound(clips=len(measured), loud_s=means, scores=scores)

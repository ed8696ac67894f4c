"""How much of the label the sound outside the spoken line carries."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.evaluation.baseline_systems import probe
from pipeline.evaluation.metrics import headline
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.statistics import overall
from pipeline.storage.files import Json
from pipeline.storage.folds import read_folds
from pipeline.storage.results import FoldResult
from pipeline.storage.store import Store

FEWEST_CLIPS = 10


def _measured(store: Store, ids: list[str]) -> dict[str, np.ndarray]:
    """For the samples whose line was aligned; see `pipeline.alignment.outside`."""
    keys = {id_: key for id_ in ids for key in (f"{id_}/utterance", f"{id_}/both") if key in store}
    found = {id_: store.read(key, ["outside"])["outside"] for id_, key in keys.items() if "outside" in store.shapes}
    return {id_: rows for id_, rows in found.items() if len(rows)}


def outside_sound(features: Path, resamples: int) -> Json | None:
    """The scores of a linear probe that is told only its length and loudness, and their means by class."""
    folds, dataset, split = read_folds(features)
    samples = folds[0].train + folds[0].valid + folds[0].test
    measured = _measured(Store(features / "audio"), [sample.id for sample in samples])
    if len(measured) < FEWEST_CLIPS:
        return None
    vectors = {id_: np.c_[np.log1p(rows[:, :2]), rows[:, 2]].ravel() for id_, rows in measured.items()}
    complete = {sample.id: vectors.get(sample.id, np.zeros(6)) for sample in samples}
    results = [
        FoldResult(0, number, [sample.id for sample in fold.test], probe([complete], fold, dataset)[0], {})
        for number, fold in enumerate(folds)
    ]
    system = replace(Predictions.of(results, folds, dataset, split), trained=False)
    kept = (headline(system.class_count), "auc", "auc_matched")
    loud_s = defaultdict(list)
    for sample in samples:
        if dataset.classes and sample.id in measured:
            loud_s[str(sample.labels[dataset.task])].append(measured[sample.id][:, 1])
    return {
        "clips": len(measured),
        "scores": {metric: values for metric, values in overall(system, resamples).items() if metric in kept},
        "loud_s": {label: np.mean(loud_s[label], 0).round(2).tolist() for label in sorted(loud_s)},
    }

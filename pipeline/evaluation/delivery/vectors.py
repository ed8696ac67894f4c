"""Each line's features as blocks of a linear probe's inputs, and what they give away. N lines."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict

from pipeline.schema.delivery import Giveaway
from pipeline.schema.sample import Sample
from pipeline.storage.store import Store

COMPONENTS = 128  # at most, of a block
MOST_SDS = 4  # a value beyond is cut back, since least squares would follow it
FOLDS = 5
PROPERTIES: dict[str, Callable[[Sample], str]] = {  # empty where it is unknown
    "speaker": lambda sample: sample.speaker.casefold(),
    "show": lambda sample: sample.show.casefold(),
    "file format": lambda sample: str(sample.clip_format or ""),
}


def as_block(values: np.ndarray) -> np.ndarray:
    """Standardises N rows to a total variance of 1, so that a few measures are not drowned by a wide encoder.

    NaN becomes the mean. No label is read, and all lines are treated alike, so that any two can be swapped.
    """
    known = np.isfinite(values)
    counts = known.sum(0).clip(1)
    centred = np.where(known, values - values.sum(0, where=known) / counts, 0)
    deviations = np.sqrt(np.square(centred).sum(0) / counts)
    standard = (centred / np.where(deviations > 0, deviations, 1)).clip(-MOST_SDS, MOST_SDS)
    standard = standard[:, standard.any(0)]
    standard /= np.sqrt(standard.shape[1])
    return PCA(COMPONENTS, random_state=0).fit_transform(standard) if min(standard.shape) > COMPONENTS else standard


def stream_block(store: Store, ids: Sequence[str], stream: str, within: np.ndarray | None = None) -> np.ndarray:
    """Sums up each line's rows of an aligned stream. It has no column if the stream is empty, or never varies.

    Delivery is change, which a mean hides. So a line's sound and pictures also get each feature's SD over time, and
    the mean distance from one step to the next. With `within`, each line is taken relative to its group's mean.
    """
    means, spreads = np.full((2, len(ids), store.shapes[stream][0]), np.nan)
    changes = np.full((len(ids), 1), np.nan)
    is_delivery = stream in ("utterance.audio", "utterance.video")
    for number, id_ in enumerate(ids):
        rows, steps = store.read(id_, [stream, f"{stream}.index"]).values()
        rows = rows.astype(float)
        if len(rows):
            means[number] = rows.mean(0)
        if is_delivery and len(set(steps)) > 1:
            spreads[number] = rows.std(0)
            first_of_each_step = rows[np.unique(steps, return_index=True)[1]]
            changes[number] = np.linalg.norm(np.diff(first_of_each_step, axis=0), axis=1).mean()
    summaries = [means, spreads, changes]
    if within is not None:
        summaries = [values - pd.DataFrame(values).groupby(within).transform("mean").to_numpy() for values in summaries]
    return np.hstack([as_block(values) for values in summaries])


def giveaways(modality: str, block: np.ndarray, samples: Sequence[Sample]) -> list[Giveaway]:
    """Measures by cross-validation how well a modality's `stream_block` tells each property that varies."""
    found = []
    for name, value_of in PROPERTIES.items():
        values = np.array([value_of(sample) for sample in samples])
        known = (values != "") & block.any(1)
        counts = Counter(values[known])
        if known.sum() >= 2 * FOLDS and 1 < len(counts) <= known.sum() / 2:
            folds = KFold(FOLDS, shuffle=True, random_state=0)
            named = cross_val_predict(RidgeClassifier(), block[known], values[known], cv=folds)
            accuracy = round(100 * float(np.mean(named == values[known])), 1)
            guess = round(100 * max(counts.values()) / counts.total(), 1)
            found.append(Giveaway(modality=modality, of=name, accuracy=accuracy, guess=guess))
    return found


def giveaways_of(aligned: Store, samples: Sequence[Sample], modalities: Sequence[str]) -> list[Giveaway]:
    """Measures how well each modality's features tell the speaker, the show and the file format."""
    if all(len({value_of(sample) for sample in samples}) < 2 for value_of in PROPERTIES.values()):
        return []
    ids = [sample.id for sample in samples]
    blocks = {modality: stream_block(aligned, ids, f"utterance.{modality}") for modality in modalities}
    return [found for modality, block in blocks.items() for found in giveaways(modality, block, samples)]

"""How well a two-class system orders samples, under sample weights. R resamples, N samples."""

import numpy as np
from sklearn.metrics.cluster import contingency_matrix


def ordered_pairs(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Counts the pairs of a positive and a negative sample in one group: those rightly ordered, and all of them.

    N, N, N, R N -> R, R. A tie counts half.
    """
    levels = np.unique(scores, return_inverse=True)[1]
    group_start = np.unique(groups, return_inverse=True)[1] * len(scores)
    keys = group_start + levels  # order the samples by group, and then by score
    is_positive = labels == 1
    negatives = np.flatnonzero(labels == 0)
    negatives = negatives[keys[negatives].argsort()]
    negative_keys = keys[negatives]
    running = np.zeros((len(negatives) + 1, len(weights)))
    weights.T[negatives].cumsum(0, out=running[1:])
    positives = weights.T[is_positive]

    def pairs_below(limits: np.ndarray) -> np.ndarray:
        """Counts the pairs of each positive with the negatives whose keys are under its limit."""
        return np.einsum("nr,nr->r", positives, running[negative_keys.searchsorted(limits[is_positive])])

    in_earlier_groups = pairs_below(group_start)
    right = (pairs_below(keys) + pairs_below(keys + 1)) / 2 - in_earlier_groups
    return right, pairs_below(group_start + len(scores)) - in_earlier_groups


def share(right: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Returns the percentage of pairs that are `right`, or NaN where there is no pair."""
    return 100 * right / np.where(pairs > 0, pairs, np.nan)


def mean_auc(truths: np.ndarray, rankings: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Averages the AUC over those of Q yes-or-no questions that have a pair, or gives NaN: Q N, Q N, N, R N -> R."""
    aucs = np.stack(
        [
            share(*ordered_pairs(truth, ranking, groups, weights))
            for truth, ranking in zip(truths, rankings, strict=True)
        ]
    )
    known = (~np.isnan(aucs)).sum(0)
    return np.nansum(aucs, 0) / np.where(known > 0, known, np.nan)


def pairs_by_chance(labels: np.ndarray, groups: np.ndarray) -> tuple[int, float]:
    """Returns the number of pairs, and the variance of how many a random order gets right (Mann and Whitney)."""
    counts = contingency_matrix(groups, labels)
    if counts.shape[1] < 2:
        return 0, 0.0
    pairs = counts.prod(1)
    return int(pairs.sum()), float((pairs * (counts.sum(1) + 1) / 12).sum())

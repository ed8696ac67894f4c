"""How well a two-class system orders samples, under sample weights. R resamples, N samples."""

import numpy as np
from sklearn.metrics.cluster import contingency_matrix


def ordered_pairs(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Counts the pairs of a positive and a negative sample in one group: those rightly ordered, and all of them.

    N, N, N, R N -> R, R. A tie counts half.
    """
    order = np.lexsort((scores, groups))
    labels = labels[order]
    scores = scores[order]
    groups = groups[order]
    weights = weights[:, order]
    new_group = np.r_[True, groups[1:] != groups[:-1]]
    levels = np.flatnonzero(new_group | np.r_[True, scores[1:] != scores[:-1]])  # runs of tied samples
    positives = np.add.reduceat(weights * (labels == 1), levels, axis=1)
    negatives = np.add.reduceat(weights * (labels == 0), levels, axis=1)

    firsts = np.flatnonzero(new_group[levels])
    group_of = new_group[levels].cumsum() - 1
    before = negatives.cumsum(1) - negatives
    lower = before - before[:, firsts[group_of]]
    right = (positives * (lower + negatives / 2)).sum(1)
    return right, (positives * np.add.reduceat(negatives, firsts, axis=1)[:, group_of]).sum(1)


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

"""Intervals and paired tests for a score that is the mean over folds and seeds.

The unit that is resampled is the test sample, within its fold. All seeds share each resample, since they saw the same
samples: more seeds steady the score, and do not narrow the interval as more data would.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipeline.core.files import Json
from pipeline.evaluation.metrics import Scores, digits, score
from pipeline.evaluation.predictions import Predictions, Tested


def _weights(size: int, resamples: int, fold: int) -> np.ndarray:
    """The data as they are, then their bootstrap resamples."""
    drawn = np.random.default_rng([0, fold]).multinomial(size, np.full(size, 1 / size), resamples)
    return np.vstack([np.ones(size), drawn])


def _mean(scores: Iterable[Scores]) -> Scores:
    scores = list(scores)
    return {metric: np.mean([each[metric] for each in scores], 0) for metric in scores[0]}


def _resampled(system: Predictions, resamples: int) -> dict[tuple[int, int], Scores]:
    found = {}
    for number, fold in enumerate(system.folds):
        weights = _weights(len(fold.ids), resamples, number)
        for seed, said in zip(system.seeds, fold.predictions, strict=True):
            found[seed, number] = score(fold.labels, said, weights, system.class_count)
    return found


def _intervals(scores: Scores) -> dict[str, list[float]]:
    """metric -> [value, low, high]"""
    return {
        metric: [round(float(x), digits(metric)) + 0.0 for x in (values[0], *np.percentile(values[1:], [2.5, 97.5]))]
        for metric, values in scores.items()
    }


def estimate(system: Predictions, resamples: int) -> Json:
    """95% intervals: `overall`, and for each of the `folds`."""
    resampled = _resampled(system, resamples)
    folds = [{"seed": seed, "fold": fold} | _intervals(scores) for (seed, fold), scores in sorted(resampled.items())]
    return {"overall": _intervals(_mean(resampled.values())), "folds": folds}


def on_subset(system: Predictions, pooled: Tested, chosen: np.ndarray) -> dict[str, float]:
    """Scores on some of the pooled test samples, as the mean over seeds."""
    labels, weights = pooled.labels[chosen], np.ones((1, chosen.sum()))
    scores = _mean(score(labels, said[chosen], weights, system.class_count) for said in pooled.predictions)
    return {metric: round(float(values[0]), digits(metric)) for metric, values in scores.items()}


def _same_samples(a: Predictions, b: Predictions) -> bool:
    return [(f.ids, f.labels.tolist()) for f in a.folds] == [(f.ids, f.labels.tolist()) for f in b.folds]


def _swap_test(a: Predictions, b: Predictions, resamples: int) -> Scores:
    """Differences when each sample's predictions are, or are not, swapped between the systems. The first is real."""
    differences = []
    for number, (ours, theirs) in enumerate(zip(a.folds, b.folds, strict=True)):
        swapped = np.random.default_rng([1, number]).integers(2, size=(resamples + 1, len(ours.ids))).astype(float)
        swapped[0] = 0
        sides, labels = (np.hstack([1 - swapped, swapped]), np.hstack([swapped, 1 - swapped])), np.tile(ours.labels, 2)
        for s in range(math.lcm(len(a.seeds), len(b.seeds))):
            both = np.concatenate([ours.predictions[s % len(a.seeds)], theirs.predictions[s % len(b.seeds)]])
            first, second = (score(labels, both, side, a.class_count) for side in sides)
            differences.append({metric: first[metric] - second[metric] for metric in first})
    return _mean(differences)


def paired(a: Predictions, b: Predictions, resamples: int) -> Json | None:
    """`a` minus `b`: `difference` with its bootstrap interval, and the two-sided `p` of a permutation test.

    Systems tested on the same samples in other folds are `pooled` first. None if the samples or labels differ.
    """
    pooled = not _same_samples(a, b)
    if pooled:
        a, b = (replace(system, folds=[system.pooled()]) for system in (a, b))
    if a.classes != b.classes or not _same_samples(a, b):
        return None
    ours, theirs = (_mean(_resampled(system, resamples).values()) for system in (a, b))
    p = {m: float((np.abs(d) >= abs(d[0]) - 1e-9).mean()) for m, d in _swap_test(a, b, resamples).items()}
    return {
        "difference": _intervals({metric: ours[metric] - theirs[metric] for metric in ours}),
        "p": {metric: round(value, 4) for metric, value in p.items()},
        "pooled": pooled,
    }

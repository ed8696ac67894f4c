"""Intervals and paired tests for a score that is the mean over folds and seeds.

Test samples are resampled within their fold, and clusters of them across the folds: held-out speakers, or related
samples. All seeds share each resample, since they saw the same samples. R resamples, N samples.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import stats

from pipeline.evaluation.metrics.ranking import mean_auc, ordered_pairs, pairs_by_chance, share
from pipeline.evaluation.metrics.scores import Scores, bounds, calibration, digits
from pipeline.evaluation.metrics.uncertainty import Estimate, holm
from pipeline.evaluation.predictions import FoldPredictions, Predictions
from pipeline.schema.report_scores import FoldScores, Interval, PairedTest, Score, SeedSpread
from pipeline.splits.related_groups import effective_number

Estimates = dict[str, Estimate]
Weights = list[np.ndarray]  # R N for each fold
Measure = Callable[[Predictions, Weights, Weights], list[Scores]]  # each seed's, under the samples' and pairs' weights


@lru_cache(maxsize=12)  # every system of a run has the same folds and clusters
def _resample_counts(size: int, resamples: int, seed: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), resamples).astype(np.int32)


def _sample_weights(fold: FoldPredictions, number: int, resamples: int) -> np.ndarray:
    """Returns a row of ones, for the data as they are, and then a row for each bootstrap resample."""
    return np.vstack([np.ones(len(fold.ids)), _resample_counts(len(fold.ids), resamples, (0, number))])


def _cluster_weights(system: Predictions, clusters: list[str], resamples: int) -> list[np.ndarray]:
    """Returns how often each resample draws each sample's cluster, as R N for each fold."""
    names, cluster_of = np.unique(clusters, return_inverse=True)
    drawn = _resample_counts(len(names), resamples, (2,))[:, cluster_of].astype(float)
    ends = np.cumsum([len(fold.ids) for fold in system.folds])
    return np.split(drawn, ends[:-1], axis=1)


def _mean(scores: Iterable[Scores]) -> Scores:
    scores = list(scores)
    return {metric: np.mean([each[metric] for each in scores], 0) for metric in scores[0]}


def _fold_scores(system: Predictions, fold: FoldPredictions, seed: int, weights: np.ndarray) -> Scores:
    scores = system.score(fold.labels, fold.predictions[seed], weights)
    if system.ranks:
        truths = fold.truths * fold.judged_by_auc(system.fewest_for_auc)[:, None]  # with one class, there is no pair
        scores["auc"] = mean_auc(truths, fold.rankings(seed), np.zeros(len(fold.ids)), weights)
    return scores


def _over_folds(system: Predictions, seed: int, weights: list[np.ndarray]) -> Scores:
    """Averages one seed's scores over the folds that have them, each by how much of it a resample drew."""
    by_fold = [
        _fold_scores(system, fold, seed, fold_weights) for fold, fold_weights in zip(system.folds, weights, strict=True)
    ]
    drawn = np.stack([fold_weights.mean(1) for fold_weights in weights])
    means = {}
    for metric in by_fold[0]:
        values = np.stack([scores[metric] for scores in by_fold])
        total = (drawn * ~np.isnan(values)).sum(0)
        means[metric] = np.nansum(values * drawn, 0) / np.where(total > 0, total, np.nan)
    return means


def _matched(system: Predictions, seed: int, weights: list[np.ndarray]) -> np.ndarray:
    """Returns the matched AUC. With several labels a sample, the pairs of all labels count together."""
    counts = [
        ordered_pairs(truth, ranking, system.matches_in(fold), fold_weights)
        for fold, fold_weights in zip(system.folds, weights, strict=True)
        for truth, ranking in zip(fold.truths, fold.rankings(seed), strict=True)
    ]
    return share(*np.sum(counts, 0))


def _by_seed(system: Predictions, weights: list[np.ndarray], pair_weights: list[np.ndarray]) -> list[Scores]:
    by_seed = [_over_folds(system, seed, weights) for seed in range(len(system.seeds))]
    if system.ranks and system.matches:
        for seed, scores in enumerate(by_seed):
            scores["auc_matched"] = _matched(system, seed, pair_weights)
    return by_seed


def _calibration_by_seed(system: Predictions, weights: Weights, _: Weights) -> list[Scores]:
    """Pools the folds, since a calibration error is too high where its bins hold few samples."""
    labels = np.concatenate([fold.labels for fold in system.folds])
    by_seed = np.concatenate([fold.probabilities for fold in system.folds if fold.probabilities is not None], 1)
    return [calibration(labels, probabilities, np.hstack(weights)) for probabilities in by_seed]


def _over_clusters(system: Predictions, resamples: int, measure: Measure) -> tuple[Scores, float]:
    """Returns the scores in each resample of the clusters, and how many clusters of equal size would tell as much."""
    clusters = system.clusters()
    if len(set(clusters)) < 2:
        return {}, 0.0
    weights = _cluster_weights(system, clusters, resamples)
    # A matched pair has one speaker: drawn twice, the pair counts twice, and not four times.
    pair_weights = [np.sqrt(drawn) for drawn in weights] if system.resamples_speakers else weights
    return _mean(measure(system, weights, pair_weights)), effective_number(clusters)


def estimates(system: Predictions, resamples: int, measure: Measure = _by_seed) -> Estimates:
    """Estimates every metric that the system's test samples allow."""
    weights = [_sample_weights(fold, number, resamples) for number, fold in enumerate(system.folds)]
    by_seed = measure(system, weights, weights)
    by_cluster, cluster_count = _over_clusters(system, resamples, measure)
    seeds_vary = system.trained and len(system.seeds) > 1
    found = {}
    for metric, values in _mean(by_seed).items():
        if not np.isnan(values[0]):
            of_seeds = {seed: float(scores[metric][0]) for seed, scores in zip(system.seeds, by_seed, strict=True)}
            of_clusters = by_cluster.get(metric, np.zeros(0))
            found[metric] = Estimate(
                values[0], values[1:], of_clusters, cluster_count, (of_seeds,) if seeds_vary else ()
            )
    if "auc_matched" in found:
        pairs, variance = matched_pairs(system)
        found["auc_matched"] = replace(found["auc_matched"], trials=pairs**2 / (4 * variance))
    return found


def rounded(estimate: Estimate, metric: str, is_difference: bool = False) -> Interval:
    least, most = bounds(metric)
    limits = (least - most, most - least) if is_difference else (least, most)
    bounded = np.clip([estimate.value, *estimate.interval()], *limits)
    return Interval(*(round(float(x), digits(metric)) + 0.0 for x in bounded))


def overall(system: Predictions, resamples: int) -> dict[str, Interval]:
    return {metric: rounded(estimate, metric) for metric, estimate in estimates(system, resamples).items()}


def seed_spread(system: Predictions, by_seed: Sequence[float], metric: str) -> SeedSpread:
    """Returns the mean and the sample SD of the seeds' scores. The draws of a guess are no seeds, and have no SD."""
    varies = system.trained and len(by_seed) > 1
    sd = round(float(np.std(by_seed, ddof=1)), digits(metric)) if varies else None
    return SeedSpread(round(float(np.mean(by_seed)), digits(metric)) + 0.0, sd)


def over_seeds(system: Predictions, measure: Measure = _by_seed) -> dict[str, SeedSpread]:
    weights = [np.ones((1, len(fold.ids))) for fold in system.folds]
    by_seed = measure(system, weights, weights)
    values = {metric: [float(scores[metric][0]) for scores in by_seed] for metric in by_seed[0]}
    return {metric: seed_spread(system, each, metric) for metric, each in values.items() if not np.isnan(each).any()}


def with_spread(system: Predictions, resamples: int, measure: Measure = _by_seed) -> dict[str, Score]:
    """Returns each metric's mean with its interval and its SD over seeds."""
    spreads = over_seeds(system, measure)
    found = estimates(system, resamples, measure)
    return {metric: Score.of(rounded(estimate, metric), spreads[metric].sd) for metric, estimate in found.items()}


def calibration_scores(system: Predictions, resamples: int) -> dict[str, Score]:
    """Returns the calibration error and the Brier score, or nothing for a system without probabilities."""
    return {} if system.folds[0].probabilities is None else with_spread(system, resamples, _calibration_by_seed)


def each_fold(system: Predictions, resamples: int) -> list[FoldScores]:
    """Scores each fold and seed, with intervals over that fold's samples alone."""
    rows = []
    for position, seed in enumerate(system.seeds):
        for number, fold in enumerate(system.folds):
            scores = _fold_scores(system, fold, position, _sample_weights(fold, number, resamples))
            intervals = {
                metric: rounded(Estimate(values[0], values[1:], np.zeros(0), 0, ()), metric)
                for metric, values in scores.items()
                if not np.isnan(values[0])
            }
            rows.append(FoldScores(seed=seed, fold=number, **intervals))
    return sorted(rows, key=lambda row: (row.seed, row.fold))


def matched_pairs(system: Predictions) -> tuple[int, float]:
    """Counts one seed's matched pairs, and returns the variance of how many a random order gets right."""
    counts = [pairs_by_chance(truth, system.matches_in(fold)) for fold in system.folds for truth in fold.truths]
    return sum(pairs for pairs, _ in counts), sum(variance for _, variance in counts)


def p_of_matched(system: Predictions, matched: Estimate) -> float:
    """Tests a matched AUC against 50, two-sided. With few pairs, the bootstrap alone is too sure of a lucky order."""
    pairs, variance = matched_pairs(system)
    z = abs(matched.value - 50) / 100 * pairs / math.sqrt(variance)
    return round(matched.p(max(float(2 * stats.norm.sf(z)), matched.p_of_resamples(50)), null=50), 4)


def _same_samples(a: Predictions, b: Predictions) -> bool:
    return [(f.ids, f.labels.tolist()) for f in a.folds] == [(f.ids, f.labels.tolist()) for f in b.folds]


def _swap_test(a: Predictions, b: Predictions, resamples: int) -> Scores:
    """Returns the real differences, and then those with random samples' predictions swapped between the systems.

    Probabilities are swapped as ranks, since two systems may have them on different scales.
    """
    swaps = [
        np.random.default_rng([1, number]).integers(2, size=(resamples + 1, len(fold.ids))).astype(float)
        for number, fold in enumerate(a.folds)
    ]
    for swapped in swaps:
        swapped[0] = 0
    weights_of_a = [np.hstack([1 - swapped, swapped]) for swapped in swaps]
    weights_of_b = [np.hstack([swapped, 1 - swapped]) for swapped in swaps]
    differences = []
    for turn in range(math.lcm(len(a.seeds), len(b.seeds))):
        folds = [
            _side_by_side(ours, theirs, turn % len(a.seeds), turn % len(b.seeds))
            for ours, theirs in zip(a.folds, b.folds, strict=True)
        ]
        both = replace(a, folds=folds, seeds=[0])
        first = _by_seed(both, weights_of_a, weights_of_a)[0]
        second = _by_seed(both, weights_of_b, weights_of_b)[0]
        differences.append({metric: first[metric] - second[metric] for metric in first})
    return _mean(differences)


def _side_by_side(ours: FoldPredictions, theirs: FoldPredictions, our_seed: int, their_seed: int) -> FoldPredictions:
    """Returns a fold with each sample twice: with the prediction of `ours`, and then with that of `theirs`."""
    predictions = np.concatenate([ours.predictions[our_seed], theirs.predictions[their_seed]])
    ranks = None
    if ours.probabilities is not None and theirs.probabilities is not None:
        our_ranks = stats.rankdata(ours.probabilities[our_seed], axis=0)
        their_ranks = stats.rankdata(theirs.probabilities[their_seed], axis=0)
        ranks = np.concatenate([our_ranks, their_ranks])[None]
    return FoldPredictions(ours.ids * 2, np.concatenate([ours.labels] * 2), predictions[None], ranks)


def _made_comparable(system: Predictions, a: Predictions, b: Predictions, pooled: bool) -> Predictions:
    """Gives `system`, which is `a` or `b`, the clusters that either knows, and probabilities only if both rank."""
    if not (a.ranks and b.ranks):
        system = system.answers_only()
    return replace(
        system,
        folds=[system.pooled()] if pooled else system.folds,
        speakers=a.speakers or b.speakers,
        groups=a.groups or b.groups,
        matches=a.matches or b.matches,
    )


def paired(a: Predictions, b: Predictions, resamples: int) -> PairedTest | None:
    """Tests `a` minus `b` in each metric that both have. Returns None if their samples or labels differ."""
    pooled = not _same_samples(a, b)
    first = _made_comparable(a, a, b, pooled)
    second = _made_comparable(b, a, b, pooled)
    if a.classes != b.classes or not _same_samples(first, second):
        return None
    ours = estimates(first, resamples)
    theirs = estimates(second, resamples)
    swaps = _swap_test(first, second, resamples)
    differences = {metric: ours[metric] - theirs[metric] for metric in ours if metric in theirs}
    p_samples = {
        metric: round(float((np.abs(swaps[metric]) >= abs(swaps[metric][0]) - 1e-9).mean()), 4)
        for metric in differences
    }
    return PairedTest(
        difference={metric: rounded(change, metric, is_difference=True) for metric, change in differences.items()},
        p={metric: round(change.p(p_samples[metric]), 4) for metric, change in differences.items()},
        p_samples=p_samples,
        pooled=pooled,
    )


def with_tests(
    scores: Sequence[dict[str, Score]], tests: Sequence[PairedTest | None], metrics: Iterable[str]
) -> list[dict[str, Score]]:
    """Adds each system's test to its scores in these metrics. Each metric is corrected for its number of tests."""
    tested = [dict(of_system) for of_system in scores]
    for metric in metrics:
        found = [(own, test) for own, test in zip(tested, tests, strict=True) if test and metric in own.keys() & test.p]
        for (own, test), p_holm in zip(found, holm([test.p[metric] for _, test in found]), strict=True):
            own[metric] = own[metric].tested(test.difference[metric], test.p[metric], p_holm)
    return tested

"""Every score and test of a report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from math import ceil

import numpy as np

from pipeline.evaluation.baselines.baseline_systems import SHORTCUTS, baseline_title
from pipeline.evaluation.baselines.outside_runs import is_scored
from pipeline.evaluation.metrics.ranking import mean_auc
from pipeline.evaluation.metrics.scores import SECONDARY, gain, headline, per_class, reliability_bins
from pipeline.evaluation.metrics.statistics import (
    calibration_scores,
    each_fold,
    estimates,
    matched_pairs,
    over_seeds,
    overall,
    p_of_matched,
    paired,
    rounded,
    seed_spread,
)
from pipeline.evaluation.metrics.uncertainty import LEVEL, holm
from pipeline.evaluation.predictions import FoldPredictions, Predictions
from pipeline.evaluation.report_params import Report
from pipeline.schema.report_scores import (
    Assessment,
    Calibration,
    Comparison,
    GroupScores,
    MatchedVerdict,
    PairedTest,
    RankingComparison,
    SystemScores,
    Verdict,
)
from pipeline.schema.sample import Sample, column_name
from pipeline.subtitles.directions import DIRECTIONS

SHUFFLES = 8
AUCS = ("auc", "auc_matched")
MOST_VALUES = 25  # a column with more is free text or a number, unless the user names it
SUBSETS: dict[int | None, str] = {1: "sarcastic", 0: "non-sarcastic"}

Grouping = dict[str, str]  # id -> group; empty for none
Systems = Mapping[str, Predictions]


def strongest(baselines: Mapping[str, Predictions]) -> str:
    metric = headline(next(iter(baselines.values())).class_count)
    return max(baselines, key=lambda name: gain(metric, estimates(baselines[name].answers_only(), 0)[metric].value))


def paired_in_one_run(a: Predictions, b: Predictions, resamples: int) -> PairedTest:
    test = paired(a, b, resamples)
    assert test, "the systems of one run share their folds"
    return test


def _headline_test(a: Predictions, b: Predictions, resamples: int) -> PairedTest:
    return paired_in_one_run(a.answers_only(), b.answers_only(), resamples)


def comparisons(
    systems: Mapping[str, Predictions], pairs: Sequence[tuple[str, str]], resamples: int
) -> list[Comparison]:
    """Tests each pair in the main metric, with each p corrected for the number of pairs."""
    metric = headline(next(iter(systems.values())).class_count)
    tests = [_headline_test(systems[a], systems[b], resamples) for a, b in pairs]
    corrected = holm([test.p[metric] for test in tests])
    return [
        Comparison(
            a=a,
            b=b,
            difference=test.difference[metric],
            p=test.p[metric],
            p_samples=test.p_samples[metric],
            p_holm=p_holm,
        )
        for (a, b), test, p_holm in zip(pairs, tests, corrected, strict=True)
    ]


def _shuffled(system: Predictions) -> Predictions:
    """Returns the same predictions, dealt out at random within each fold."""
    rng = np.random.default_rng(3)
    copies = ceil(SHUFFLES / len(system.seeds))
    folds = [
        replace(fold, predictions=rng.permuted(np.concatenate([fold.predictions] * copies), axis=1), probabilities=None)
        for fold in system.folds
    ]
    return replace(system, folds=folds, seeds=list(range(copies * len(system.seeds))), trained=False)


def _p_against_shuffled(system: Predictions, metric: str, resamples: int) -> float:
    """Tests a system against its own predictions in a random order.

    Where the test part has other class shares than the training part, a guesser that happens to match them beats
    every baseline, but fails this test.
    """
    independent = replace(system, speakers={}, groups={})
    test = _headline_test(independent, _shuffled(independent), resamples)
    return test.p_samples[metric] if gain(metric, test.difference[metric].value) > 0 else 1.0


def verdicts(models: Mapping[str, Predictions], rival: Predictions, resamples: int) -> dict[str, Verdict]:
    """Judges each model against `rival`, the strongest baseline, with p corrected for the number of models."""
    metric = headline(rival.class_count)
    tests = {name: _headline_test(system, rival, resamples) for name, system in models.items()}
    ahead = {name: gain(metric, test.difference[metric].value) > 0 for name, test in tests.items()}
    p_shuffled = {
        name: _p_against_shuffled(models[name], metric, resamples)
        for name, test in tests.items()
        if ahead[name] and test.p[metric] < LEVEL
    }
    corrected = holm([max(test.p[metric], p_shuffled.get(name, 0)) for name, test in tests.items()])
    return {
        name: Verdict(
            difference=test.difference[metric],
            p=test.p[metric],
            p_samples=test.p_samples[metric],
            ahead=ahead[name],
            p_shuffled=p_shuffled.get(name),
            p_holm=p_holm,
            beats=ahead[name] and p_holm < LEVEL,
        )
        for (name, test), p_holm in zip(tests.items(), corrected, strict=True)
    }


def matched_verdicts(models: Mapping[str, Predictions], resamples: int) -> dict[str, MatchedVerdict]:
    """Judges whether each model's matched AUC is above the 50 of a guess, where there are matched pairs."""
    scores = {}
    ps = []
    for name, system in models.items():
        if matched := estimates(system, resamples).get("auc_matched"):
            scores[name] = rounded(matched, "auc_matched")
            ps.append(p_of_matched(system, matched))
    return {
        name: MatchedVerdict(auc_matched=auc, p=p, p_holm=p_holm, above_chance=auc.value > 50 and p_holm < LEVEL)
        for (name, auc), p, p_holm in zip(scores.items(), ps, holm(ps), strict=True)
    }


def subsets(samples: Mapping[str, Sample]) -> Grouping:
    return {id_: SUBSETS.get(sample.sarcasm, "") for id_, sample in samples.items()}


def groupings(samples: Mapping[str, Sample], named: Sequence[str]) -> dict[str, Grouping]:
    """Groups the samples by subset, show, speaker, the `named` columns, and any other column with few values."""
    cells = {id_: sample.groups for id_, sample in samples.items()}
    distinct = {cell for sample in samples.values() for cell in sample.other_columns.items() if cell[0] != DIRECTIONS}
    value_counts = Counter(column for column, _ in distinct)
    few = sorted(column for column, count in value_counts.items() if 2 <= count <= min(MOST_VALUES, len(samples) / 2))
    columns = ["show", "speaker", *map(column_name, named), *few]
    by_column = {column: {id_: row.get(column, "") for id_, row in cells.items()} for column in columns}
    if "subset" in by_column:  # the user's column gives way to the key that reports have for sarcasm
        by_column["subset column"] = by_column.pop("subset")
    return {"subset": subsets(samples)} | by_column


def _over_seeds(system: Predictions, size: int, values: Mapping[str, list[float]]) -> GroupScores:
    """Sums up a group of `size` samples, from each seed's score in each metric."""
    spreads = {metric: seed_spread(system, each, metric) for metric, each in values.items() if not np.isnan(each).any()}
    group = GroupScores.model_validate({"n": size} | {metric: spread.mean for metric, spread in spreads.items()})
    sds = {metric: spread.sd for metric, spread in spreads.items() if spread.sd is not None}
    return group.model_copy(update={"sd": sds}) if sds else group


def by_class(system: Predictions) -> dict[str, GroupScores]:
    """Scores each class, over the pooled test folds."""
    if not system.classes:
        return {}
    pooled = system.pooled()
    weights = np.ones((1, len(pooled.ids)))
    by_seed = [per_class(pooled.labels, answers, weights, len(system.classes)) for answers in pooled.predictions]
    classes = {}
    for number, label in enumerate(system.classes):
        values = {
            metric: [100 * scores[metric][0, number] for scores in by_seed] for metric in ("precision", "recall", "f1")
        }
        classes[str(label)] = _over_seeds(system, int(by_seed[0]["support"][0, number]), values)
    return classes


def _group_scores(system: Predictions, pooled: FoldPredictions, inside: np.ndarray, folds: np.ndarray) -> GroupScores:
    """Scores the samples `inside` a group. The AUC pairs only samples of one fold, as each fold has its own model."""
    labels = pooled.labels[inside]
    weights = np.ones((1, len(labels)))
    by_seed = [system.score(labels, answers[inside], weights) for answers in pooled.predictions]
    if system.ranks:
        for seed, scores in enumerate(by_seed):
            scores["auc"] = mean_auc(pooled.truths[:, inside], pooled.rankings(seed)[:, inside], folds[inside], weights)
    metrics = list(by_seed[0])
    if system.classes and not system.multi_label and len(set(labels)) == 1:
        metrics = ["accuracy", "recall_weighted"]  # there can be no false positive, so precision and F1 say nothing
    return _over_seeds(system, len(labels), {metric: [scores[metric][0] for scores in by_seed] for metric in metrics})


def by_group(system: Predictions, grouping: Grouping) -> dict[str, GroupScores]:
    """Scores each group over the pooled test folds, the largest group first."""
    pooled = system.pooled()
    fold_of = {id_: number for number, fold in enumerate(system.folds) for id_ in fold.ids}
    folds = np.array([fold_of[id_] for id_ in pooled.ids])
    groups = np.array([grouping[id_] for id_ in pooled.ids])
    sizes = Counter(filter(None, groups.tolist()))
    ordered = sorted(sizes, key=lambda group: (-sizes[group], group))
    return {group: _group_scores(system, pooled, groups == group, folds) for group in ordered}


def _scores(system: Predictions, resamples: int) -> SystemScores:
    return SystemScores(
        overall=overall(system, resamples), over_seeds=over_seeds(system), folds=each_fold(system, resamples)
    )


def _with_breakdowns(scores: SystemScores, system: Predictions, columns: Mapping[str, Grouping]) -> SystemScores:
    by_column = {column: by_group(system, grouping) for column, grouping in columns.items()}
    return scores.model_copy(update={"classes": by_class(system), "by": by_column})


def _calibration(system: Predictions, resamples: int) -> Calibration | None:
    pooled = system.pooled()
    if pooled.probabilities is None:
        return None
    scores = calibration_scores(system, resamples)
    bins = reliability_bins(np.concatenate([pooled.labels] * len(system.seeds)), np.concatenate(pooled.probabilities))
    return Calibration(ece=scores["ece"].mean, brier=scores["brier"].mean, bins=bins, scores=scores)


def _tests(systems: Systems, verdict: Mapping[str, Verdict], rival: str, resamples: int) -> list[Comparison]:
    """Lists the verdicts' comparisons, then the others, which are corrected for their own number."""
    of_verdicts = [
        Comparison(a=model, b=rival, difference=test.difference, p=test.p, p_samples=test.p_samples, p_holm=test.p_holm)
        for model, test in verdict.items()
    ]
    pairs = [(model, name) for model in verdict for name in SHORTCUTS if name != rival and name in systems]
    pairs += combinations(verdict, 2)
    return of_verdicts + comparisons(systems, pairs, resamples)


def _ranking_tests(
    models: Systems, baselines: Systems, outside: Systems, scores: Mapping[str, SystemScores], resamples: int
) -> list[RankingComparison]:
    """Tests the models in each AUC, against the baseline that is best in it, and against each other.

    The tests against outside systems are corrected apart, so that adding one changes no other p.
    """
    systems = {**models, **baselines, **outside}

    @cache
    def test(a: str, b: str) -> PairedTest:
        return paired_in_one_run(systems[a], systems[b], resamples)

    def corrected(metric: str, pairs: list[tuple[str, str]]) -> list[RankingComparison]:
        ps = [test(a, b).p[metric] for a, b in pairs]
        return [
            RankingComparison(metric=metric, a=a, b=b, difference=test(a, b).difference[metric], p=p, p_holm=p_holm)
            for (a, b), p, p_holm in zip(pairs, ps, holm(ps), strict=True)
        ]

    tests = []
    for metric in AUCS:
        values = {name: system.overall[metric].value for name, system in scores.items() if metric in system.overall}
        if rivals := [name for name in baselines if name in values]:
            rival = max(rivals, key=values.__getitem__)
            tests += corrected(metric, [*product(models, [rival]), *combinations(models, 2)])
        tests += corrected(metric, [(model, name) for model, name in product(models, outside) if name in values])
    return tests


def _matched_on(samples: list[Sample]) -> list[str]:
    """Names those of the three things that `auc_matched` holds equal which the data record."""
    known = {
        "show": any(sample.show for sample in samples),
        "speaker": any(sample.speaker for sample in samples),
        "file format": any(sample.clip_format or sample.context_clip_format for sample in samples),
    }
    return [name for name in known if known[name]]


def assess(
    models: Systems, titles: Mapping[str, str], others: Systems, samples: Mapping[str, Sample], report: Report
) -> Assessment:
    """Scores and tests the models, whose `titles` are given, and the `others`: baselines and outside systems."""
    described = {name: system.outside for name, system in others.items() if system.outside}
    outside = {name: others[name] for name, system in described.items() if is_scored(system)}
    baselines = {name: system for name, system in others.items() if name not in described}
    systems = {**models, **outside, **baselines}
    first = next(iter(models.values()))
    rival = strongest(baselines)

    scores = {name: _scores(system, report.resamples) for name, system in systems.items()}
    scored = {id_: samples[id_] for fold in first.folds for id_ in fold.ids}
    columns = groupings(scored, report.by)
    for name in [*models, *outside, rival]:
        scores[name] = _with_breakdowns(scores[name], systems[name], columns)
    for name, system in systems.items():
        if name not in SHORTCUTS and (calibrated := _calibration(system, report.resamples)):
            scores[name] = scores[name].model_copy(update={"calibration": calibrated})

    verdict = verdicts(models, baselines[rival], report.resamples)
    outside_titles = {name: described[name].title for name in outside}
    return Assessment(
        models=dict(titles),
        outside=outside_titles,
        pretrained={name: model.pretrained_on for name, model in models.items() if model.pretrained_on},
        titles={**titles, **outside_titles, **{name: baseline_title(name) for name in baselines}},
        outside_notes=[note for system in described.values() for note in system.notes],
        unscored={name: system.title for name, system in described.items() if name not in outside},
        metric=headline(first.class_count),
        strongest_baseline=rival,
        verdict=verdict,
        outside_verdict=comparisons(systems, list(product(models, outside)), report.resamples),
        matched_on=_matched_on(list(scored.values())),
        matched_pairs=matched_pairs(first)[0] if first.ranks else None,
        matched_verdict=matched_verdicts(models, report.resamples),
        systems=scores,
        tests=_tests(systems, verdict, rival, report.resamples),
        ranking_tests=_ranking_tests(models, baselines, outside, scores, report.resamples),
    )


def headline_metrics(assessment: Assessment) -> dict[str, dict[str, float]]:
    """Returns the content of `metrics.json`, in which only the models have a precision and a recall."""
    return {
        name: {
            metric: interval.value
            for metric, interval in system.overall.items()
            if name in assessment.models or metric not in SECONDARY
        }
        for name, system in assessment.systems.items()
    }

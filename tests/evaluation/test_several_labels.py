"""Scores where a sample has several labels, and where it has none."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from pipeline.evaluation.assessment import verdicts
from pipeline.evaluation.audit import find_shortcuts
from pipeline.evaluation.metrics.statistics import matched_pairs, overall, paired
from pipeline.evaluation.predictions import FoldPredictions, Predictions, Relations, from_csv, to_csv
from pipeline.reports.shortcut_warnings import as_text
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.storage.results import FoldResult

EMOTIONS = ["anger", "joy", "sadness"]
LABELS = (np.random.default_rng(0).random((200, 3)) < [0.5, 0.3, 0.1]).astype(int)


def system(skill, seed=1, **fields):
    noise = np.random.default_rng([2, seed]).normal(size=LABELS.shape)
    probabilities = (1 / (1 + np.exp(-skill * (LABELS - 0.5) - noise))).round(4)
    ids = [str(n) for n in range(len(LABELS))]
    fold = FoldPredictions(ids, LABELS, (probabilities >= 0.5).astype(int)[None], probabilities[None])
    return Predictions([fold], [0], EMOTIONS, **fields)


def test_the_scores_are_scikit_learns():
    (fold,) = system(1.5).folds
    predictions, probabilities = fold.predictions[0], fold.probabilities[0]
    expected = {
        "accuracy": metrics.accuracy_score(LABELS, predictions),
        "auc": metrics.roc_auc_score(LABELS, probabilities),
        "f1_micro": metrics.f1_score(LABELS, predictions, average="micro"),
    }
    for average in ("weighted", "macro"):
        scores = metrics.precision_recall_fscore_support(LABELS, predictions, average=average)
        expected |= {
            f"{name}_{average}": score for name, score in zip(("precision", "recall", "f1"), scores, strict=False)
        }
    found = {metric: interval.value / 100 for metric, interval in overall(system(1.5), 100).items()}
    assert found == pytest.approx(expected, abs=1e-4)


def test_the_matched_auc_counts_the_pairs_of_every_label():
    model = system(1.5, matches={str(n): str(n // 5) for n in range(200)})
    probabilities = model.folds[0].probabilities[0]
    ordered = [
        np.sign(probabilities[a, label] - probabilities[b, label]) / 2 + 0.5
        for label in range(3)
        for a in np.flatnonzero(LABELS[:, label])
        for b in range(a // 5 * 5, a // 5 * 5 + 5)
        if not LABELS[b, label]
    ]
    assert matched_pairs(model)[0] == len(ordered)
    assert overall(model, 100)["auc_matched"].value == pytest.approx(100 * np.mean(ordered), abs=0.01)


def test_equal_systems_rarely_differ_and_a_better_one_wins():
    tests = [paired(system(1, seed), system(1, seed + 100), 200) for seed in range(60)]
    assert all(sum(test.p[metric] < 0.05 for test in tests) <= 7 for metric in ("f1_weighted", "auc"))
    assert verdicts({"m": system(3)}, system(1, 2), 200)["m"].beats


def test_answering_every_label_is_no_win():
    (fold,) = system(0).folds
    everything = replace(system(0), folds=[replace(fold, predictions=np.ones_like(fold.predictions))])
    nothing = replace(system(0), folds=[replace(fold, predictions=np.zeros_like(fold.predictions))])
    verdict = verdicts({"m": everything}, nothing, 200)["m"]
    assert verdict.ahead and verdict.p < 0.05 and not verdict.beats


def test_the_audit_names_the_label_that_a_speaker_gives_away():
    def samples(joy):
        labels = [["anger"] * int(row[0]) + ["joy"] * int(joy(n)) for n, row in enumerate(LABELS)]
        return [Sample(str(n), "a", "AB"[n % 2], labels={"emotion": label}) for n, label in enumerate(labels)]

    (text,) = as_text(find_shortcuts(samples(lambda n: n % 2), "emotion"), "emotion")
    assert "100% of the 100 samples whose speaker is B are labelled joy, against 0%" in text
    assert not as_text(find_shortcuts(samples(lambda n: LABELS[n, 1]), "emotion"), "emotion")


def test_a_sample_without_a_label_is_written_and_not_scored():
    labels = {"a": {"emotion": ["anger", "joy"]}, "hidden": {}, "b": {"emotion": []}}
    samples = [Sample(id_, "text", labels=label) for id_, label in labels.items()]
    dataset = Dataset("made", "table", "emotion", EMOTIONS, ["text"], "mask", multi_label=True)
    output = np.array([[0.9, 0.5, 0.1], [0.1, 0.2, 0.8], [0.1, 0.1, 0.1]])
    result = FoldResult(0, 0, list(labels), {"output": output})
    model = Predictions.of([result], [Fold([], [], samples)], dataset, Relations(False, []))
    text = to_csv({"m": model})
    assert text.splitlines()[1:] == [
        'm,0,0,a,"anger, joy","anger, joy",0.9000,0.5000,0.1000',
        "m,0,0,b,none,none,0.1000,0.1000,0.1000",
        "m,0,0,hidden,,sadness,0.1000,0.2000,0.8000",
    ]
    again = from_csv(text, EMOTIONS, multi_label=True)["m"]
    assert again.folds[0].ids == ["a", "b"] and again.folds[0].labels.tolist() == [[1, 1, 0], [0, 0, 0]]
    assert overall(model, 100)["accuracy"].value == 100

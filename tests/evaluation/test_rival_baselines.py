"""MUStARD's SVM, and the baselines where a sample has several labels."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.evaluation.baselines.baseline_systems import feature_baselines, shortcut_baselines
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample


def dataset(task, classes):
    return Dataset("made", "table", task, classes, ["text"], "mask")


def test_the_svm_learns_a_conflict_only_with_all_modalities():
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], (300, 2))
    samples = [Sample(str(n), "x", labels={"sarcasm": int(a != b)}) for n, (a, b) in enumerate(signs)]
    vectors = {
        m: {str(n): sign + rng.standard_normal(8) for n, sign in enumerate(own)}
        for m, own in zip(("text", "audio"), signs.T, strict=True)
    }
    fold, systems = Fold(samples[:150], samples[150:200], samples[200:]), feature_baselines(vectors)
    truth = [sample.labels["sarcasm"] for sample in fold.test]
    right = {
        n: np.mean(systems[f"svm_{n}"](fold, dataset("sarcasm", [0, 1]))[0]["prediction"] == truth)
        for n in ("all", "text")
    }
    assert right["all"] > 0.9 and right["text"] < 0.65


def test_with_several_labels_each_class_is_learned_and_a_constant_one_does_no_harm():
    rng = np.random.default_rng(0)
    flags = rng.integers(0, 2, (200, 2))
    labels = [[name for name, flag in zip(("fear", "joy"), row, strict=True) if flag] for row in flags]
    samples = [Sample(str(n), "x", labels={"emotion": label}) for n, label in enumerate(labels)]
    vectors = {"text": {str(n): row + 0.1 * rng.standard_normal(2) for n, row in enumerate(flags)}}
    data = replace(dataset("emotion", ["anger", "fear", "joy"]), multi_label=True)
    fold = Fold(samples[:100], samples[100:150], samples[150:])
    systems = feature_baselines(vectors) | shortcut_baselines()
    found = {name: baseline(fold, data) for name, baseline in systems.items()}
    for name in ("probe_text", "svm_text"):
        assert found[name][0]["prediction"].tolist() == [[0, *row] for row in flags[150:]]
    assert "output" not in found["svm_text"][0]
    assert found["majority"][0]["output"][0] == pytest.approx([0, *flags[:100].mean(0)])
    guessed = np.mean([draw["prediction"] for draw in found["chance"]], (0, 1))
    assert guessed == pytest.approx([0, *flags[:100].mean(0)], abs=0.05)
    assert {draw["prediction"].shape for draws in found.values() for draw in draws} == {(50, 3)}

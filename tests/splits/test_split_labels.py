"""Splits of samples that have several labels, or none."""

import random
from dataclasses import replace

import pytest

from pipeline.schema.sample import Sample
from pipeline.splits.relations import conflicting_labels
from tests.splits.test_related_samples import DATASET, folds_of, line

EMOTIONS = replace(DATASET, task="emotion", classes=["anger", "fear", "joy"], multi_label=True)


def made(labels, task):
    rng = random.Random(0)
    return [
        Sample(f"s{n}", line(rng), f"P{n % 10}", show=f"show {n % 3}", labels={} if label is None else {task: label})
        for n, label in enumerate(labels)
    ]


def test_a_rare_label_among_several_is_in_every_test_part():
    labels = [["fear", "joy"]] * 3 + [["anger", "fear"]] * 2 + [["joy"], ["anger", "joy"], ["anger"], []] * 25
    folds, _ = folds_of(made(labels, "emotion"), EMOTIONS)
    assert [sum("fear" in sample.labels["emotion"] for sample in fold.test) for fold in folds] == [1] * 5


@pytest.mark.parametrize("protocol", ["kfold", "grouped", "by_show", "fixed", "transfer"])
def test_a_sample_without_a_label_is_only_ever_in_a_test_part(protocol):
    samples = made([0, 1] * 40 + [None] * 20, "sarcasm")
    for sample in samples:
        sample.split = "train" if sample.labels else "test"
    folds, description = folds_of(samples, protocol=protocol)
    assert all(sample.labels for fold in folds for sample in fold.train + fold.valid)
    assert sum(not sample.labels for fold in folds for sample in fold.test) == 20
    assert description.unused == [0] * len(folds)


def test_one_clip_with_different_sets_of_labels_is_named():
    samples = [replace(sample, clip="a.mp4") for sample in made([["joy"], ["fear", "joy"]], "emotion")]
    assert "s0 (['joy']) and s1 (['fear', 'joy'])" in conflicting_labels(samples, "emotion")[0]

"""The swapped control and its intervals, on simulated features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.delivery.gains import WORDS, Lines, Probe, donors, findings, run_arm
from pipeline.evaluation.delivery.phonetics import class_effects
from pipeline.evaluation.delivery.vectors import as_block, giveaways
from pipeline.evaluation.predictions import Relations
from pipeline.extraction.line_prosody import MEASURES
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.studies.delivery.networks import with_streams_of

COUNT = 90
SPEAKERS = np.arange(COUNT) % 5
FORMATS = np.arange(COUNT) // 5 % 2


def lines_with(labels, classes=(0, 1), multi_label=False, words=lambda n: 3):
    samples = [
        Sample(
            f"s{n}", "a " * words(n), f"p{SPEAKERS[n]}", labels={"task": label}, clip_format={"rate": int(FORMATS[n])}
        )
        for n, label in enumerate(labels)
    ]
    parts = [samples[start : start + COUNT // 3] for start in range(0, COUNT, COUNT // 3)]
    folds = [Fold(parts[n], parts[n - 2], parts[n - 1]) for n in range(3)]
    dataset = Dataset("own", "table", "task", classes and list(classes), ["text", "audio"], "mask", multi_label)
    return Lines.of(folds, dataset, Relations(False, []))


def voice_finding(rng, lines, in_voice=0.0):
    """The voice tells the speaker and the format well. `in_voice` is added to its features."""
    words = rng.normal(size=(COUNT, 20))
    voice = rng.normal(size=(5, 20))[SPEAKERS] + rng.normal(size=(2, 20))[FORMATS] + rng.normal(size=(COUNT, 20))
    probe = Probe(lines, {WORDS: as_block(words), "voice": as_block(voice + np.c_[in_voice])})
    return findings({"voice": run_arm(probe, ["voice"], ["voice"], 200)}, run_arm(probe, [], [], 200))["voice"]


@pytest.mark.parametrize("cause", [SPEAKERS % 2, FORMATS], ids=["speaker", "format"])
def test_a_label_of_identity_gives_a_gain_over_the_words_and_none_beyond_the_swap(cause):
    rngs = [np.random.default_rng(seed) for seed in range(20)]
    found = [
        voice_finding(rng, lines_with((rng.random(COUNT) < 0.1 + 0.8 * cause).astype(int).tolist())) for rng in rngs
    ]
    assert sum(finding.low <= 0 <= finding.high for finding in found) >= 18
    assert np.mean([finding.over_words.gain for finding in found]) > 20


def test_words_that_the_voice_only_repeats_are_no_delivery():
    gains = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=COUNT)
        words = as_block(rng.normal(size=(COUNT, 20)) + 0.4 * labels[:, None])
        probe = Probe(lines_with(labels.tolist()), {WORDS: words, "voice": 2 * words})
        gains.append(findings({"voice": run_arm(probe, ["voice"], ["voice"], 50)}, run_arm(probe, [], [], 50))["voice"])
    assert np.mean([finding.gain for finding in gains]) < 3 and all(finding.low <= 0 for finding in gains)


@pytest.mark.parametrize(
    ("label_of", "classes", "multi_label"),
    [
        (lambda x: int(x > 0), (0, 1), False),
        (lambda x: "abc"[int(x > -0.5) + int(x > 0.5)], "abc", False),
        (lambda x: ["up"] if x > 0 else ["down", "low"][: 1 + (x < -1)], ("down", "low", "up"), True),
        (lambda x: 5 + x, None, False),
    ],
    ids=["two classes", "three classes", "several labels", "regression"],
)
def test_delivery_is_found_in_any_task(label_of, classes, multi_label):
    rng = np.random.default_rng(0)
    delivered = rng.normal(size=COUNT)
    lines = lines_with([label_of(x) for x in delivered.tolist()], classes, multi_label)
    finding = voice_finding(rng, lines, delivered)
    assert finding.low > 0 and finding.p < 0.05 and finding.matched.gain > 15


def test_matched_pairs_are_of_about_one_length():
    lines = lines_with([n // 10 % 2 for n in range(COUNT)], words=lambda n: 2 + 8 * (n // 10 % 2))
    assert voice_finding(np.random.default_rng(0), lines).matched is None


def test_labels_that_never_differ_are_refused():
    with pytest.raises(DeadpanError, match="no test part of own has lines with different task labels"):
        lines_with([1] * COUNT)


def test_donors_are_a_permutation_within_each_stratum():
    strata = np.random.default_rng(0).integers(7, size=60)
    chosen = donors(strata, 3)
    assert sorted(chosen) == list(range(60)) and (strata[chosen] == strata).all()
    assert np.mean(chosen != np.arange(60)) > 0.7 and (chosen != donors(strata, 4)).any()


def test_a_model_gets_the_donors_rows_for_the_line_and_keeps_its_context():
    def streams(rows, segments):
        tokens = {"tokens.audio": np.c_[rows], "tokens.audio.mask": np.array(rows) > 0}
        return tokens | {"tokens.audio.index": np.array(segments), "utterance.audio": np.c_[rows[-2:]]}

    own = streams([0, 1, 2, 3, 4, 5, 0], [0, 0, 1, 1, 1, 1, 1]) | {"context.audio": np.ones((1, 1))}
    donor = streams([6, 7, 8], [0, 1, 1]) | {"context.audio": np.full((1, 1), 6)}
    swapped = with_streams_of(own, donor, "audio", context_too=False)
    assert swapped["tokens.audio"].ravel().tolist() == [0, 1, 7, 7, 8, 8, 0]
    assert [swapped[name].ravel().tolist() for name in ("utterance.audio", "context.audio")] == [[7, 8], [1]]
    repeated = with_streams_of(own, donor, "audio", context_too=True)
    assert repeated["tokens.audio"][1] == repeated["context.audio"][0] == 6


def test_class_effects_are_within_speakers():
    rng = np.random.default_rng(0)
    labels = (rng.random(COUNT) < 0.1 + 0.2 * SPEAKERS).astype(int)
    table = pd.DataFrame(np.nan, range(COUNT), list(MEASURES))
    lines = lines_with(labels.tolist())
    table["pitch_level"] = 3 * SPEAKERS + rng.normal(size=COUNT)
    table["rate"] = 3 * SPEAKERS + 2 * labels + rng.normal(size=COUNT)
    pitch, rate = class_effects(table, lines, ["1"])
    assert pitch.difference.low < 0 < pitch.difference.high
    assert 0 < rate.difference.low < 2 < rate.difference.high


def test_giveaways_name_what_the_features_carry():
    rng = np.random.default_rng(0)
    samples = lines_with([0, 1, 1] * 30).samples
    block = as_block(3 * rng.normal(size=(5, 20))[SPEAKERS] + rng.normal(size=(COUNT, 20)))
    speaker, file_format = giveaways("audio", block, samples)
    assert (speaker.of, speaker.accuracy, speaker.guess) == ("speaker", 100, 20)
    assert file_format.accuracy < 65
    assert [one.of for one in giveaways("audio", block, [replace(s, speaker="") for s in samples])] == ["file format"]

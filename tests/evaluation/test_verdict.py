"""How often the verdict is wrong, on made-up speakers and on MUStARD's."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.evaluation import predictions
from pipeline.evaluation.assessment import matched_verdicts, strongest, verdicts
from pipeline.evaluation.baselines.baseline_systems import shortcut_baselines
from pipeline.evaluation.metrics.statistics import overall, paired
from pipeline.evaluation.metrics.uncertainty import holm
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.splits.protocols import make_folds
from pipeline.splits.split_params import Split
from pipeline.storage.manifest import read_manifest
from tests.support import DEFAULTS, baseline_predictions

RESAMPLES = 200


def made_up():
    """Two shows of unequally talkative speakers, whose labels nothing predicts."""
    rng, sizes = np.random.default_rng(0), [120, 60, 45, 40, 35, 30, 20]
    speakers = [(show, f"{show} {n}") for show in ("FRIENDS", "B") for n, size in enumerate(sizes) for _ in range(size)]
    samples = [
        Sample(str(n), "a b", name, show=show, labels={"sarcasm": int(rng.integers(2))}, split=("train", "test")[n % 2])
        for n, (show, name) in enumerate(speakers)
    ]
    return samples, Dataset("made", "table", "sarcasm", [0, 1], ["text"], "mask")


def strongest_shortcut(samples, dataset, protocol):
    folds, split = make_folds(samples, dataset, DEFAULTS.overridden({"split.protocol": protocol})[Split])
    systems = {name: baseline_predictions(fit, folds, dataset, split) for name, fit in shortcut_baselines().items()}
    return systems[strongest(systems)]


def wins(rival, answer, trials):
    """In how many trials a model is said to beat the baselines. `answer(rng, fold)` gives its predictions."""
    count = 0
    for trial in range(trials):
        rng = np.random.default_rng([7, trial])
        folds = [replace(fold, predictions=answer(rng, fold)[None], probabilities=None) for fold in rival.folds]
        model = replace(rival, folds=folds, seeds=[0], trained=True)
        count += verdicts({"model": model}, rival, RESAMPLES)["model"].beats
    return count


def coin(rng, fold):
    return rng.integers(2, size=len(fold.ids))


def ten_points_ahead_of(rival):
    """Equally good on every speaker, also on those where the rival is better."""
    accuracy = overall(rival, RESAMPLES)["f1_weighted"][0] / 100 + 0.1
    return lambda rng, fold: np.where(rng.random(len(fold.ids)) < accuracy, fold.labels, 1 - fold.labels)


def ten_points_ahead_on_every_speaker(rival):
    """In accuracy. Within a speaker, its mistakes are independent of the rival's."""

    def answer(rng, fold):
        _, speakers = np.unique([rival.speakers.get(id_, "") for id_ in fold.ids], return_inverse=True)
        accuracy = np.bincount(speakers, (fold.predictions == fold.labels).mean(0)) / np.bincount(speakers) + 0.1
        return np.where(rng.random(len(fold.ids)) < accuracy[speakers], fold.labels, 1 - fold.labels)

    return answer


def equally_good(rival, trials, spread=0.0):
    """In how many trials two systems of one skill are called different. By speaker, each one's accuracy has this SD."""
    count, spread = 0, spread * rival.resamples_speakers
    for trial in range(trials):
        rng, pair = np.random.default_rng([8, trial]), []
        for _ in range(2):
            skill = {speaker: rng.normal(0.7, spread) for speaker in sorted({"", *rival.speakers.values()})}
            right = [rng.random(len(f.ids)) < [skill[rival.speakers.get(i, "")] for i in f.ids] for f in rival.folds]
            folds = [
                replace(fold, predictions=np.where(own, fold.labels, 1 - fold.labels)[None], probabilities=None)
                for fold, own in zip(rival.folds, right, strict=True)
            ]
            pair.append(replace(rival, folds=folds, seeds=[0], trained=True))
        count += paired(*pair, RESAMPLES).p["f1_weighted"] < 0.05
    return count


def test_equal_systems_rarely_differ_with_the_speakers_of_friends():
    speakers = np.repeat(np.arange(8), [158, 42, 36, 34, 33, 28, 20, 5])
    rival = system(
        np.arange(356) % 2, np.zeros(356, int), speakers={str(n): str(own) for n, own in enumerate(speakers)}
    )
    assert equally_good(rival, 600, spread=0.08) <= 0.065 * 600


@pytest.mark.parametrize("protocol", ["fixed", "speaker_independent", "grouped"])
def test_a_few_trials_of_equal_systems_and_of_a_real_lead(protocol):
    rival = strongest_shortcut(*made_up(), protocol)
    assert equally_good(rival, 30, spread=0.08) <= 4 and wins(rival, ten_points_ahead_of(rival), 10) >= 5


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["kfold", "fixed", "speaker_independent", "grouped"])
def test_equal_systems_rarely_differ_and_a_real_lead_mostly_wins(protocol):
    rival = strongest_shortcut(*made_up(), protocol)
    false_alarms, true_wins = equally_good(rival, 200, spread=0.08), wins(rival, ten_points_ahead_of(rival), 40)
    print(f"\n{protocol}: equal systems differ in {false_alarms} of 200, a 10-point lead wins {true_wins} of 40")
    assert false_alarms <= 16 and true_wins > 20 and wins(rival, coin, 100) <= 5


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["kfold", "speaker_independent", "grouped"])
def test_the_same_on_mustard(project, real_data, protocol):
    (project.raw / "real").symlink_to(real_data / "mustard_audio")
    project.set({"data.name": "real", "data.modalities": ["text"]}).run("ingest")
    rival = strongest_shortcut(*read_manifest(project.features), protocol)
    false_alarms, true_wins = (
        equally_good(rival, 1000, spread=0.08),
        wins(rival, ten_points_ahead_on_every_speaker(rival), 40),
    )
    level = wins(rival, ten_points_ahead_of(rival), 40)
    print(f"\nMUStARD, {protocol}: equal systems differ in {false_alarms} of 1000, a 10-point lead wins {level} of 40")
    print(f"and a lead on every speaker {true_wins} of 40")
    assert false_alarms <= 65 and true_wins > 10


def test_a_coin_for_each_speaker_rarely_wins():
    samples, dataset = made_up()
    for sample in samples:  # three quarters of a speaker's lines have one label
        sample.labels["sarcasm"] = int(sample.speaker[-1]) % 2 ^ (int(sample.id) % 4 == 0)
    rival = strongest_shortcut(samples, dataset, "speaker_independent")

    def by_speaker(rng, fold):
        return rng.integers(2, size=7)[[int(rival.speakers[id_][-1]) for id_ in fold.ids]]

    assert wins(rival, by_speaker, 200) <= 10 < wins(replace(rival, speakers={}), by_speaker, 200)


def system(labels, *answers, **fields):
    fold = predictions.FoldPredictions([str(n) for n in range(len(labels))], np.array(labels), np.array(answers))
    return predictions.Predictions([fold], list(range(len(answers))), [0, 1], **fields)


def test_guessing_the_test_parts_commonest_class_is_no_win():
    labels = [1] * 320 + [0] * 80
    (verdict,) = verdicts({"m": system(labels, [1] * 400)}, system(labels, [0, 1] * 200), RESAMPLES).values()
    assert verdict.ahead and verdict.p < 0.01 and not verdict.beats


def test_seeds_that_disagree_widen_the_interval_and_void_the_lead():
    labels = np.arange(600) % 2

    def seeds(*accuracies):
        return system(labels, *(np.where(np.arange(600) % 100 < right, labels, 1 - labels) for right in accuracies))

    steady, unsteady, rival = seeds(70, 70, 70), seeds(50, 70, 90), seeds(60)
    assert overall(steady, 2000)["accuracy"] == pytest.approx([70, 66.3, 73.7], abs=0.4)
    assert overall(unsteady, 2000)["accuracy"][1] == pytest.approx(70 - 4.3 * 20 / 3**0.5, abs=2.5)
    found = verdicts({"steady": steady, "unsteady": unsteady}, rival, RESAMPLES)
    assert [verdict.beats for verdict in found.values()] == [True, False]
    _, low, high = paired(seeds(55, 75, 95), unsteady, 2000).difference["accuracy"]  # the same seeds are paired
    assert 3 < low < 5 < high < 7


def test_a_lead_on_one_speaker_is_none_where_speakers_are_held_out():
    labels = np.arange(400) % 2
    rival = np.where(np.arange(400) % 4 < 2, labels, 1 - labels)
    model, speakers = np.where(np.arange(400) < 80, labels, rival), {str(n): str(n // 80) for n in range(400)}
    assert paired(system(labels, model), system(labels, rival), 1000).p["accuracy"] < 0.01
    held_out = paired(system(labels, model, speakers=speakers), system(labels, rival), 1000)
    assert held_out.p["accuracy"] > 0.2 and held_out.difference["accuracy"][1] < 0


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == [0.04, 0.09, 0.09, 0.025, 0.9] and holm([]) == []


def test_a_lucky_model_among_many_is_no_win():
    labels = np.arange(200) % 2
    rival = system(labels, np.where(np.arange(200) < 140, labels, 1 - labels))
    lucky = system(labels, np.where(np.arange(200) < 147, labels, 1 - labels))
    assert verdicts({"lucky": lucky}, rival, 2000)["lucky"].beats
    assert not verdicts({"lucky": lucky} | dict.fromkeys("abcde", rival), rival, 2000)["lucky"].beats


@pytest.mark.parametrize(("pairs", "above_chance"), [(3, False), (30, True)])
def test_a_few_rightly_ordered_pairs_may_be_luck(pairs, above_chance):
    labels = np.arange(2 * pairs) % 2
    model = system(labels, labels, matches={str(n): str(n // 2) for n in range(2 * pairs)})
    model = replace(model, folds=[replace(model.folds[0], probabilities=np.eye(2)[labels][None])])
    verdict = matched_verdicts({"model": model}, RESAMPLES)["model"]
    assert (verdict.auc_matched[0], verdict.above_chance) == (100, above_chance)
    assert verdict.auc_matched[1:] == (pytest.approx(100 * pairs / (pairs + 1.96**2), abs=0.01), 100)


def test_a_lead_on_few_speakers_is_judged_by_their_effective_number():
    """Friends' eight speakers are worth four of equal size, so a test has three degrees of freedom."""
    speakers = np.repeat(np.arange(8), [158, 42, 36, 34, 33, 28, 20, 5])
    names = {str(n): str(speaker) for n, speaker in enumerate(speakers)}
    labels = np.arange(356) % 2
    place = np.arange(356) % 13  # so that every speaker has the same lead
    better = system(labels, np.where(place < 2, 1 - labels, labels), speakers=names)
    worse = system(labels, np.where(place > 9, 1 - labels, labels), speakers=names)
    test = paired(better, worse, 2000)
    assert test.p_samples["accuracy"] < 0.04 and 0.08 < test.p["accuracy"] < 0.13

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, precision_recall_fscore_support, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.evaluation import predictions
from pipeline.evaluation.baselines.baseline_systems import (
    PROBE_PENALTIES,
    baselines,
    feature_baselines,
    shortcut_baselines,
)
from pipeline.evaluation.metrics import scores as metrics
from pipeline.evaluation.metrics.ranking import ordered_pairs
from pipeline.evaluation.metrics.statistics import calibration_scores, matched_pairs, overall, paired
from pipeline.evaluation.predictions import from_csv, to_csv
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from pipeline.splits.protocols import make_folds
from pipeline.splits.split_params import Split
from pipeline.storage.folds import read_folds
from pipeline.storage.manifest import read_manifest
from tests.support import baseline_predictions


def system(labels, *said, classes=(0, 1), ids=None):
    fold = predictions.FoldPredictions(ids or [str(n) for n in range(len(labels))], np.array(labels), np.array(said))
    return predictions.Predictions([fold], list(range(len(said))), classes and list(classes))


def by_sklearn(labels, said):
    found = {"accuracy": accuracy_score(labels, said)}
    for average in ("weighted", "macro"):
        scores = precision_recall_fscore_support(labels, said, average=average, zero_division=0)
        found |= {
            f"{name}_{average}": value for name, value in zip(("precision", "recall", "f1"), scores, strict=False)
        }
    return {name: 100 * value for name, value in found.items()}


def test_weighted_f1_weighs_by_the_truth():
    assert overall(system([0, 0, 0, 1], [0, 0, 1, 1]), 100)["f1_weighted"][0] == 76.67


@pytest.mark.parametrize("seed", range(10))
def test_a_resample_scores_like_scikit_learn(seed):
    labels, said, counts = np.random.default_rng(seed).integers(4, size=(3, 7))
    ours = metrics.score(labels, said, counts[None], 5)
    assert {name: value[0] for name, value in ours.items()} == pytest.approx(
        by_sklearn(labels.repeat(counts), said.repeat(counts))
    )


def test_metrics_json_follows_from_predictions_csv(demo):
    table = pd.read_csv(demo.reports / "predictions.csv")
    samples = pd.read_parquet(demo.features / "samples.parquet")  # the demo's clips are all of one format
    assert not table.duplicated(["model", "seed", "id"]).any()
    for model, reported in demo.report("metrics.json").items():
        folds = table[table.model == model].groupby(["seed", "fold"])
        expected = pd.DataFrame([by_sklearn(fold.label, fold.prediction) for _, fold in folds]).mean()
        if not model.startswith("svm"):
            expected["auc"] = 100 * np.mean([roc_auc_score(fold.label, fold.p_1) for _, fold in folds])
            own = table[table.model == model].merge(samples[["id", "show", "speaker"]])
            pairs = own[own.label == 1].merge(own[own.label == 0], on=["seed", "fold", "show", "speaker"])
            expected["auc_matched"] = 50 + 50 * np.sign(pairs.p_1_x - pairs.p_1_y).mean()
            assert {"auc", "auc_matched"} <= set(reported)
            assert len(pairs) == demo.report("details.json")["matched_pairs"] * own.seed.nunique()
        assert reported == pytest.approx(expected[list(reported)].to_dict(), abs=0.006)


def test_each_class_has_its_own_precision(demo):
    table = pd.read_csv(demo.reports / "predictions.csv").query("model == 'pcmnet'")
    expected = precision_recall_fscore_support(table.label, table.prediction, zero_division=0)
    found = demo.report("details.json")["systems"]["pcmnet"]
    for name, values in zip(("precision", "recall", "f1"), expected, strict=False):
        assert [own[name] for own in found["classes"].values()] == pytest.approx(100 * values, abs=0.006)
    assert "precision_weighted" not in found["by"]["subset"]["sarcastic"]


@pytest.mark.parametrize("seed", range(10))
def test_ordered_pairs_against_counting_them(seed):
    rng = np.random.default_rng(seed)
    labels, (scores, groups, weights) = rng.integers(2, size=20), rng.integers(4, size=(3, 20))
    pairs = np.outer(weights * labels, weights * (1 - labels)) * (groups[:, None] == groups)
    right = (pairs * (1 + np.sign(scores[:, None] - scores)) / 2).sum()
    assert np.ravel(ordered_pairs(labels, scores, groups, weights[None])).tolist() == [right, pairs.sum()]


def test_baselines_are_fitted_on_the_models_samples(demo):
    folds, dataset, _ = read_folds(demo.features)
    flipped = [replace(sample, labels={"sarcasm": 1 - sample.labels["sarcasm"]}) for sample in folds[0].valid * 5]
    for name, baseline in shortcut_baselines().items():
        assert str(baseline(folds[0], dataset)) == str(baseline(replace(folds[0], valid=flipped), dataset)), name

    def mean(sample):
        return demo.store().read(sample.id)["utterance.audio"].mean(0, dtype=float)

    train, test = ([mean(sample) for sample in part] for part in (folds[0].train, folds[0].test))
    (ours,) = baselines(demo.store(), ["audio"])["probe_audio"](folds[0], dataset)
    labels = [sample.labels["sarcasm"] for sample in folds[0].train]
    plain = (make_pipeline(StandardScaler(), LogisticRegression(C=c)).fit(train, labels) for c in PROBE_PENALTIES)
    assert any(np.allclose(ours["output"], model.predict_proba(test), atol=1e-6) for model in plain)


@pytest.mark.parametrize("classes", [[0, 1], None])
def test_a_large_fold_gets_an_svm_of_bounded_size_that_is_as_good(monkeypatch, classes):
    """The label is whether a point lies outside a circle, which no linear model can learn."""
    points = np.random.default_rng(0).standard_normal((3000, 2))
    labels = (np.square(points).sum(1) > 1.4).astype(int if classes else float)
    samples = [Sample(str(n), "a", labels={"task": label}) for n, label in enumerate(labels.tolist())]
    monkeypatch.setattr("sklearn.svm._base.BaseLibSVM.fit", None)  # whose time grows with the square of the samples
    svm = feature_baselines({"text": {sample.id: point for sample, point in zip(samples, points, strict=True)}})[
        "svm_text"
    ]
    (found,) = svm(Fold(samples[:2400], samples[2400:2600], samples[2600:]), Dataset("", "", "task", classes, [], ""))
    assert np.mean(found["prediction"].round() == labels[2600:]) > 0.95


def test_regression_leaves_neutral_samples_out_of_the_sign():
    found = overall(system([-2.0, 0.0, 1.0, 2.0], [-1.0, 1.0, -1.0, 2.0], classes=None), 100)
    assert (found["mae"][0], found["acc2"][0]) == (1.0, 66.67)


def test_calibration():
    found = metrics.calibration(
        np.array([1, 0, 1, 1]), np.array([[0.1, 0.9]] * 2 + [[0.35, 0.65]] * 2), np.ones((1, 4))
    )
    assert [found["ece"][0], found["brier"][0]] == pytest.approx([37.5, (0.02 + 1.62 + 2 * 0.245) / 4])


def test_the_intervals_of_calibration_cover_the_truth():
    """The system says 0.9 and is right in 70%, so its ECE is 20 points and its Brier score 0.5."""
    covered = []
    for seed in range(100):
        labels = (np.random.default_rng(seed).random(300) < 0.7).astype(int)
        sure = system(labels, [1] * 300)
        sure = replace(sure, folds=[replace(sure.folds[0], probabilities=np.tile([0.1, 0.9], (1, 300, 1)))])
        ece, brier = calibration_scores(sure, 200).values()
        covered.append([ece.low <= 20 <= ece.high, brier.low <= 0.5 <= brier.high])
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.045)


def test_the_interval_is_binomial_and_more_seeds_do_not_narrow_it():
    labels, said = [1] * 400, [1] * 200 + [0] * 200
    one, three = (overall(system(labels, *[said] * seeds), 2000)["accuracy"] for seeds in (1, 3))
    assert one == three == pytest.approx([50, 45.1, 54.9], abs=0.5)


def test_the_paired_test_is_mcnemars():
    labels = [1] * 100
    found = paired(system(labels, [1] * 99 + [0]), system(labels, [0] * 7 + [1] * 93), 5000)
    assert found.difference["accuracy"][0] == 6 and found.p["accuracy"] == pytest.approx(18 / 256, abs=0.012)
    assert paired(system(labels, labels), system(labels, labels), 100).p["accuracy"] == 1
    assert paired(system(labels, labels), system([0] * 100, labels), 100) is None


def test_ids_stay_text_in_the_csv():
    ids = ["=1+1", "-3g5_0", "'a", 'x,"y"']
    text = to_csv({"m": system([0, 1, 1, 0], [1, 1, 0, 0], ids=ids)})
    assert ",'=1+1," in text and from_csv(text, [0, 1])["m"].folds[0].ids == ids


@pytest.mark.parametrize(("name", "f1"), [("speaker_only", 68.9), ("format_only", 68.8), ("chance", 50)])
def test_shortcuts_on_mustard(project, real_data, name, f1):
    (project.raw / "real").symlink_to(real_data / "mustard_audio")
    project.set({"data.name": "real", "data.modalities": ["text"]}).run("ingest")
    samples, dataset = read_manifest(project.features)
    folds, split = make_folds(samples, dataset, project.params[Split])
    found = baseline_predictions(shortcut_baselines()[name], folds, dataset, split)
    assert overall(found, 100)["f1_weighted"][0] == pytest.approx(f1, abs=1) and matched_pairs(found)[0] == 1139

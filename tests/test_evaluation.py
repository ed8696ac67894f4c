import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from pipeline.core.manifest import read_manifest
from pipeline.core.settings import Split
from pipeline.core.store import Store, writing_store
from pipeline.evaluation import metrics, predictions
from pipeline.evaluation.baselines import baselines
from pipeline.evaluation.protocols import make_folds
from pipeline.evaluation.results import FoldResult
from pipeline.evaluation.statistics import estimate, paired


def system(labels, *said, classes=(0, 1), ids=None):
    fold = predictions.Tested(ids or [str(n) for n in range(len(labels))], np.array(labels), np.array(said))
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
    assert estimate(system([0, 0, 0, 1], [0, 0, 1, 1]), 100)["overall"]["f1_weighted"][0] == 76.67


@pytest.mark.parametrize("seed", range(10))
def test_a_resample_scores_like_scikit_learn(seed):
    labels, said, counts = np.random.default_rng(seed).integers(4, size=(3, 7))
    ours = metrics.score(labels, said, counts[None], 5)
    assert {name: value[0] for name, value in ours.items()} == pytest.approx(
        by_sklearn(labels.repeat(counts), said.repeat(counts))
    )


def test_metrics_json_follows_from_predictions_csv(demo):
    table = pd.read_csv(demo.reports / "predictions.csv")
    assert not table.duplicated(["model", "seed", "id"]).any()
    for model, reported in demo.report("metrics.json").items():
        folds = table[table.model == model].groupby(["seed", "fold"])
        expected = pd.DataFrame([by_sklearn(fold.label, fold.prediction) for _, fold in folds]).mean()
        assert reported == pytest.approx(expected[list(reported)].to_dict(), abs=0.006)


def test_regression_leaves_neutral_samples_out_of_the_sign():
    found = estimate(system([-2.0, 0.0, 1.0, 2.0], [-1.0, 1.0, -1.0, 2.0], classes=None), 100)["overall"]
    assert (found["mae"][0], found["acc2"][0]) == (1.0, 66.67)


def test_calibration():
    found = metrics.calibration(np.array([1, 0, 1, 1]), np.array([[0.1, 0.9]] * 2 + [[0.35, 0.65]] * 2))
    assert (found["ece"], found["brier"]) == (37.5, pytest.approx((0.02 + 1.62 + 2 * 0.245) / 4, abs=1e-3))


def test_the_interval_is_binomial_and_more_seeds_do_not_narrow_it():
    labels, said = [1] * 400, [1] * 200 + [0] * 200
    one, three = (estimate(system(labels, *[said] * seeds), 2000)["overall"]["accuracy"] for seeds in (1, 3))
    assert one == three == pytest.approx([50, 45.1, 54.9], abs=0.5)


def test_the_paired_test_is_mcnemars():
    labels = [1] * 100
    found = paired(system(labels, [1] * 99 + [0]), system(labels, [0] * 7 + [1] * 93), 5000)
    assert found["difference"]["accuracy"][0] == 6 and found["p"]["accuracy"] == pytest.approx(18 / 256, abs=0.012)
    assert paired(system(labels, labels), system(labels, labels), 100)["p"]["accuracy"] == 1
    assert paired(system(labels, labels), system([0] * 100, labels), 100) is None


def test_ids_stay_text_in_the_csv():
    ids = ["=1+1", "-3g5_0", "'a", 'x,"y"']
    text = predictions.to_csv({"m": system([0, 1, 1, 0], [1, 1, 0, 0], ids=ids)})
    assert ",'=1+1," in text and predictions.from_csv(text, [0, 1])["m"].folds[0].ids == ids


def test_the_speaker_alone_scores_68_9_on_mustard(project, real_data):
    (project.raw / "real").symlink_to(real_data / "mustard")
    samples, dataset = read_manifest(
        project.set({"data.name": "real", "data.modalities": ["text"]}).run("ingest").features
    )
    folds, _ = make_folds(samples, dataset, project.params[Split])
    with writing_store(project.features / "aligned"):
        pass
    baseline = baselines(Store(project.features / "aligned"), [])["speaker_only"]
    results = [FoldResult(0, n, [s.id for s in fold.test], baseline(fold, dataset), {}) for n, fold in enumerate(folds)]
    found = estimate(predictions.Predictions.of(results, folds, dataset), 100)
    assert found["overall"]["f1_weighted"][0] == pytest.approx(68.9, abs=1)

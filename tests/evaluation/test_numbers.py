"""Scores that once misled: regressions on other scales, the AUCs' tests, intervals, and tiny classes."""

import random

import numpy as np
import pandas as pd
import pytest

from pipeline.api import Predictor
from pipeline.evaluation import predictions as stored
from pipeline.evaluation.baselines.baseline_systems import shortcut_baselines
from pipeline.evaluation.metrics.statistics import overall, paired
from pipeline.reports.page import mistakes
from pipeline.reports.results_table import Column, ResultsTable, Row, as_latex
from pipeline.schema.dataset import Dataset
from pipeline.schema.report_scores import Score
from pipeline.schema.sample import Sample
from pipeline.splits.protocols import make_folds
from pipeline.splits.split_params import Split
from tests.support import DEFAULTS, baseline_predictions, table_rows


def test_a_regression_from_0_to_100_is_learned_on_its_own_scale(project):
    rng = random.Random(0)
    rows = table_rows(
        80, text=lambda n: f"{('zzz', '777')[n % 2]} {n}", label=lambda n: 25 + 50 * (n % 2) + rng.random()
    )
    training = {"epochs": 8, "lr": 5e-3}
    project.with_table(rows).set({"data.task": "sentiment", "models": ["lmf"], "split.folds": 2, "train": training})
    metrics = project.build().report("metrics.json")
    table = pd.read_csv(project.reports / "predictions.csv").query("model == 'lmf'")
    assert table.prediction.mean() == pytest.approx(50, abs=5)
    assert (
        metrics["lmf"]["mae"] < 10 and metrics["svm_text"]["mae"] < 5 and set(metrics["lmf"]) == {"mae", "correlation"}
    )
    assert "Acc-" not in project.report("index.html") + project.report("paper/results.tex")
    again = Predictor(fold=0).predict(text=rows[int(table.id.iloc[0][1:])]["text"])
    assert again.models["lmf"].label == pytest.approx(table.prediction.iloc[0], abs=0.01)


def one_fold(labels, predictions, probabilities=None, classes=(0, 1), **fields):
    fold = stored.FoldPredictions(
        [str(n) for n in range(len(labels))], np.array(labels), np.array(predictions), probabilities
    )
    return stored.Predictions([fold], list(range(len(predictions))), classes and list(classes), **fields)


@pytest.mark.parametrize(
    ("low", "high", "shown"),
    [(-3, 3, {"acc2", "acc7"}), (-1, 1, {"acc2"}), (-50, 50, {"acc2"}), (0, 3, set()), (1, 9, set()), (-1, 100, set())],
)
def test_sign_scores_need_a_scale_on_which_they_mean_something(low, high, shown):
    labels = np.linspace(low, high, 50)
    assert set(overall(one_fold(labels, [labels], classes=None), 100)) & {"acc2", "acc7"} == shown


def ranker(labels, scores, **fields):
    p = 1 / (1 + np.exp(-np.atleast_2d(scores)))
    return one_fold(labels, (p > 0.5).astype(int), np.stack([1 - p, p], 2), **fields)


def test_equally_good_rankers_rarely_differ_and_a_better_one_does():
    rng, labels, matches = np.random.default_rng(0), np.arange(200) % 2, {str(n): str(n // 20) for n in range(200)}

    def differs(skill):
        ours, theirs = skill * labels + rng.normal(size=200), 0.1 * (labels + rng.normal(size=200)) + 3
        p = paired(ranker(labels, ours, matches=matches), ranker(labels, theirs), 200).p
        return [p["auc"] < 0.05, p["auc_matched"] < 0.05]

    assert (np.sum([differs(1) for _ in range(100)], 0) <= 9).all()
    assert (np.sum([differs(2) for _ in range(20)], 0) >= 15).all()


@pytest.mark.parametrize(("count", "classes"), [(40, 2), (209, 2), (90, 9)])
def test_a_guess_lies_inside_its_own_intervals(count, classes):
    samples = [Sample(str(n), "a", labels={"emotion": n % classes}) for n in range(count)]
    dataset = Dataset("made", "table", "emotion", list(range(classes)), ["text"], "mask")
    folds, split = make_folds(samples, dataset, DEFAULTS[Split])
    scores = overall(baseline_predictions(shortcut_baselines()["chance"], folds, dataset, split), 500)
    assert all(low <= value <= high for value, low, high in scores.values())


@pytest.mark.parametrize(("pairs", "bold"), [(3, 1), (1139, 2)])
def test_a_matched_auc_from_a_few_pairs_is_not_called_the_best(pairs, bold):
    columns = [Column("auc"), Column("auc_matched")]
    rows = [Row(name, name, dict.fromkeys(columns, Score(mean=score))) for name, score in (("a", 60), ("b", 100))]
    table = as_latex(ResultsTable(rows, columns, matched_pairs={"": pairs}), "Scores.", "")
    assert table.count(r"\mathbf") == bold and ("only 3 pairs" in table) == (pairs == 3)


@pytest.mark.parametrize("positives", [1, 2, 3])
def test_a_tiny_class_gets_a_report(project, positives):
    project.with_table(table_rows(67, label=lambda n: int(n < positives))).set({"models": ["lmf"]})
    for seed in range(2):
        assert "does not beat the baselines" in project.set({"split.seed": seed}).build().report("summary.md")


def test_the_errors_are_those_that_are_wrong_on_average():
    samples = {id_: Sample(id_, "a") for id_ in "01"}
    system = ranker([1, 1], np.array([[3, 0.1], [3, -2], [-0.1, -2]]))
    ((id_, seeds),) = [(error.sample.id, error.wrong_seeds) for error in mistakes("m", system, samples)]
    assert (id_, seeds) == ("1", 2)
    regression = one_fold([20.0, 80.0], [[25.0, 30.0], [55.0, 40.0]], classes=None)
    assert [(error.label, error.prediction) for error in mistakes("m", regression, samples)] == [(80, 35)]

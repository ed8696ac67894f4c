import json
import subprocess

import pandas as pd
import pytest
from sklearn.metrics import f1_score

from pipeline.commands.compare import _load, compare
from pipeline.messages.errors import DeadpanError
from tests.support import COMMIT, table_rows


@pytest.fixture
def committed(project):
    project.with_table(table_rows(20)).set({"models": ["pcmnet"], "split.folds": 2}).build()
    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True)
    return project


def test_names_the_sample_that_flipped(committed):
    stored = committed.report("answers.json")
    fold, answers = stored["folds"][0], stored["answers"]["pcmnet"]["0"]
    n, label = next((n, label) for n, label in enumerate(fold["labels"]) if answers[n] == label)
    answers[n] = 1 - label
    (committed.reports / "answers.json").write_text(json.dumps(stored))
    text = compare("HEAD", None)
    assert f"| PC-MNet | {fold['ids'][n]} | {label} | {label} | {1 - label} | broken |" in text and "| -5.0 (" in text
    answers.pop()
    (committed.reports / "answers.json").write_text(json.dumps(stored))
    with pytest.raises(DeadpanError, match="damaged"):
        compare("HEAD", None)


def test_a_revision_without_answers_gives_the_same_comparison(committed):
    committed.set({"train.seeds": [3, 1], "train.lr": 0.01}).build()
    from_answers = compare("HEAD", None)
    subprocess.run(f"git rm -q --cached reports/answers.json && {COMMIT}", shell=True, check=True)
    assert compare("HEAD", None) == from_answers and "| train.lr |" in from_answers
    (committed.reports / "answers.json").unlink()
    assert compare("HEAD", None) == from_answers


def test_an_added_model_has_its_scores(committed):
    metrics = committed.set({"models": ["pcmnet", "lmf"]}).build().report("metrics.json")
    assert f"| LMF | Weighted F1 | n/a | {metrics['lmf']['f1_weighted']:.1f} (" in compare("HEAD", None)


def test_says_when_the_other_branch_has_moved_on(committed):
    subprocess.run("git branch -M main && git branch mine", shell=True, check=True)
    assert "forked" not in compare("main", None)
    committed.set({"train.lr": 0.01}).build()
    subprocess.run(f"git add reports && {COMMIT} && git checkout -q mine", shell=True, check=True)
    assert "The results of main have changed since this branch forked" in compare("main", None)


def test_held_out_speakers_are_resampled(project):
    rows = table_rows(60, speaker=lambda n: n // 10 + 1)
    project.with_table(rows).set({"models": ["lmf"], "split.protocol": "grouped", "split.folds": 2}).build()
    speakers = _load(None).systems["lmf"].speakers
    assert len(set(speakers.values())) == 6 and speakers["s10"] == speakers["s19"] != speakers["s20"]
    assert "the choice of the 6 held-out speakers" in project.report("summary.md")


def test_says_when_splits_or_data_differ(committed):
    committed.set({"split.seed": 1}).build()
    text = compare("HEAD", None)
    assert "different splits" in text and "pooled" in text and "different data" not in text
    committed.with_table(table_rows(22)).build()
    text = compare("HEAD", None)
    assert "different data" in text and "not paired" in text
    with pytest.raises(DeadpanError, match="'nowhere' is no git revision"):
        compare("nowhere", None)


def test_several_labels_and_a_hidden_test_part_reach_the_report_and_the_comparison(project):
    emotions = ["anger", "anger,joy", "joy", "joy,fear", "fear"]
    rows = table_rows(
        70,
        label=lambda n: emotions[n % 5] if n < 65 else "",
        split=lambda n: ("train", "valid", "test")[(n >= 45) + (n >= 65)],
    )
    project.with_table(rows).set({"data.task": "emotion", "models": ["lmf"]}).build()
    assert "but not scored: 5 more samples" in project.report("summary.md") and "Micro F1" in project.report("full.md")
    assert "the mean prediction" not in project.report("index.html")  # a stored answer is no analysis
    table = pd.read_csv(project.reports / "predictions.csv").query("model == 'lmf'").set_index("id")
    assert list(table.index[table.label.isna()]) == [f"s{n}" for n in range(65, 70)] and table.prediction.notna().all()
    scored = table.dropna(subset="label")
    truth, predicted = (
        [[name in cell for name in ("anger", "fear", "joy")] for cell in scored[column]]
        for column in ("label", "prediction")
    )
    expected = 100 * f1_score(truth, predicted, average="weighted", zero_division=0)
    assert project.report("metrics.json")["lmf"]["f1_weighted"] == pytest.approx(expected, abs=0.01)

    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True)
    stored = project.report("answers.json")
    fold, answers = stored["folds"][0], stored["answers"]["lmf"]["0"]
    n = next(n for n, label in enumerate(fold["labels"]) if answers[n] != label)
    answers[n] = fold["labels"][n]
    (project.reports / "answers.json").write_text(json.dumps(stored))
    before = scored.loc[fold["ids"][n]]
    assert f"| {before.name} | {before.label} | {before.prediction} | {before.label} | fixed |" in compare("HEAD", None)

"""Tables of predictions that other systems made."""

import json

import numpy as np
import openpyxl
import pytest

from pipeline.evaluation.baselines.baseline_params import Baselines, check_table_names, input_revisions
from pipeline.evaluation.baselines.imported import imported_runs
from pipeline.messages.errors import DeadpanError
from pipeline.schema.dataset import Dataset, Fold
from pipeline.schema.sample import Sample
from tests.support import DEFAULTS, table_rows, write_table

SARCASM = Dataset("made", "table", "sarcasm", [0, 1], ["text"], "mask")
SENTIMENT = Dataset("made", "table", "sentiment", ["negative", "neutral", "positive"], ["text"], "mask")
SAMPLES = [Sample(id_, "x", labels={"sarcasm": n % 2}) for n, id_ in enumerate(["a", "b", "7", "d"])]
FOLDS = [Fold([], [], SAMPLES[:2]), Fold([], [], SAMPLES[2:])]


def runs(tmp_path, text, dataset=SARCASM, name="theirs.csv"):
    if text is not None:
        (tmp_path / name).write_text(text)
    return imported_runs([tmp_path / name], FOLDS, dataset, [sample.id for sample in SAMPLES])


def predictions(run):
    return np.concatenate([result.predictions for result in run.results]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "id,prediction\nd,0\n7,0\nb,1\na,1\n",
        "Our run\n\nSample ID;Predicted label\na;Yes.\n\nb;SARCASTIC\n7.0;not sarcastic\nd;FALSE\n",
        ",id,label,pred\n0,a,0,1.0\n1,b,1,1.0\n2,7,0,0.0\n3,d,1,0.0\n",
        "id,label\na,1\nb,1\n7,0\nd,0\n",
    ],
)
def test_answers_are_matched_by_id_however_they_are_spelled(tmp_path, text):
    run = runs(tmp_path, text)["theirs"]
    assert predictions(run) == [1, 1, 0, 0] and "output" not in run.results[0].arrays


@pytest.mark.parametrize(
    "text",
    [
        "id,probability\na,0.9\nb,0.6\n7,0.2\nd,0\n",
        "id,prediction\na,0.9\nb,0.6\n7,0.2\nd,0\n",
        "id;P(sarcastic)\na;90%\nb;0,6\n7;20 %\nd;0\n",
        "id,p_0\na,0.1\nb,0.4\n7,0.8\nd,1\n",
        "id,prob_1,prob_0\na,0.9,0.1\nb,0.6,0.4\n7,0.2,0.8\nd,0,1\n",
        "id,label,confidence\na,1,0.9\nb,1,0.6\n7,0,0.8\nd,0,1\n",
    ],
)
def test_probabilities_are_those_of_the_right_class(tmp_path, text):
    run = runs(tmp_path, text)["theirs"]
    assert np.vstack([result.arrays["output"] for result in run.results])[:, 1] == pytest.approx([0.9, 0.6, 0.2, 0])
    assert predictions(run) == [1, 1, 0, 0]


def test_a_workbook_and_json_give_the_same(tmp_path):
    answers = {"a": 1, "b": 1, 7: 0, "d": 0}
    book = openpyxl.Workbook()
    for row in [("ID", "Prediction"), *answers.items()]:
        book.active.append(row)
    book.save(tmp_path / "theirs.xlsx")
    assert predictions(runs(tmp_path, None, name="theirs.xlsx")["theirs"]) == [1, 1, 0, 0]
    records = json.dumps([{"id": id_, "prediction": bool(answer)} for id_, answer in answers.items()])
    assert predictions(runs(tmp_path, records, name="theirs.json")["theirs"]) == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,prediction\na,1\nB,1\n7,0\nd,0\n", r"lacks 1 of(.|\n)*  b\n.*no sample has:\n  B"),
        ("id,seed,prediction\na,1,1\nb,1,1\n7,1,0\nd,1,0\na,2,1\n", "b, seed 2"),
        ("id,prediction\na,1\nb,1\n7,0\nd,0\nd,1\n", r"twice(.|\n)*row 6: d"),
        ("id,prediction\na,1\nb,\n7,maybe\nd,0\n", r"row 3: `prediction` is empty(.|\n)*row 4.*'maybe'"),
        ("id,score\na,2.5\nb,1\n7,0\nd,0\n", "row 2.*softmax"),
        ("id,p_0,p_1\na,0.5,0.9\nb,0,1\n7,1,0\nd,1,0\n", "row 2: they add up to 1.400"),
        ("id,prediction,score\na,1,0.9\nb,1,0.6\n7,0,0.8\nd,0,1\n", "two things"),
        ("id,label\na,0\nb,1\n7,0\nd,1\n", "true labels"),
        ("prediction\n1\n1\n0\n0\n", "no column holds the samples' ids"),
        ("id,text\na,x\n", "no column holds predictions"),
        ("", "no rows"),
    ],
)
def test_what_would_need_a_guess_is_refused(tmp_path, text, message):
    with pytest.raises(DeadpanError, match=message):
        runs(tmp_path, text)


def test_unknown_ids_are_named_and_counted(tmp_path, capsys):
    run = runs(tmp_path, "id,prediction\na,1\nb,1\n7,0\nd,0\nstray,1\n")["theirs"]
    assert "stray" in capsys.readouterr().err and "lacks 1 " in run.system.notes[0]


def test_seeds_folds_and_systems(tmp_path):
    rows = [f"{id_},{fold},{seed},{int(fold == seed)}" for id_ in "ab7d" for fold in (1, 2) for seed in (2, 1)]
    run = runs(tmp_path, "\n".join(["id,fold,seed,pred", *rows]))["theirs"]
    found = {(result.seed, result.fold): result.predictions.tolist() for result in run.results}
    assert found == {(1, 0): [1, 1], (1, 1): [0, 0], (2, 0): [0, 0], (2, 1): [1, 1]}
    assert runs(tmp_path, "id,fold,pred\na,x,1\nb,x,1\n7,y,0\nd,y,0")["theirs"].system.notes == []
    assert "other folds" in runs(tmp_path, "id,fold,pred\na,0,1\nb,1,1\n7,0,0\nd,1,0")["theirs"].system.notes[0]
    rows = [f"{model},{id_},{answer}" for model, answer in (("a/b", 1), ("svm", 0)) for id_ in "ab7d"]
    found = {name: predictions(run) for name, run in runs(tmp_path, "\n".join(["model,id,pred", *rows])).items()}
    assert found == {"theirs_a-b": [1] * 4, "theirs_svm": [0] * 4}


def test_other_kinds_of_task(tmp_path):
    assert predictions(runs(tmp_path, "id,pred\na,Pos\nb,neutral\n7,-1\nd,1", SENTIMENT)["theirs"]) == [2, 1, 0, 2]
    assert predictions(runs(tmp_path, "id,pred\na,2\nb,1\n7,0\nd,1", SENTIMENT)["theirs"]) == [2, 1, 0, 1]
    with pytest.raises(DeadpanError, match="write one of negative, neutral, positive"):
        runs(tmp_path, "id,pred\na,0\nb,1\n7,1\nd,0", SENTIMENT)
    number = Dataset("made", "table", "sentiment", None, ["text"], "mask")
    assert predictions(runs(tmp_path, "id;pred\na;-1,5\nb;0\n7;2\nd;.5", number)["theirs"]) == [-1.5, 0, 2, 0.5]
    several = Dataset("made", "table", "emotion", ["fear", "joy"], ["text"], "mask", multi_label=True)
    for text in ('id,pred\na,joy|fear\nb,\n7,"Joy, fear"\nd,joy', "id,fear,joy\na,.5,.9\nb,0,.4\n7,1,1\nd,0,.6"):
        assert predictions(runs(tmp_path, text, several)["theirs"]) == [[1, 1], [0, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize("names", [["Majority.csv"], ["cuci.csv"], ["a/gpt.csv", "b/GPT.xlsx"]])
def test_a_table_cannot_take_another_systems_name(names):
    with pytest.raises(DeadpanError, match="Rename the file"):
        check_table_names(DEFAULTS.overridden({"baselines.predictions": names})[Baselines], ["cuci"])


def test_editing_a_table_or_the_prompt_changes_the_stamp(tmp_path):
    settings = {"predictions": ["gpt.csv"], "prompt": "prompt.txt", "language_model": "any"}
    section = DEFAULTS.overridden({"baselines": settings})[Baselines]
    with pytest.raises(DeadpanError, match=r"gpt\.csv is not a file"):
        input_revisions(section, tmp_path)
    (tmp_path / "prompt.txt").write_text("first")
    seen = []
    for name, text in (("gpt.csv", "first"), ("gpt.csv", "second"), ("prompt.txt", "second")):
        (tmp_path / name).write_text(text)
        seen.append(str(input_revisions(section, tmp_path)))
    assert len(set(seen)) == 3


def test_a_table_becomes_a_row_of_the_report(project):
    rows = table_rows(12)
    write_table(project.folder / "gpt-4.1.csv", [{"id": row["id"], "p_1": 0.1 + 0.8 * row["label"]} for row in rows])
    project.set({"baselines.predictions": ["gpt-4.1.csv"], "models": ["lmf"], "split.folds": 2})
    scores = project.with_table(rows).build().report("metrics.json")["gpt-4.1"]
    assert scores["auc"] == scores["accuracy"] == 100

"""What label cells mean: codes, scales, several labels a sample, and labels that are withheld."""

import json
import shutil

import pytest

from pipeline.datasets.corpora import read_dataset
from pipeline.messages.errors import DeadpanError
from pipeline.storage.manifest import read_manifest
from tests.support import DEMO, invoke, table_rows, write_table


def table(cells, header="label", separator=","):
    return f"text{separator}{header}\n" + "".join(f'Line {n}{separator}"{cell}"\n' for n, cell in enumerate(cells))


def labels(corpus, task="sarcasm"):
    return [sample.labels.get(task) for sample in corpus.samples]


@pytest.mark.parametrize(
    ("task", "cells", "expected"),
    [
        ("sentiment", [1, 0], ["positive", "negative"]),
        ("sentiment", [2, 1, "0.0"], ["positive", "neutral", "negative"]),
        ("sentiment", [-1, 0, 1], ["negative", "neutral", "positive"]),
        ("sentiment", [1, 3, 5], [1.0, 3.0, 5.0]),
        ("humor", ["H", "NH"], [1, 0]),
        ("kind", ["sarcasm", "humor", "no"], ["sarcasm", "humor", "no"]),
        ("emotion", ["Joy; anger", "joy", "none"], [["anger", "joy"], ["joy"], []]),
        ("emotion", ["10,2", "3"], [["2", "10"], ["3"]]),
        ("topic", ["[3, 17]", "[3]", "[]"], [["3", "17"], ["3"], []]),
        ("topic", ["[0 1 1]", "[1 0 0]"], [["1", "2"], ["0"]]),
        ("topic", ["['work', 'food']", "['food']"], [["food", "work"], ["food"]]),
        ("topic", ["['work']", "['food']"], ["work", "food"]),
        ("answer", ["yes, often", "no, never"], ["yes, often", "no, never"]),
        ("strength", ["0,05", "1,5"], [0.05, 1.5]),
    ],
)
def test_what_a_column_means(read, task, cells, expected):
    assert labels(read(table(cells), task), task) == expected


def test_a_decimal_comma_among_semicolons(read):
    assert labels(read(table(["1,5", "2"], separator=";"), "strength"), "strength") == [1.5, 2.0]


def test_a_column_for_each_class(read):
    corpus = read("text,Happy,Sad,Anger,take\na,0.33,0,2,1\nb,0,0,0,1\n", "emotion")
    assert labels(corpus, "emotion") == [["anger", "happy"], []] and corpus.unused == ["columns of s.csv: `take`"]
    corpus = read("text,Work,Food\na,x,\nb,yes,1\n", "topic", columns={"label": "Work,Food"})
    assert labels(corpus, "topic") == [["work"], ["food", "work"]]


def test_moseis_emotions(read):
    written = "video_id,clip_id,text,label,mode,happy,sad,fear\nv,1,Hi,0.5,train,1,0,0.3\n"
    assert labels(read({"label.csv": written}, "emotion"), "emotion") == [["fear", "happy"]]


def test_several_emotions_in_a_copy_of_mustards_workbook(tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / "copy", ignore=shutil.ignore_patterns("*.mp4"))
    row = {"KEY": "demo_01_utterances", "SENTIMENT_IMPLICIT": -1, "SENTIMENT_EXPLICIT": 1, "EMOTION_IMPLICIT": "9,1"}
    write_table(folder / "book.csv", [row])
    assert read_dataset(folder, task="implicit_emotion")[0].samples[0].labels["implicit_emotion"] == ["1", "9"]


@pytest.mark.parametrize(
    ("cells", "task", "message", "options", "expected"),
    [
        (["A", "b"], "sarcasm", "--label-code a=LABEL", "--label-code a=1 --label-code B=0", [1, 0]),
        (
            [1, 2, 9],
            "sarcasm",
            "--label-code 2=LABEL",
            "--label-code 2=0 --label-code 9= --on-missing-label drop",
            [1, 0],
        ),
        ([1, "?", "Unsure", 0], "sarcasm", "--on-missing-label drop", "--on-missing-label drop", [1, 0]),
        (["joy", "??", "fear"], "emotion", "--on-missing-label drop", "--on-missing-label drop", ["joy", "fear"]),
        ([1, ""], "sarcasm", "has no label", "--label-code =0", [1, 0]),
        (["2,5", 3], "topic", "--multi-label true or false", "--multi-label true", [["2", "5"], ["3"]]),
        (["2,5", 3], "topic", "--multi-label true or false", "--multi-label false", [2.5, 3.0]),
    ],
)
def test_a_refusals_remedy_works_on_the_file(tmp_path, cells, task, message, options, expected):
    (tmp_path / "s.csv").write_text(table(cells))
    command = ["check", str(tmp_path), "--json", "--task", task]
    assert message in str(invoke(command).exception)
    printed = invoke([*command, *options.split()], catch_exceptions=False).stdout
    assert [json.loads(line)[task] for line in printed.splitlines()] == expected


def test_codes_name_each_of_several_labels(read):
    corpus = read(table(["1,2", "2"]), "emotion", label_codes=["1=Joy", "2=fear", "3=anger"])
    assert labels(corpus, "emotion") == [["fear", "joy"], ["fear"]] and "data.label_codes: 3" in corpus.notes[0]


@pytest.mark.parametrize("test", [table([-1, -1]), table(["?", "?"]), table(["", ""]), "text\nOne\nTwo\n"])
def test_a_test_part_without_labels(read, test):
    corpus = read({"train.csv": table([0, 2, 1]), "test.csv": test}, "sentiment")
    assert labels(corpus, "sentiment") == ["negative", "positive", "neutral", None, None]


def test_a_test_part_of_one_class_is_in_doubt(read):
    files = {"train.csv": table([0, 1] * 5), "test.csv": table([0] * 30)}
    with pytest.raises(DeadpanError, match="--test-labels hidden or real"):
        read(files)
    assert labels(read(files, test_labels="hidden"))[-1] is None and labels(read(files, test_labels="real"))[-1] == 0


def test_the_validation_part_is_scored_where_the_test_labels_are_withheld(project):
    parts = ["train"] * 8 + ["dev"] * 4 + ["test"] * 2
    project.with_table(table_rows(14, split=parts.__getitem__, label=lambda n: n % 2 if n < 12 else -1))
    tested = [row["id"] for row in project.run("ingest", "split").rows("splits") if row["role"] == "test"]
    assert sorted(tested) == ["s10", "s11", "s12", "s13", "s8", "s9"]
    assert [sample.id for sample in read_manifest(project.features)[0] if not sample.labels] == ["s12", "s13"]


def test_several_labels_reach_the_manifest(project):
    project.with_table(table_rows(3, label=["12,4", "7", "none"].__getitem__)).set({"data.task": "emotion"})
    samples, dataset = read_manifest(project.run("ingest").features)
    assert dataset.multi_label and dataset.classes == ["4", "7", "12"]
    assert [sample.labels["emotion"] for sample in samples] == [["4", "12"], ["7"], []]


def test_sarcasm_marks_leave_the_text(read):
    (sample,) = read("text,label,context\nLovely day (sarcastically) /s,1,[laughs] It is (nearly) dry\n").samples
    assert sample.turns == ["It is (nearly) dry", "Lovely day"]
    assert sample.other_columns["directions"] == "(sarcastically) /s"

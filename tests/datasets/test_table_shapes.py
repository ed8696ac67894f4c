"""Other corpora's tables, read by general rules."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline.datasets.corpora import read_dataset
from pipeline.messages.errors import DeadpanError
from pipeline.storage.manifest import read_manifest
from tests.media_files import beep, write_media
from tests.support import invoke, table_rows

TWO = "text,label\nWhat a treat,1\nIt is late,0\n"


def column(corpus, name):
    return [sample.labels[name] if name in sample.labels else getattr(sample, name) for sample in corpus.samples]


def save_book(path, sheets, formats=None):
    book = openpyxl.Workbook(write_only=False)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save(path)


def test_rows_without_ids_are_numbered_and_an_index_is_not_used(read):
    corpus = read(pd.DataFrame({"Sentence": ["Sure", "No"], "is_sarcastic": [True, False]}, [7, 7]).to_csv())
    assert (column(corpus, "id"), column(corpus, "sarcasm")) == (["1", "2"], [1, 0])
    assert corpus.columns == ["s.csv: `Sentence` as text, `is_sarcastic` as sarcasm"]
    assert corpus.unused == ["columns of s.csv: one without a name"]


def test_a_dialogues_earlier_rows_are_the_context(read):
    corpus = read("conv_id,turn,speaker,text,label\nx,10,C,Third,1\ny,0,A,Other,0\nx,2,B,Second,0\nx,1,A,First,\n")
    assert column(corpus, "context") == [["First", "Second"], [], ["First"]]
    assert corpus.samples[0].context_speakers == ["A", "B"] and "1 rows have no label" in corpus.notes[0]


def test_a_file_per_split_whose_numbers_and_clips_start_again(read):
    table = (
        "Dialogue_ID,Utterance_ID,Utterance,Emotion,StartTime,EndTime\n0,0,Hi,joy,1:00,1:02\n0,1,Ho,fear,1:02,1:05\n"
    )
    clips = {f"{folder}/dia0_utt{n}.mp4": folder for folder in ("train_splits", "out_splits_test") for n in (0, 1)}
    corpus = read({f"{name}_sent.csv": table for name in ("train", "dev", "test")} | clips, "emotion")
    assert column(corpus, "split") == ["train", "train", "valid", "valid", "test", "test"]
    assert column(corpus, "context") == [[], ["Hi"]] * 3 and column(corpus, "clip_span") == [None] * 6
    assert column(corpus, "clip")[::2] == ["train_splits/dia0_utt0.mp4", None, "out_splits_test/dia0_utt0.mp4"]
    assert column(corpus, "context_clip")[5] == "out_splits_test/dia0_utt0.mp4"
    assert "columns of dev_sent.csv: `StartTime`, `EndTime`" in corpus.unused


def test_meld(real_data):
    corpus = read_dataset(real_data / "meld", task="emotion")[0]
    assert Counter(column(corpus, "split")) == {"train": 9989, "valid": 1109, "test": 2610}
    assert (len(set(column(corpus, "emotion"))), len(set(column(corpus, "sentiment")))) == (7, 3)
    assert corpus.samples[1].context == [corpus.samples[0].utterance] and "company’s" in corpus.samples[0].utterance


def test_sheets(read, tmp_path):
    rows = [["text", "label"], ["Sure", 1]]
    save_book(tmp_path / "s.xlsx", {"Train": rows, "Test": rows, "Notes": [["by Ann"]]})
    corpus = read({})
    assert column(corpus, "split") == ["train", "test"] and corpus.unused == ["the sheet s.xlsx#Notes"]
    save_book(tmp_path / "s.xlsx", {"Spring": rows, "Autumn": rows})
    with pytest.raises(DeadpanError, match=r"s\.xlsx#Spring, s\.xlsx#Autumn.*data\.files"):
        read({})
    assert column(read({}, files=["s.xlsx"]), "id") == ["Spring_1", "Autumn_1"]
    assert read({}, files=["s.xlsx#Autumn"]).unused == ["the sheet s.xlsx#Spring"]


def test_cells_are_read_as_a_spreadsheet_shows_them(read, tmp_path):
    save_book(tmp_path / "s.xlsx", {"a": [["id", "text", "label"], [42, 0.5, 1]]}, {"A2": "0000", "B2": "0%"})
    (sample,) = read({"0042.wav": "x"}).samples
    assert (sample.id, sample.utterance, sample.clip) == ("0042", "50%", "0042.wav")
    save_book(tmp_path / "s.xlsx", {"a": [["text", "label"], ["Fine", 0], ["#VALUE!", 1]]})
    with pytest.raises(DeadpanError, match="row 3: `text` is '#VALUE!': that is a spreadsheet's error"):
        read({})


@pytest.mark.parametrize(
    ("table", "task", "name", "values"),
    [
        ("text,label,Mode\na,1,Train\nb,0,dev\nc,0,test\n", "sarcasm", "split", ["train", "valid", "test"]),
        ("text,label,mode\na,1,spoken\nb,0,sung\n", "sarcasm", "split", [None, None]),
        ("text,label,Humour\na,1,0\nb,0,1\n", "humor", "humor", [0, 1]),
        ("text,Sarcastic\na,1\nb,0\n", "sarcasm", "sarcasm", [1, 0]),
        ("text,sentiment,sarcasm\na,neg,unsure\nb,pos,1\n", "sentiment", "sentiment", ["negative", "positive"]),
        ("text,sarcasm\na,Sarcasm\nb,None\n", "sarcasm", "sarcasm", [1, 0]),
        ("text,label\na,Yes\nb,TRUE\nc,0\nd,no\n", "irony", "irony", ["yes", "yes", "0", "0"]),
        ('"","text","label","speaker"\n"1","NA",1,NA\n"2","b",0,"Bo"\n', "sarcasm", "speaker", ["", "Bo"]),
        ("text,label,context,clip\na,1,NA,NA\n", "sarcasm", "context", [[]]),
        ('text\tlabel\n"One,\t1\ntwo"\t0\n"A" b\t0\n', "sarcasm", "utterance", ['"One,', 'two"', '"A" b']),
        ("text,label,text_source\n'-a,1,\n''Tis,0,\n'Tis,1,\n", "sarcasm", "utterance", ["-a", "'Tis", "'Tis"]),
    ],
)
def test_columns_by_name_and_content(read, table, task, name, values):
    assert column(read(table, task), name) == values


@pytest.mark.parametrize("kind", [list, np.array, json.dumps])
def test_lists_as_pandas_writes_them(read, kind):
    turns = ["It's | gone", 'A "long" one, ' * 8 + "too"]
    table = pd.DataFrame([{"text": "Oh", "label": 1, "context": kind(turns), "context_speakers": kind([0, 1])}])
    (sample,) = read(table.to_csv()).samples
    assert (sample.context, sample.context_speakers) == (turns, ["0", "1"])


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame({"text": ["a", "b"], "label": [1, 0], "split": ["train", "test"]}).to_json(),
        json.dumps({"text": ["a", "b"], "label": [1, 0], "split": ["train", "test"]}),
        json.dumps({"train": [{"text": "a", "label": 1}], "test": [{"text": "b", "label": 0}]}),
    ],
)
def test_json_by_column_or_by_split(read, content):
    found = [(sample.utterance, sample.labels["sarcasm"], sample.split) for sample in read({"s.json": content}).samples]
    assert found == [("a", 1, "train"), ("b", 0, "test")]


@pytest.mark.parametrize(
    "table",
    [
        "Episode,Scene_ID,Utterance_ID,Speaker,text,label\n1,1,1,['Ann'],a,0\n1,1,2,['Bo'],b,1\n2,1,1,['Bo'],c,0\n",
        "id,dialogue_id,speaker,text,label\n1,1.0,Ann,a,0\n2,1,Bo,b,1\n1,2,Bo,c,0\n",
    ],
)
def test_numbers_that_start_again_in_each_episode_or_dialogue(read, table):
    corpus = read(table)
    assert column(corpus, "context") == [[], ["a"], []] and column(corpus, "speaker") == ["Ann", "Bo", "Bo"]


def test_a_text_file_is_a_table_once_it_is_named(read):
    corpus = read({"a.txt": "Class\tPost text\tAudio_Filename\nsarc\tOh\tx.wav\nnotsarc\tHi\ty.wav\n"}, files=["a.txt"])
    assert [column(corpus, name) for name in ("sarcasm", "utterance", "clip")] == [
        [1, 0],
        ["Oh", "Hi"],
        ["x.wav", "y.wav"],
    ]


def test_a_speaker_may_be_zero(read):
    assert column(read({"s.jsonl": '{"text": "a", "label": 1, "speaker": 0}'}), "speaker") == ["0"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("sentence,response,label\na,b,1\n", "both `sentence` and `response` could be the text.*data.columns.text"),
        ("text,sarcastic,sarcasm\na,1,0\nb,0,\n", "both `sarcasm` and `sarcastic` could be the label"),
        ("text,label\na,\nb,\n", "1 problem(.|\n)*no row has a label yet"),
        ("v1,0007,so good,0.4,0.4\n", "the header row is missing"),
        ("text,label\na,1\nb,NA\n", "row 3: `label` is empty or NA.*on_missing_label=drop"),
        ({"a.csv": TWO, "b.csv": TWO}, r"several tables that could be the dataset: a\.csv, b\.csv"),
        ({"train.csv": TWO, "dev.csv": "id,text\n1,Hi\n"}, r"dev\.csv: missing column label"),
        ("text,label\n这个主意真是太好了,1\n".encode("gbk"), "unknown encoding.*data.encoding"),
        ("text,label\nНу конечно же,1\n".encode("cp1251"), "unknown encoding.*data.encoding"),
    ],
)
def test_two_readings_are_named_and_none_is_taken(read, files, message):
    with pytest.raises(DeadpanError, match=message):
        read(files)


def test_params_settle_what_names_cannot(read):
    table = "台词,回答,标注,text\n太好了,是吗,1,x\n走吧,好,,y\n".encode("gbk")
    columns = {"text": "回答", "context": "台词", "label": "标注"}
    corpus = read(table, encoding="gbk", columns=columns, on_missing_label="drop")
    assert (column(corpus, "turns"), column(corpus, "sarcasm")) == ([["太好了", "是吗"]], [1])
    assert corpus.unused == ["columns of s.csv: `text`"]
    with pytest.raises(DeadpanError, match=r"data\.columns\.text is 'line', and the columns are text, label"):
        read(TWO, columns={"text": "line"})


@pytest.mark.parametrize(
    ("files", "clip"),
    [
        ({"test.csv": "id,text,label\na,Hi,1\n", "dev/a.wav": "1", "test/a.wav": "2"}, "test/a.wav"),
        ({"x/s.csv": "clip,text,label\nc/a.wav,Hi,1\n", "c/a.wav": "1", "x/c/a.wav": "2"}, "x/c/a.wav"),
        ({"s.csv": "clip,text,label\nC\\A.WAV,Hi,1\n", "c/a.wav": "1"}, "c/a.wav"),
        ({"s.csv": "id,text,label\nse\u00f1or,Hi,1\n", "sen\u0303or.wav": "1"}, "sen\u0303or.wav"),
        ({"s.csv": "id,text,label\na,Hi,1\n", "a.wav": "1", "a.json": '{"id": "a", "text": "Hi"}'}, "a.wav"),
    ],
)
def test_finding_the_clip(read, files, clip):
    assert column(read(files), "clip") == [clip]


def test_clips_that_are_not_used_are_named(read):
    corpus = read({"s.csv": "id,text,label,context_clip\na,Hi,1,b.wav\n", "x/a.wav": "1", "y/a.wav": "2", "b.wav": "3"})
    notes = " ".join(corpus.notes)
    assert column(corpus, "clip") == [None] and "x/a.wav and y/a.wav" in notes and "not used for a (b.wav)" in notes
    assert corpus.unused == ["the file b.wav", "the file x/a.wav", "the file y/a.wav"]


def test_check_prints_what_it_took_and_left(tmp_path):
    (tmp_path / "s.csv").write_text("Said,Verdict,Rater\nSure,1,A\nNo,0,B\n")
    (tmp_path / "prices.csv").write_text("item,price\ntea,2\n")
    printed = invoke(["check", str(tmp_path), "--column", "text=Said", "--column", "label=Verdict"])
    for line in ("`Said` as text, `Verdict` as sarcasm", "columns of s.csv: `Rater`", "the file prices.csv"):
        assert line in printed.stdout


def test_many_problems_go_to_a_file(read):
    with pytest.raises(DeadpanError) as caught:
        read("text,label\n" + "Hi,maybe\n" * 500)
    whole = Path(re.search("all are in (.*)", str(caught.value))[1])
    assert str(caught.value).count("\n") < 25 and len(whole.read_text().splitlines()) == 500
    whole.unlink()


def test_one_class_is_refused_before_training(project):
    with pytest.raises(DeadpanError, match="same sarcasm label"):
        project.with_table(table_rows(12, label=1)).run("ingest", "split")


def test_a_huge_seed_is_refused(project):
    with pytest.raises(DeadpanError, match=r"split\.seed"):
        project.with_table(table_rows(12)).set({"split.seed": 10**30}).run("ingest", "split")


def test_sound_files_have_no_video(project):
    project.with_table(table_rows(2)).set({"data.modalities": ["text", "audio", "video"]})
    for name in ("s0", "s1"):
        write_media(project.raw / "own" / f"{name}.wav", [beep(1, 0)], codecs=(None, "pcm_s16le"))
    assert read_manifest(project.extract().features)[1].modalities == ["text", "audio"]
    assert "tokens.video" not in project.store().read("s0")

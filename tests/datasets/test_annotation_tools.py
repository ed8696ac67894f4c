"""The files of ELAN, Praat and Label Studio."""

import csv
import io
import json

import pympi
import pytest

from pipeline.datasets.tables.tiers import read_lines
from pipeline.messages.errors import DeadpanError
from tests.datasets.test_table_shapes import column

LINES = [("Ann", 500, 2000, "It’s raining."), ("Bo", 1800, 3250, 'Oh, "lovely".'), ("Ann", 4000, 5000, "Quite.")]
ANSWERS = ["no", "yes", None]


def assert_is_the_scene(corpus):
    assert column(corpus, "turns") == [[LINES[0][3]], [LINES[0][3], LINES[1][3]]]
    assert (column(corpus, "speaker"), column(corpus, "sarcasm")) == (["Ann", "Bo"], [0, 1])
    assert (column(corpus, "clip"), column(corpus, "clip_span")) == (["media/talk.wav"] * 2, [[0.5, 2], [1.8, 3.25]])


@pytest.mark.parametrize("dependent", [True, False])
def test_elan(read, tmp_path, dependent):
    document = pympi.Eaf()
    document.add_linked_file("file:///C:/study/talk.wav")
    document.add_linguistic_type("about", "Symbolic_Association", timealignable=False)
    document.add_tier("sarcasm")
    for speaker in ("Ann", "Bo"):
        document.add_tier(speaker)
        document.add_tier(f"sarcasm@{speaker}", "about", parent=speaker)
    for (speaker, start, end, text), answer in zip(LINES, ANSWERS, strict=True):
        document.add_annotation(speaker, start, end, text)
        if answer and dependent:
            document.add_ref_annotation(f"sarcasm@{speaker}", speaker, start + 1, answer)
        elif answer:
            document.add_annotation("sarcasm", start + 60, end - 40, answer)
    document.to_file(str(tmp_path / "first.eaf"))
    assert_is_the_scene(read({"media/talk.wav": "x"}))
    assert [line.text for line in read_lines(tmp_path / "first.eaf", "auto", [])] == [line[3] for line in LINES]


@pytest.mark.parametrize(("mode", "codec"), [("normal", "utf-8"), ("short", "utf-16")])
def test_textgrid(read, tmp_path, mode, codec):
    grid = pympi.TextGrid(xmax=6)
    tiers = {name: grid.add_tier(name) for name in ("Ann", "Bo", "Ann - words")}
    points = grid.add_tier("verdict", "TextTier")
    for (speaker, start, end, text), answer in zip(LINES, ANSWERS, strict=True):
        tiers[speaker].add_interval(start / 1000, end / 1000, text)
        if answer:
            points.add_point((start + end) / 2000, answer)
    tiers["Ann - words"].add_interval(0.5, 1, "it's")
    grid.to_file(str(tmp_path / "talk.TextGrid"), codec, mode)
    with pytest.raises(DeadpanError, match=r"verdict.*--column label=NAME"):
        read({"media/talk.wav": "x"})
    assert_is_the_scene(read({}, columns={"label": "verdict"}))
    with pytest.raises(DeadpanError, match="has no tier Cy; its tiers are Ann, Bo"):
        read({}, columns={"text": "Cy"})
    assert column(read({}, columns={"text": "Bo", "label": "verdict"}), "utterance") == [LINES[1][3]]
    assert column(read({"s.csv": "text,label\nA table comes first,1\n"}), "utterance") == ["A table comes first"]


@pytest.mark.parametrize(("name", "separator"), [("talk.txt", "\t"), ("talk.csv", ",")])
def test_elans_export_without_a_header(read, name, separator):
    def times(*values):
        return [cell for ms in values for cell in (f"00:00:{ms / 1000:06.3f}", str(ms / 1000))]

    rows = [[speaker, "", *times(start, end, end - start), text] for speaker, start, end, text in LINES]
    rows += [["sarcasm", "", *times(start, end, end - start), str(n)] for n, (_, start, end, _) in enumerate(LINES[:2])]
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([["#file:///C:/study/talk.eaf"], *rows])
    assert_is_the_scene(read({name: written.getvalue(), "media/talk.wav": "x"}))


def test_elans_export_with_a_column_for_each_tier(read):
    rows = ["Begin Time - msec\tEnd Time - msec\tAnn\tBo\tsarcasm"]
    for (speaker, start, end, text), answer in zip(LINES, ANSWERS, strict=True):
        spoken = f"{text}\t" if speaker == "Ann" else f"\t{text}"
        rows.append(f"{start}\t{end}\t{spoken}\t{answer or ''}")
    assert_is_the_scene(read({"talk.txt": "\n".join(rows), "media/talk.wav": "x"}))


@pytest.mark.parametrize(("name", "content"), [("a.eaf", "<ANNOTATION_DOCUMENT>"), ("a.TextGrid", "File type")])
def test_a_damaged_file_is_named(read, name, content):
    with pytest.raises(DeadpanError, match=f"{name} is not a readable"):
        read({name: content})


def annotation(number, *results, cancelled=False):
    listed = [{"from_name": name, "value": value} for name, value in results]
    return {"id": number, "completed_by": number, "was_cancelled": cancelled, "result": listed}


def test_label_studios_annotators_vote(read):
    def task(id_, *answers):
        votes = [annotation(n, ("sarcasm", {"choices": [answer]})) for n, answer in enumerate(answers)]
        skipped = annotation(9, ("sarcasm", {"choices": ["No"]}), cancelled=True)
        return {"id": id_, "data": {"text": f"Line {id_}"}, "annotations": [*votes, skipped]}

    written = {"export.json": [task(1, "No", "Yes", "Yes"), task(2, "No"), task(3, "Yes", "No"), task(4)]}
    with pytest.raises(DeadpanError, match=r"raters are tied, so 3 has no label(.|\n)*so 4 has no label"):
        read(written)
    assert column(read(written, on_missing_label="drop"), "sarcasm") == [1, 0]


@pytest.mark.parametrize("export", ["full", "short"])
def test_label_studios_regions_are_lines(read, export):
    regions = [{"start": 4.0, "end": 5.5, "labels": ["Sarcastic"]}, {"start": 1, "end": 2, "labels": ["Not sarcastic"]}]
    texts = ["Lovely", "Rain"]
    data = {"audio": "/data/upload/1/0f0f0f0f-talk.wav"}
    results = [("label", region) for region in regions]
    results += [
        ("transcription", {"start": r["start"], "end": r["end"], "text": [t]})
        for r, t in zip(regions, texts, strict=True)
    ]
    tasks = {
        "full": {"id": 7, "data": data, "annotations": [annotation(1, *results)]},
        "short": {"id": 7, **data, "label": regions, "transcription": texts, "annotator": 1, "annotation_id": 1},
    }
    corpus = read({"export.json": json.dumps([tasks[export]]), "talk.wav": "x"})
    assert (column(corpus, "id"), column(corpus, "utterance")) == (["7_1", "7_2"], ["Rain", "Lovely"])
    assert (column(corpus, "sarcasm"), column(corpus, "clip_span")) == ([0, 1], [[1, 2], [4, 5.5]])
    assert column(corpus, "clip") == ["talk.wav"] * 2


def test_a_tier_of_words_is_joined_at_its_pauses(tmp_path):
    grid = pympi.TextGrid(xmax=6)
    words = grid.add_tier("Ann - words")
    for start, word in [(0, "oh"), (0.5, "good"), (3, "rain")]:
        words.add_interval(start, start + 0.4, word)
    grid.add_tier("stress").add_interval(0.5, 0.7, "H*")
    grid.to_file(str(tmp_path / "a.TextGrid"))
    lines = read_lines(tmp_path / "a.TextGrid", "auto", [])
    assert [(line.speaker, line.text, line.columns) for line in lines] == [
        ("Ann", "oh good", {"stress": "H*"}),
        ("Ann", "rain", {}),
    ]

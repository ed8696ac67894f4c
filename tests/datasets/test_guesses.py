"""Guesses that the data can contradict, and layouts in which a row is not simply a sample."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from pipeline.datasets import cells
from pipeline.datasets.corpora import read_dataset
from pipeline.messages.errors import DeadpanError
from tests.datasets.test_labels import labels, table
from tests.datasets.test_table_shapes import column
from tests.support import make_clip

TURNS = ["It's cold, isn't it?", 'Truly "tropical".', "Take my coat."]
CONTEXTS = [[], TURNS[:1], TURNS[:2]]
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5000\n"


@pytest.mark.parametrize("header", ["act", "Session", "chapter", "show"])
@pytest.mark.parametrize("turn", ["turn", "take"])
def test_a_column_that_changes_from_turn_to_turn_names_no_dialogue(read, header, turn):
    rows = "".join(f"{n // 4},{n % 4},{act},line {n},{n % 2}\n" for n, act in enumerate("11211312"))
    corpus = read(f"dialogue,{turn},{header},text,label\n{rows}")
    assert list(map(len, column(corpus, "context"))) == [0, 1, 2, 3] * 2


def test_the_chapters_of_a_book_do_and_that_can_be_overruled(read):
    play = "chapter,dialogue,text,label\n1,1,a,0\n1,1,b,1\n2,1,c,0\n2,1,d,1\n"
    assert column(read(play), "context") == [[], ["a"], [], ["c"]]
    assert column(read(play, columns={"dialogue": "none,dialogue"}), "context")[2] == ["a", "b"]


@pytest.mark.parametrize(
    "folders", [("s01", "s02"), ("Ses01F", "Ses02M"), ("speaker_a", "speaker_b"), ("bo", "joy"), ("01", "02")]
)
def test_speakers_folders_are_no_classes(read, folders):
    files = {f"{folder}/{name}.txt": "Hi" for folder in folders for name in ("7Wa", "8Tb")}
    with pytest.raises(DeadpanError, match="--name-pattern"):
        read(files, "emotion")
    corpus = read(files, "emotion", name_pattern="{speaker}/?{label:1}*", label_codes=["W=anger", "T=sadness"])
    assert labels(corpus, "emotion") == ["anger", "sadness"] * 2 and column(corpus, "speaker")[::2] == list(folders)


def test_columns_from_the_names_of_a_tables_clips(read):
    corpus = read(
        "clip,text\nall/1001_A_HAP.wav,a\nall/1002_B_SAD.wav,b\n", "emotion", name_pattern="{speaker}_*_{label}"
    )
    assert (column(corpus, "speaker"), labels(corpus, "emotion")) == (["1001", "1002"], ["hap", "sad"])
    with pytest.raises(DeadpanError, match="does not fit"):
        read({}, "emotion", name_pattern="{label}-*")


def votes(*answers, header="worker_id"):
    rows = [f'Line {n},R{rater},"{cell}"\n' for n, line in enumerate(answers) for rater, cell in enumerate(line)]
    return f"text,{header},label\n" + "".join(sorted(rows, key=lambda row: row.split(",")[1]))


@pytest.mark.parametrize(
    ("task", "answers", "expected", "agreement"),
    [
        ("sarcasm", [["yes", 0, "TRUE"], [0, "?", "no"]], [1, 0], ["0.67", "1"]),
        ("strength", [[0.5, 1.5], [2.5, 2.0]], [1.0, 2.25], [None, None]),
        ("emotion", [["joy;fear", "joy", "joy;anger"], ["fear"] * 3], [["joy"], ["fear"]], ["0.33", "1"]),
    ],
)
def test_a_row_for_each_rater_is_a_vote(read, task, answers, expected, agreement):
    corpus = read(votes(*answers), task)
    assert labels(corpus, task) == expected
    assert [columns.get("agreement") for columns in column(corpus, "other_columns")] == agreement


def test_a_tie_is_no_label_and_votes_can_be_overruled(read):
    with pytest.raises(DeadpanError, match="raters are tied"):
        read(votes([1, 0], [1, 1]))
    assert labels(read(votes([1, 0], [1, 1]), on_missing_label="drop")) == [1]
    assert len(read(votes([1, 0], [1, 1]), columns={"rater": "none"}).samples) == 4
    assert labels(read(votes([1, 1, 0], header="Who"), columns={"rater": "Who"})) == [1]


def test_votes_under_no_known_name_are_pointed_out(read):
    assert "--column rater=Who" in read(votes([1, 1, 0], [0, 0, 0], header="Who")).notes[0]
    with pytest.raises(DeadpanError, match="--column rater=row"):
        read("id,text,label\n1,Hi,1\n1,Hi,1\n1,Hi,0\n")
    assert labels(read({}, columns={"rater": "row"})) == [1]


def test_votes_that_a_record_lists(read):
    answers = [{"annotator": name, "label": label} for name, label in zip("abc", [0, 1, 1], strict=True)]
    assert labels(read({"s.json": [{"id": 1, "text": "Hi", "answers": answers}]})) == [1]


def test_votes_keep_a_dialogues_repeated_lines_apart(read):
    rows = "".join(f"1,{text},{rater},{n % 2}\n" for rater in "AB" for n, text in enumerate(["No.", "Yes.", "No."]))
    assert column(read(f"dialogue,text,annotator,label\n{rows}"), "context") == [[], ["No."], ["No.", "Yes."]]
    shared_out = "id,text,annotator,label\n1,No.,A,1\n2,No.,B,0\n3,Hi,A,0\n4,Ho,B,1\n5,Hm,A,1\n"
    assert len(read(shared_out).samples) == 5


@pytest.mark.parametrize("kind", [list, np.array, json.dumps])
@pytest.mark.parametrize("header", ["dialog", "utterances", "text"])
def test_lists_in_cells_are_dialogues(read, kind, header):
    frame = pd.DataFrame([{header: kind(TURNS), "speakers": kind(["A", "B", "A"]), "label": kind([0, 1, 0])}] * 2)
    corpus = read(frame.to_csv())
    assert (column(corpus, "context"), labels(corpus)) == (CONTEXTS * 2, [0, 1, 0] * 2)
    assert column(corpus, "speaker")[:2] == ["A", "B"]


def test_other_lists_in_cells(read):
    records = [{"text": text, "label": n % 2} for n, text in enumerate(TURNS)]
    assert column(read(pd.DataFrame([{"turns": np.array(records)}]).to_csv()), "context") == CONTEXTS
    for kind in (tuple, lambda values: list(np.array(values))):
        frame = pd.DataFrame([{"text": kind(TURNS), "label": kind([0, 1, 0])}])
        assert column(read(frame.to_csv()), "context") == CONTEXTS
    assert column(read("text,label\nHi ||| Ho,0 1\n"), "turns") == [["Hi"], ["Hi", "Ho"]]
    assert column(read(pd.DataFrame([{"text": TURNS, "label": 1}]).to_csv()), "turns") == [TURNS]
    assert column(read(pd.DataFrame([{"text": ["Oh", "joy"], "label": 1}]).to_csv()), "turns") == [["Oh joy"]]
    assert column(read("text,label\nHi <s> Ho,1\n", turn_separator="<s>"), "turns") == [["Hi", "Ho"]]
    with pytest.raises(DeadpanError, match="row 3: the list under `text` is broken"):
        read("text,label\n['a b' 'c'],[0 1]\n['d e' 'f,[0 1]\n")
    with pytest.raises(DeadpanError, match="row 3: it has 3 turns, and 2 values under `label`"):
        read(pd.DataFrame({"text": [TURNS] * 2, "label": [[0, 1, 0], [0, 1]]}).to_csv())


def test_files_whose_lines_belong_together(read):
    files = {
        f"{part}_{name}.txt": text
        for part in ("train", "val")
        for name, text in [("text", "a, b\nc\n"), ("labels", "1\n0")]
    }
    corpus = read(files, files=list(files))
    assert (column(corpus, "utterance"), labels(corpus)) == (["a, b", "c"] * 2, [1, 0] * 2)
    assert column(corpus, "split") == ["train", "train", "valid", "valid"]
    with pytest.raises(DeadpanError, match=r"val_labels\.txt has 1, val_text\.txt has 2"):
        read({"val_labels.txt": "1\n"}, files=list(files))
    corpus = read({"d.txt": "Hi __eou__ Ho __eou__\nHm __eou__\n", "d.label": "0 1 \n1 \n"}, files=["d.txt", "d.label"])
    assert (column(corpus, "turns"), labels(corpus)) == ([["Hi"], ["Hi", "Ho"], ["Hm"]], [0, 1, 1])


KEYED = {f"u{n}": {"said": {"text": f"line {n}"}, "label": n % 2} for n in (10, 1, 2)}
FLAT = {key: {"text": turn["said"]["text"], "label": turn["label"]} for key, turn in KEYED.items()}


@pytest.mark.parametrize(
    ("content", "turns"),
    [
        ({"d1": FLAT, "d2": FLAT}, None),
        ({"one": {"d1": FLAT}, "two": {"d1": FLAT}}, None),
        ({show: {"kitchen": {"cast": {"A": {"age": 3}}, "utterances": FLAT}} for show in ("one", "two")}, None),
        ({"one": {name: {"cast": {"A": {"age": 3}}, "talk": FLAT} for name in ("s1", "s2")}}, None),
        ({"version": 2, "data": [{"talk": FLAT}, {"talk": FLAT}]}, "data.talk"),
        ({"one": {"a": {"talk": KEYED}}, "two": {"a": {"talk": KEYED}}}, "*.*.talk"),
    ],
)
def test_turns_that_are_filed_by_key(read, content, turns):
    corpus = read({"s.json": content}, turns=turns)
    assert column(corpus, "context") == [[], ["line 1"], ["line 1", "line 2"]] * 2


def test_an_empty_turn(read):
    turns = "dialogue,text,label\n1,a,0\n1, ,{}\n1,b,1\n"
    assert column(read(turns.format("")), "turns") == [["a"], ["a", "b"]]
    with pytest.raises(DeadpanError, match=r"row 3: `text` is empty.*--on-missing-label drop"):
        read(turns.format(1))
    assert column(read(turns.format(1), on_missing_label="drop"), "turns") == [["a"], ["a", "b"]]


def test_columns_by_position(read):
    by_position = {"columns": {"text": "2", "label": "1"}}
    assert labels(read("sarcastic;Oh, joy\nno;Hi, you\n", **by_position)) == [1, 0]
    assert labels(read("label,text\n1,a\n0,b\n", **by_position)) == [1, 0]
    with pytest.raises(DeadpanError, match="--header true or --header false"):
        read("Urteil,Satz\n1,a\n0,b\n", **by_position)
    assert labels(read({}, header=True, **by_position)) == [1, 0]


def test_names_of_splits(read):
    rows = "text,label,split\na,1,Training set\nb,0,devel\nc,1,test_1\nd,0,Test2\n"
    assert column(read(rows), "split") == ["train", "valid", "test", "test"]
    assert column(read(rows, split_names=["test2=", "test_1=valid"]), "split") == ["train", "valid", "valid"]
    files = {"s.csv": "text,label\na,1\n", "eval.csv": "text,label\nb,0\n"}
    assert column(read(files, split_names=["s=train", "eval=test"]), "split") == ["train", "test"]


@pytest.mark.parametrize("empty", ["", "-1", "?"])
@pytest.mark.parametrize("policy", ["fail", "drop"])
def test_two_labelled_lines_do_not_become_the_test_part(read, empty, policy):
    files = {"train.csv": table([0, 1] * 5), "test.csv": table([1, 0] + [empty] * 8)}
    assert labels(read(files, on_missing_label=policy))[10:] == [None] * 10
    real = read(files, on_missing_label="drop", test_labels="real", label_codes=["-1="])
    assert labels(real)[10:] == [1, 0]


@pytest.mark.parametrize(
    ("scores", "scale", "expected"),
    [
        ([1, 9, 5], None, [-1, 1, 0]),
        ([1, 5, 3], None, [None] * 3),
        ([1, 7] * 10, None, [None] * 20),
        ([0, 80], None, [None] * 2),
        (["good", "bad"], None, [None] * 2),
        ([1, 5, 3], "1..5", [-1, 1, 0]),
        ([-3, 1.5], "-3..3", [-1, 0.5]),
    ],
)
def test_a_valences_scale_is_shown_by_its_scores_or_is_stated(read, scores, scale, expected):
    corpus = read("text,label,valence\n" + "".join(f"a,1,{score}\n" for score in scores), valence_scale=scale)
    assert column(corpus, "valence") == expected
    assert any("valence is not used" in note for note in corpus.notes) == (None in expected)


@pytest.mark.parametrize("typo", ["complant", "complaintt", "compliant", "complaint."])
def test_a_label_that_is_a_typo_away_from_a_class(read, typo):
    written = table(["complaint", "praise"] * 3 + [typo])
    with pytest.raises(DeadpanError, match=f"row 8.*--label-code {typo}=complaint"):
        read(written, "topic")
    assert labels(read(written, "topic", label_codes=[f"{typo}={typo}"]), "topic")[-1] == typo


@pytest.mark.parametrize(
    "pair", [("sad", "mad"), ("level1", "level2"), ("type_a", "type_b"), ("12", "21"), ("a+", "a")]
)
def test_classes_that_are_only_alike(read, pair):
    assert set(labels(read(table([pair[0]] * 6 + [pair[1]]), "topic"), "topic")) == set(pair)


@pytest.mark.parametrize(
    "text",
    [
        "She was *yelling* at him.",
        "Stop *whispering*!",
        "He *laughs* at everything.",
        "*Screaming* is no answer.",
        "The kids *giggled* all night.",
        "It works (theoretically) well.",
        "Bring an instrument (music stand included) today.",
        "We saw a film (Silence of the Lambs) there.",
        "My team (Thunder) lost.",
    ],
)
def test_spoken_words_stay(read, text):
    assert column(read(f'text,label\n"{text}",1\n'), "utterance") == [text]


def test_directions_go_unless_the_text_is_kept(read):
    written = "text,label\nOh great *sigh*,1\nSure *rolls eyes* why not,1\nFine (in a sarcastic voice) then,1\n"
    assert column(read(written), "utterance") == ["Oh great", "Sure why not", "Fine then"]
    assert column(read(written, keep_text=True), "utterance")[0] == "Oh great *sigh*"


def test_transcripts_in_another_tree(read):
    clips = {f"wav/{name}/1.wav": name for name in ("ann", "bo")}
    files = {"s.csv": "path,label\nwav/ann/1.wav,1\nwav/bo/1.wav,0\n", "txt/ann/1.lab": "Hi\nthere\n"} | clips
    with pytest.raises(DeadpanError, match="row 3: it has no text and no transcript"):
        read(files)
    assert column(read({"txt/bo/1.wav.txt": "Ho"}), "utterance") == ["Hi there", "Ho"]
    named = "text,label\ntxt/ann/1.lab,1\nSee a.txt,0\n"
    assert column(read(named), "utterance") == ["Hi there", "See a.txt"]
    listed = {"s.csv": "id,label\na,1\nb,0\n", "text": "b Oh, no\na.wav|Yes\n"}
    assert column(read(listed, transcripts="text"), "utterance") == ["Yes", "Oh, no"]


@pytest.mark.parametrize(
    ("written", "rate", "expected"),
    [("00:00:01:12", 24, 1.5), ("00:01:00;02", 30000 / 1001, 60.06), ("01:00:00:00", 24000 / 1001, 3603.6)],
)
def test_timecodes(written, rate, expected):
    assert cells.seconds(written, rate) == pytest.approx(expected)


def test_frames_are_counted_at_the_videos_rate(read, tmp_path):
    make_clip(tmp_path / "e.mp4", 2, fps=12)
    frames = "text,label,clip,start_frame,end_frame\na,1,e.mp4,6,12\nb,0,e.mp4,12,18\n"
    assert column(read(frames), "clip_span") == [[0.5, 1], [1, 1.5]]
    assert column(read(frames, frame_rate=24), "clip_span")[0] == [0.25, 0.5]
    with pytest.raises(DeadpanError, match="only 12 frames"):
        read("text,label,clip,start,end\na,1,e.mp4,00:00:00:20,00:00:01:00\n")


@pytest.mark.parametrize("export", ["full", "short"])
def test_label_studios_ranges_of_frames(read, export):
    ranges = [{"ranges": [{"start": start, "end": start + 9}]} for start in (101, 21)]
    marks = [{**place, "timelinelabels": [name]} for place, name in zip(ranges, ["yes", "no"], strict=True)]
    task = {"id": 1, "annotation_id": 1, "annotator": 1, "video": "e.mp4", "label": marks, "transcription": ["b", "a"]}
    if export == "full":
        texts = [{**place, "text": [text]} for place, text in zip(ranges, "ba", strict=True)]
        result = [{"from_name": n, "value": v} for n, each in [("label", marks), ("text", texts)] for v in each]
        task = {"id": 1, "data": {"video": "e.mp4"}, "annotations": [{"result": result}]}
    corpus = read({"s.json": [task]}, frame_rate=10)
    assert (column(corpus, "clip_span"), labels(corpus)) == ([[2, 3], [10, 11]], [0, 1])


def text_grid(tier, intervals):
    rows = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "xmin = -2", "xmax = 9", "tiers? <exists>"]
    rows += ["size = 1", "item []:", "item [1]:", 'class = "IntervalTier"', f'name = "{tier}"', "xmin = -2", "xmax = 9"]
    rows.append(f"intervals: size = {len(intervals)}")
    for number, (start, end, text) in enumerate(intervals, 1):
        rows += [f"intervals [{number}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{text}"']
    return "\n".join([*rows, ""])


def lines_in(tmp_path, content):
    (tmp_path / "e.TextGrid").write_text(content)
    return [(sample.utterance, sample.clip_span) for sample in read_dataset(tmp_path, keep_unlabelled=True)[0].samples]


def test_a_negative_time_keeps_its_sign(tmp_path):
    intervals = [(-2, -1, "Too early"), (-0.5, 3, 'Say ""hi""! 1 2'), (3, "4e0", "Later on")]
    assert lines_in(tmp_path, text_grid("text", intervals)) == [('Say "hi"! 1 2', [0, 3]), ("Later on", [3, 4])]


@pytest.mark.parametrize("mark", ["sil", "sp", "<eps>", "<p:>", "#", "{SL}", "<SIL>"])
def test_an_aligners_silence_is_no_word(tmp_path, mark):
    intervals = [(0, 1, mark), (1, 2, "oh"), (2, 2.1, mark), (2.1, 3, "good"), (3, 5, mark), (5, 6, "bye")]
    assert lines_in(tmp_path, text_grid("words", intervals)) == [("oh good", [1, 3]), ("bye", [5, 6])]


@pytest.mark.parametrize("name", ["s.csv", "s.parquet", "s.xlsx", "sarcasm_data.json", "mustard.pkl", "yes/a.txt"])
def test_a_git_lfs_pointer_is_named(read, name):
    with pytest.raises(DeadpanError, match=f"{name}: it is a Git LFS pointer.*git lfs pull"):
        read({name: POINTER, "no/b.txt": "Hi"} if "/" in name else {name: POINTER})


def test_a_split_that_is_a_pointer_is_not_passed_over(read):
    with pytest.raises(DeadpanError, match=r"train\.csv: it is a Git LFS pointer"):
        read({"train.csv": POINTER, "test.csv": table([0, 1])})


@pytest.mark.parametrize("kind", ["texts", "categories", "lists"])
def test_a_small_parquet_file_that_unpacks_to_gigabytes_is_refused_first(tmp_path, kind):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 10_000_000])
    texts = pa.ListArray.from_arrays([0, 1000], repeated) if kind == "lists" else repeated
    content = pa.table({"text": texts, "label": [1] * len(texts)})
    options = {"dictionary_pagesize_limit": 1 << 30, "write_statistics": False, "store_schema": kind == "categories"}
    pq.write_table(content, tmp_path / "s.parquet", compression="zstd", **options)
    assert (tmp_path / "s.parquet").stat().st_size < 20_000
    allocated = pa.default_memory_pool().total_bytes_allocated()
    with pytest.raises(DeadpanError, match="over the limit of 256 MB"):
        read_dataset(tmp_path)
    assert pa.default_memory_pool().total_bytes_allocated() - allocated < 200 << 20


def book_with_one_long_text(rows):
    """Excel stores each distinct text once, in `sharedStrings.xml`."""
    book, plain, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [["text", "label"], *[[0, 1]] * rows]:
        book.active.append(row)
    book.save(plain)
    part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).decode().replace('t="n"><v>0<', 't="s"><v>0<').replace("</Types>", part))
        new.writestr("xl/sharedStrings.xml", f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{"x " * 500_000}</t></si></sst>')
    return packed.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        lambda: {"s.xlsx": book_with_one_long_text(2000)},
        lambda: {"s.json": [{"notes": "x " * 500_000, "turns": [{"text": "a", "label": 1}] * 2000}]},
    ],
)
def test_other_files_that_repeat_one_long_text_are_refused_too(read, files):
    files = files()
    tracemalloc.start()
    try:
        with pytest.raises(DeadpanError, match="over the limit of 256 MB"):
            read(files)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()

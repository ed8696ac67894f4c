"""Corpora as they are published: nested, sharded, renumbered, or with no table at all."""

import shutil
from datetime import time, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from tests.datasets.test_table_shapes import column, save_book
from tests.support import DEMO

FIRST = [{"speaker": "Ann", "text": "Rain", "label": 0}, {"speaker": "Bo", "text": "Lovely", "label": 1}]
SECOND = [{"speaker": "Bo", "text": "Snow", "label": 0}]


def files(*names):
    return {name: name for name in names}


@pytest.mark.parametrize(
    "content",
    [
        [{"id": "a", "turns": FIRST}, {"id": "b", "turns": SECOND}],
        [FIRST, SECOND],
        {"a": FIRST, "b": SECOND},
        {"version": 2, "data": [{"dialog": FIRST}, {"dialog": SECOND}]},
        {
            "season": 1,
            "episodes": [
                {"episode": n, "scenes": [{"scene_id": 1, "utterances": turns}]}
                for n, turns in enumerate([FIRST, SECOND])
            ],
        },
        {"a": {"Dialog": dict(zip("xy", FIRST, strict=True))}, "b": {"Dialog": {"z": SECOND[0]}}},
        [
            {"dialog": ["Rain", "Lovely"], "speakers": ["Ann", "Bo"], "label": [0, 1]},
            {"dialog": ["Snow"], "speakers": ["Bo"], "label": [0]},
        ],
        [
            {
                "utterance": {"text": turn["text"], "speaker": turn["speaker"]},
                "labels": {"sarcasm": turn["label"]},
                "context": before,
            }
            for turn, before in zip(FIRST + SECOND, [[], FIRST[:1], []], strict=True)
        ],
    ],
)
def test_nested_json(read, content):
    corpus = read({"s.json": content})
    assert column(corpus, "turns") == [["Rain"], ["Rain", "Lovely"], ["Snow"]]
    assert (column(corpus, "sarcasm"), column(corpus, "speaker")) == ([0, 1, 0], ["Ann", "Bo", "Bo"])
    assert column(corpus, "context_speakers") == [[], ["Ann"], []]


def test_a_dialogues_label_is_that_of_its_last_turn(read):
    turns = [{"speaker": "Ann", "text": "Rain"}, {"speaker": "Bo", "text": "Lovely"}]
    (sample,) = read({"s.jsonl": {"id": "d7", "conversation": turns, "label": "SARCASM"}}).samples
    assert (sample.id, sample.turns, sample.speaker, sample.labels) == ("d7", ["Rain", "Lovely"], "Bo", {"sarcasm": 1})


def test_parquet_shards_with_named_classes(read, tmp_path):
    about = '{"info": {"features": {"label": {"_type": "ClassLabel", "names": ["joy", "fear"]}}}}'
    shards = {"train-00000-of-00002": 0, "train-00001-of-00002": 1, "test-00000-of-00001": -1}
    for number, (name, label) in enumerate(shards.items()):
        audio = [{"bytes": b"RIFF", "path": f"{number}.wav"}]
        table = pa.table({"sentence": [name], "label": [label], "audio": audio}, metadata={"huggingface": about})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    corpus = read(files("wav/1.wav"), "emotion")
    assert [sample.labels.get("emotion") for sample in corpus.samples] == ["joy", "fear", None]
    assert column(corpus, "id") == ["train_1", "train_2", "test_1"] and column(corpus, "clip")[1] == "wav/1.wav"
    assert not corpus.unused and any("`audio.bytes`" in note for note in corpus.notes)


def test_a_parquet_file_counts_unpacked(read, tmp_path, monkeypatch):
    pq.write_table(pa.table({"text": ["word " * 2000] * 200, "label": [1] * 200}), tmp_path / "s.parquet")
    monkeypatch.setattr("pipeline.datasets.tables.table.MAX_TABLE_BYTES", 1 << 20)
    with pytest.raises(DeadpanError, match="over the limit"):
        read({})
    with pytest.raises(DeadpanError, match="not a readable Parquet file"):
        read({"s.parquet": "PAR1"})


def test_merged_cells_hold_for_each_of_their_rows(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [["My notes"], ["text", "label", "speaker", "show"], ["a", 1, "Ann", "X"], ["b"], ["c", 0, "Bo"]]:
        book.active.append(row)
    for cells in ("A1:D1", "B3:B4", "C3:C4", "D3:D5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "s.xlsx")
    found = [(sample.labels["sarcasm"], sample.speaker, sample.show) for sample in read({}).samples]
    assert found == [(1, "Ann", "X"), (1, "Ann", "X"), (0, "Bo", "X")]


@pytest.mark.parametrize(
    "table",
    [
        "dialogue,text,label\n1,a,0\n,b,1\n2,c,0\n,d,1\n",
        "Movie,conversation_id,text,label\nUp,1,a,0\nUp,1,b,1\nJaws,1,c,0\nJaws,1,d,1\n",
        "show,dialogue,turn,text,label\nX,1,1,a,0\nX,1,2,b,1\nY,1,3,c,0\nY,1,4,d,1\n",
        "Episode,Scene,text,label\n1,1,a,0\n1,1,b,1\n2,1,c,0\n2,1,d,1\n",
        "Texts,conv_ids,Labels\na,1,0\nb,1,1\nc,2,0\nd,2,1\n",
    ],
)
def test_where_a_dialogue_ends(read, table):
    assert column(read(table), "context") == [[], ["a"], [], ["c"]]


def test_dialogue_numbers_that_start_again_under_no_known_column(read):
    corpus = read("dialogue,text,label\n" + "".join(f"{d},line {n},{n % 2}\n" for n, d in enumerate("11221122")))
    assert [len(context) for context in column(corpus, "context")] == [0, 1] * 4
    table = "Folge,dialogue,turn,text,label\n1,1,1,a,0\n1,1,2,b,1\n2,1,1,c,0\n2,1,2,d,1\n"
    with pytest.raises(DeadpanError, match="--column dialogue=OTHER,dialogue"):
        read(table)
    assert column(read(table, columns={"dialogue": "Folge,dialogue"}), "context") == [[], ["a"], [], ["c"]]


@pytest.mark.parametrize(
    "table",
    [
        "text,label,clip,start,duration\na,0,e.wav,1,2\nb,1,e.wav,64.5,1.5\n",
        "text,label,recording_id,onset,dur\na,0,e,1,2\nb,1,e,64.5,1.5\n",
        "text,label,file,start_ms,end_ms\na,0,e.wav,1000,3000\nb,1,e.wav,64500,66000\n",
        "text,label,file,StartTime,EndTime\na,0,e.wav,0:00:01:000,0:00:03:000\nb,1,e.wav,0:01:04:500,0:01:06:000\n",
        "Begin Time - hh:mm:ss.ms,Begin Time - msec,End Time - msec,text,label\n"
        "0:01,1000,3000,a,0\n1:04.5,64500,66000,b,1\n",
        "text,label,start,end\na,0,1,3\nb,1,64.5,66\n",
    ],
)
def test_spans_in_a_recording(read, table):
    corpus = read({"s.csv": table, "e.wav": "x"})
    assert (column(corpus, "clip"), column(corpus, "clip_span")) == (["e.wav"] * 2, [[1, 3], [64.5, 66]])


def test_times_that_cannot_be_read_do_not_give_each_line_the_whole_recording(read):
    table = (
        "text,label,clip,start_time,end_time\na,0,e.wav,00:00:01:12,00:00:02:03\nb,1,e.wav,00:00:03:00,00:00:04:00\n"
    )
    with pytest.raises(DeadpanError, match="--column start=none"):
        read(table)
    assert column(read(table, columns={"start": "none"}), "clip_span") == [None, None]


@pytest.mark.parametrize("number_format", ["h:mm", "hh:mm:ss"])
def test_minutes_that_a_spreadsheet_took_for_hours(read, tmp_path, number_format):
    rows = [["text", "label", "clip", "start", "end"], ["a", 0, "e.wav", time(1, 5), time(1, 8)]]
    rows.append(["b", 1, "e.wav", time(23, 58), timedelta(hours=24, minutes=1)])
    save_book(tmp_path / "s.xlsx", {"a": rows}, dict.fromkeys(["D2", "E2", "D3"], number_format))
    assert column(read({}), "clip_span") == [[65, 68], [1438, 1441]]


def test_a_users_own_folds(read):
    assert column(read("text,label,Fold\na,0,fold 10\nb,1,Fold 2\nc,0,2\n"), "fold") == [1, 0, 0]
    assert column(read("text,label,fold\na,0,train\nb,1,test\n"), "split") == ["train", "test"]
    with pytest.raises(DeadpanError, match="--column fold=none"):
        read(table := "text,label,fold\na,0,-1\nb,1,0\n")
    assert column(read(table, columns={"fold": "none"}), "fold") == [None, None]


def test_the_split_of_the_clips_folders(read):
    corpus = read({"s.csv": "id,text,label\na,Hi,1\nb,Ho,0\n", **files("Train/pos/a.wav", "test/neg/b.wav")})
    assert column(corpus, "split") == ["train", "test"] and corpus.protocol == "fixed"


@pytest.mark.parametrize(
    ("cells", "present", "found"),
    [
        (["D:\\lab\\ann\\1.wav", "D:\\lab\\bo\\1.wav"], ["x/ann/1.wav", "x/bo/1.wav"], ["x/ann/1.wav", "x/bo/1.wav"]),
        (["/lab/ann/1.wav", "/lab/bo/1.wav"], ["ann/1.wav"], ["ann/1.wav", "/lab/bo/1.wav"]),
        (
            ["/data/local-files/?d=in/a%20b.wav", "/data/upload/3/0a1b2c3d-c.wav"],
            ["a b.wav", "c.wav"],
            ["a b.wav", "c.wav"],
        ),
        (["lines/1.wav", "lines/2.wav"], ["lines/1.wav", "contexts/2.wav"], ["lines/1.wav", "lines/2.wav"]),
        (["7.wav", "lines/8"], ["lines/007.wav", "lines/008.flac"], ["lines/007.wav", "lines/008.flac"]),
        (["7.wav", "07.wav"], ["07.wav"], ["7.wav", "07.wav"]),
    ],
)
def test_a_path_is_found_by_its_ending_and_never_another_lines(read, cells, present, found):
    table = "text,label,audio\n" + "".join(f"line {n},{n},{cell}\n" for n, cell in enumerate(cells))
    assert column(read({"s.csv": table, **files(*present)}), "clip") == found


@pytest.mark.parametrize(
    ("table", "clips"),
    [
        ("season,episode,line_no,text,label\n1,2,3,a,0\n1,2,4,b,1\n", ["S01E02_L03.mp4", "S01E02_L04.mp4"]),
        ("id,text,label\n1,a,0\n2,b,1\n", ["clip_001.wav", "clip_002.wav"]),
        ("id,orig_id,text,label\n1,2,a,0\n2,3,b,1\n", ["2.wav", "3.wav"]),
        ("talk,segment,text,label\nx-Y,1,a,0\nx-Y,2,b,1\n", ["x-Y/1.mp4", "x-Y/2.mp4"]),
        ("dialog_id,utt_id,src_dialog_id,src_utt_id,text,label\n1,0,1,1,a,0\n1,1,1,2,b,1\n", ["1_1.wav", "1_2.wav"]),
    ],
)
def test_clip_names_are_inferred_from_the_columns(read, table, clips):
    assert column(read({"s.csv": table, **files(*clips)}), "clip") == clips


def test_two_numberings_that_both_find_clips_are_refused_until_one_is_named(read):
    table = "Dialogue_ID,Utterance_ID,Old_Dialogue_ID,Old_Utterance_ID,text,label\n0,0,0,1,a,0\n0,1,0,2,b,1\n"
    written = {"s.csv": table, **files(*(f"dia0_utt{n}.mp4" for n in range(3)))}
    template = "dia{Old_Dialogue_ID}_utt{Old_Utterance_ID}"
    with pytest.raises(DeadpanError, match="--clip-name") as caught:
        read(written)
    assert template in str(caught.value)
    assert column(read(written, clip_name=template), "clip") == ["dia0_utt1.mp4", "dia0_utt2.mp4"]
    with pytest.raises(DeadpanError, match="the columns are Dialogue_ID"):
        read(written, clip_name="{Scene}")


def test_a_missing_clip_is_not_replaced_by_that_of_another_split(read):
    table = "Dialogue_ID,Utterance_ID,text,label\n0,0,a,0\n0,1,b,1\n"
    corpus = read({"dev.csv": table, **files("dev/dia0_utt0.mp4", "train/dia0_utt0.mp4", "train/dia0_utt1.mp4")})
    assert column(corpus, "clip") == ["dev/dia0_utt0.mp4", None]


def test_a_folder_for_each_class(read, tmp_path):
    clips = ["wav/test/Not sarcastic/1.wav", "wav/train/Sarcastic/1.wav"]
    with pytest.raises(DeadpanError, match=r"2 clips have no transcript.*`deadpan lines"):
        read(files(*clips))
    corpus = read({clip.replace(".wav", ".txt"): f"Line\n{n}" for n, clip in enumerate(clips)})
    assert (column(corpus, "clip"), column(corpus, "utterance")) == (clips, ["Line 0", "Line 1"])
    assert (column(corpus, "sarcasm"), column(corpus, "split"), corpus.unused) == ([0, 1], ["test", "train"], [])


def test_texts_in_folders_of_speakers_and_classes(read):
    written = {"ann/red/a.txt": "One", "bo/blue/b.txt": "Two"}
    with pytest.raises(DeadpanError, match=r"folder_1, folder_2.*--column label=folder_2"):
        read(written, "colour")
    corpus = read(written, "colour", columns={"label": "folder_2", "speaker": "folder_1"})
    assert (column(corpus, "colour"), column(corpus, "speaker")) == (["red", "blue"], ["ann", "bo"])


def test_a_named_file_is_read_or_refused_in_mustards_layout(tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / "copy", ignore=shutil.ignore_patterns("*.mp4"))
    original = (folder / "sarcasm_data.json").read_text()
    (folder / "fixed").mkdir()
    for name in ("fixed/sarcasm_data.json", "edited.json"):
        (folder / name).write_text(original.replace("demo_01", "edited_01"))
        corpus, format_ = read_dataset(folder, reading=Reading(files=[name]))
        assert (format_, corpus.samples[0].id, corpus.samples[0].fold) == ("mustard", "edited_01", 0)
    (folder / "more.csv").write_text("text,label\nHi,1\n")
    with pytest.raises(DeadpanError, match=r"more\.csv is named as the dataset.*--format table"):
        read_dataset(folder, "mustard", reading=Reading(files=["more.csv"]))
    assert len(read_dataset(folder, "table", reading=Reading(files=["more.csv"]))[0].samples) == 1

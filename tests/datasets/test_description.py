"""A folder's description, a second dataset beside the main one, and remedies that are pasted into a shell."""

import json
import re
import shutil
import subprocess
import sys
from itertools import pairwise

import pandas as pd
import pytest
from dvc.utils.hydra import apply_overrides

from pipeline.config.params import Params
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.data_params import Data
from pipeline.datasets.description import DESCRIPTION, read_description
from pipeline.datasets.other_corpora import read_other
from pipeline.datasets.read_options import Reading, parse_options
from pipeline.messages.errors import DeadpanError
from pipeline.storage.manifest import read_manifest
from tests.support import ROOT, invoke, make_clip, table_rows, write_table
from tests.tiny_encoders import pretrained

MANUAL = (ROOT / "docs" / "tables.md").read_text()
CODES = ["0=neutral", "1=positive", "2=negative"]
AS_CODED = ["neutral", "positive", "negative"]
AS_USUAL = ["negative", "neutral", "positive"]


def in_a_shell(line):
    """Returns the words that bash makes of a line."""
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, text=True, check=True)
    return printed.stdout.split("\0")[:-1]


def commands_in(message):
    return [in_a_shell(command)[1:] for command in re.findall(r"`(deadpan [^`]+)`", str(message))]


def checked(folder, *options):
    printed = invoke(["check", str(folder), "--json", "--quick", *options], catch_exceptions=False).stdout
    return [json.loads(line) for line in printed.splitlines()]


def block(language, containing):
    return next(text for text in re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL) if containing in text)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_the_manuals_command_writes_the_manuals_description(tmp_path):
    folder = write(tmp_path / "raw" / "survey", {"answers.csv": "Said,Verdict\nSo so,0\nFine,1\nAwful,2\n"})
    line = block("sh", "raw/survey").replace("deadpan", f"{sys.executable} -m pipeline.cli")
    subprocess.run(["bash", "-c", f"export PYTHONPATH={ROOT}; {line}"], cwd=tmp_path, check=True, capture_output=True)
    assert (folder / DESCRIPTION).read_text().split("\n", 1)[1] == block("yaml", "task: sentiment")
    assert [sample["sentiment"] for sample in checked(folder)] == AS_CODED
    assert [sample["sentiment"] for sample in checked(folder / "answers.csv")] == AS_CODED


def test_a_description_is_never_changed_and_an_option_overrules_it(tmp_path):
    description = "columns: {text: B}\non_missing_label: drop  # mine\n"
    write(tmp_path, {"s.csv": "A,B,label\na,b,1\nc,d,\n", DESCRIPTION: description})
    assert [sample["utterance"] for sample in checked(tmp_path)] == ["b"]
    assert [sample["utterance"] for sample in checked(tmp_path, "--column", "text=A")] == ["a"]
    assert "has no label" in str(invoke(["check", str(tmp_path), "--on-missing-label", "fail"]).exception)
    assert "make it say" in str(invoke(["check", str(tmp_path), "--column", "text=A", "--save"]).exception)
    assert (tmp_path / DESCRIPTION).read_text() == description


def test_values_stay_as_they_are_typed(tmp_path):
    write(tmp_path, {DESCRIPTION: "files: a.csv\nlabel_codes:\n  01: no\n  on: 1\n  9:\nvalence_scale: [-1, 1]\n"})
    description = read_description(tmp_path)
    assert description.codes == {"01": "no", "on": "1", "9": ""} and description.files == ["a.csv"]
    assert parse_options(description.as_options()).stated() == description.stated()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colums: {text: a}", "colums is unknown"),
        ("name_pattern: *-{label}", "quotes"),
        ("clip_name: {a}", "quotes"),
        ("a: &a [b]\nfiles: *a", "quotes"),
        ("label_codes: {a: 1, a: 0}", "not valid YAML"),
        ("valence_scale: 5", "like 1..5"),
        ("split_names: {a: tset}", "NAME=test"),
        ("- text", "`name: value` lines"),
    ],
)
def test_a_wrong_description_is_refused(tmp_path, text, message):
    with pytest.raises(DeadpanError, match=f"(?s){DESCRIPTION}.*{re.escape(message)}"):
        read_dataset(write(tmp_path, {"s.csv": "text,label\na,1\n", DESCRIPTION: text}))


def test_what_it_says_of_one_tasks_labels_is_not_used_for_another(tmp_path):
    description = "task: emotion\nlabel_codes: {0: joy, 1: fear}\n"
    write(tmp_path, {"s.csv": "text,label,sarcasm\na,0,1\nb,1,0\n", DESCRIPTION: description})
    assert [(s["sarcasm"], s["emotion"]) for s in checked(tmp_path, "--task", "sarcasm")] == [(1, "joy"), (0, "fear")]
    with pytest.raises(DeadpanError, match="says that the labels are of emotion"):
        checked(tmp_path, "--task", "irony")


def test_its_settings_count_in_the_fingerprint_and_its_comments_do_not(project):
    def fingerprint(description):
        write(project.raw / "own", {DESCRIPTION: description})
        return read_manifest(project.run("ingest").features)[1].fingerprint

    project.with_table(table_rows(4))
    assert fingerprint("keep_text: true") == fingerprint("keep_text: true  # why") != fingerprint("keep_text: false")


@pytest.fixture
def coded(project, monkeypatch):
    """A project whose own table needs codes, and a second table with the same headers."""
    monkeypatch.chdir(project.folder)
    write_table(project.raw / "an other" / "s.csv", table_rows(3, text="new {}".format, label=lambda n: n))
    project.with_table(table_rows(30, label=lambda n: n % 3))
    return project.set({"data.task": "sentiment", "data.label_codes": CODES})


@pytest.mark.parametrize(("choice", "expected"), [(0, AS_CODED), (1, AS_USUAL)])
def test_also_train_asks_whether_the_codes_hold_for_the_other_folder(coded, choice, expected):
    with pytest.raises(DeadpanError, match="can be read in two ways") as caught:
        coded.set({"data.also_train": ["an other"]}).run("ingest")
    invoke(commands_in(caught.value)[choice], catch_exceptions=False)
    samples, _ = read_manifest(coded.run("ingest").features)
    assert [sample.labels["sentiment"] for sample in samples if sample.corpus] == expected


def test_evaluate_asks_too(coded):
    coded.set({"models": ["lmf"], "train.epochs": 1, "split.folds": 2}).run().train()
    command = ["evaluate", "raw/an other", "--json"]
    invoke(commands_in(invoke(command).exception)[0], catch_exceptions=False)
    invoke(command, catch_exceptions=False)
    predictions = pd.read_csv(coded.reports / "evaluations" / "an other.csv")
    assert list(predictions.drop_duplicates("id")["label"]) == AS_CODED


@pytest.mark.parametrize(
    ("table", "main"),
    [
        ("text,label,gold\na,1,0\nb,0,1\n", {"columns": {"label": "gold"}}),
        ("text,reply,label\na,c,1\nb,d,0\n", {"columns": {"text": "reply"}}),
        ("text,label,valence\na,1,9\nb,0,2\n", {"valence_scale": [0, 10]}),
        ("text,label\na | c,1\nb,0\n", {"turn_separator": "|"}),
    ],
)
def test_any_setting_that_would_change_the_other_folder_is_asked_about(tmp_path, table, main):
    write(tmp_path, {"s.csv": table})
    with pytest.raises(DeadpanError, match="can be read in two ways") as caught:
        read_other(tmp_path, Reading(**main), "sarcasm", "own")
    invoke(commands_in(caught.value)[0], catch_exceptions=False)
    expected = read_dataset(tmp_path, reading=Reading(**main))[0].samples
    assert read_other(tmp_path, Reading(**main), "sarcasm", "own").samples == expected


def test_settings_that_do_not_fit_the_other_folder_are_not_applied(tmp_path):
    main = Reading(columns={"text": "Said"}, label_codes=["a=1", "b=0"], files=["x.csv"], clip_name="{Take}")
    corpus = read_other(write(tmp_path, {"s.csv": "text,label\nHi,1\nHo,0\n"}), main, "sarcasm")
    assert [sample.sarcasm for sample in corpus.samples] == [1, 0]
    with pytest.raises(DeadpanError, match="hold only for its own folder") as caught:
        read_other(write(tmp_path, {"s.csv": "Said,label,Take\nHi,a,1\nHo,b,2\n"}), main, "sarcasm")
    invoke(commands_in(caught.value)[0], catch_exceptions=False)
    assert [sample.sarcasm for sample in read_other(tmp_path, main, "sarcasm").samples] == [1, 0]


REMEDY = re.compile(r"(?:as in|say so with|what it means with data.label_codes or) (--.*?)(?:[.,;](?:\s|$)|$)", re.M)
NEUTRAL = "text,label\n" + "Hm,neutral\n" * 3


@pytest.mark.parametrize(
    ("files", "task", "name", "expected"),
    [
        ({"s.csv": "v1,Oh what joy,1\nv2,It is late,0\n"}, "sarcasm", "sarcasm", [1, 0]),
        ({"s.tsv": "sad\tOh, what a day\njoy\tIt's late\n"}, "emotion", "emotion", ["sad", "joy"]),
        ({"s.csv": "Target sentence,response,label\na,b,1\n"}, "sarcasm", "utterance", ["a"]),
        ({"s.csv": "text,label,split\na,1,train\nb,0,Ann's (held out)\n"}, "sarcasm", "split", ["train", "test"]),
        ({"s.csv": "text,label\na,not sarcastic\nb,not sarcastc\n"}, "sarcasm", "sarcasm", [0, 0]),
        ({"s.csv": NEUTRAL + "Ha,nuetral\n"}, "emotion", "emotion", ["neutral"] * 4),
        ({"s.csv": "text,label,clip,start,end\na,1,e.wav,0:00:01:05,0:00:02:00\n"}, "sarcasm", "start", [1.2]),
        (
            {"s.csv": "clip,label\na.wav,1\n", "a.wav": "", "A b/a.txt": "Hi", "z/a.txt": "Ho"},
            "sarcasm",
            "utterance",
            ["Hi"],
        ),
        (
            {"spk1/x_sad.txt": "a", "spk1/x_joy.txt": "b", "spk2/x_sad.txt": "c"},
            "emotion",
            "emotion",
            ["joy", "sad", "sad"],
        ),
    ],
)
def test_a_refusals_options_work_when_they_are_pasted(tmp_path, files, task, name, expected):
    message = str(invoke(["check", str(write(tmp_path, files)), "--task", task]).exception)
    options = in_a_shell(REMEDY.search(message)[1])
    assert [sample[name] for sample in checked(tmp_path, "--task", task, *options)] == expected


@pytest.mark.parametrize("target", ["", "Label files/all.csv"])
def test_lines_finds_the_clips_that_check_finds(tmp_path, target):
    pretrained("openai/whisper-tiny")
    folder = write(tmp_path / "my data", {"Label files/all.csv": "Take,label\na.mp4,1\nb.mp4,0\n"})
    for name in "ab":
        make_clip(folder / "Clips" / f"{name}.mp4")
    (command,) = commands_in(invoke(["check", str(folder / target), "--column", "clip=Take"]).exception)
    invoke([*command, "--whisper", "openai/whisper-tiny"], catch_exceptions=False)
    table = pd.read_csv(folder / "Label files" / "all-transcribed.csv")
    assert list(table["Take"]) == ["a.mp4", "b.mp4"] and set(table["text_source"]) == {"whisper"}


def test_a_table_does_not_take_the_clips_of_the_dataset_beside_it(tmp_path):
    table = "text,label,clip\nHi,1,a.wav\n"
    write(tmp_path, {"mine/s.csv": table, "other/s.csv": table, "other/clips/a.wav": ""})
    assert read_dataset(tmp_path / "mine" / "s.csv")[0].samples[0].clip == "a.wav"


def test_the_manuals_settings_pass_through_a_shell_and_dvc(tmp_path):
    lines = [line for page in ("tables", "episodes") for line in _lines_with_settings(page)]
    params = shutil.copy(ROOT / "params.yaml", tmp_path)
    for line in lines:
        apply_overrides(params, [value for flag, value in pairwise(in_a_shell(line)) if flag == "-S"])
    data = Params.load(tmp_path / "params.yaml")[Data]
    assert data.mapped == {"text": "Äußerung", "dialogue": "Folge,Szene"} and data.files == ["a.csv", "b.xlsx#2024"]
    assert data.codes == {"a": "1", "b": "0"} and data.clip_name == "ep{Episode}_{Line}"


def _lines_with_settings(page):
    return re.findall(r"dvc exp run [^`\n]*", (ROOT / "docs" / f"{page}.md").read_text().replace("\\\n", " "))


def test_the_manuals_options_pass_through_a_shell():
    rows = re.findall(r"^\| `(\w+)` \| `(--.*?)` \|", MANUAL, re.M)
    assert {name for name, _ in rows} == {*Reading.model_fields, "task", "format"}
    for name, options in rows[2:]:
        words = in_a_shell(options)
        joined = words if len(words) == 1 else map("=".join, zip(words[::2], words[1::2], strict=True))
        assert list(parse_options(joined).stated()) == [name]


def test_the_manuals_lines_of_pandas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"texts.csv": "key,said\n01,NA\n02,Sure\n", "verdicts.csv": "key,verdict\n02,1\n01,0\n"}
    folder = write(tmp_path / "raw" / "joined", files)
    exec(block("python", "raw/joined"), {})
    invoke(in_a_shell(block("sh", "raw/joined"))[1:], catch_exceptions=False)
    assert [(s["id"], s["utterance"], s["sarcasm"]) for s in checked(folder)] == [("01", "NA", 0), ("02", "Sure", 1)]

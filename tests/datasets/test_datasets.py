"""Each layout, on small files made here and on the real annotations."""

import json
import os
import pickle
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from pipeline.commands.check import check
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.corpora.released import load_pickle
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from pipeline.storage.manifest import read_manifest
from tests.support import DEMO, make_clip, table_rows, write_table

REGRESSION_METRICS = ["mae", "acc2", "f1_weighted", "acc2_with_neutral", "acc7", "correlation"]
SPLITS = ["train"] * 8 + ["dev"] * 2 + ["test"] * 4


def dump(path, content, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol))
    return path


@pytest.mark.parametrize(
    ("name", "count", "sarcastic", "valences"),
    [
        ("mustard", 690, 345, 688),
        ("mustard_pp", 1202, 601, 1202),
        ("mustard_pp_balanced", 1363, 689, 1199),
        ("house", 100, 64, 0),
    ],
)
def test_real_annotations(real_data, name, count, sarcastic, valences):
    samples = read_dataset(real_data / name, valence="mustard_pp" if valences else "own")[0].samples
    assert (len(samples), sum(s.labels["sarcasm"] for s in samples)) == (count, sarcastic)
    assert sum(s.valence is not None for s in samples) == valences
    assert not any(mark in turn for s in samples for turn in s.turns for mark in "Õ™\ufffd\n")
    if name == "mustard":
        assert Counter(s.labels["sentiment"] for s in samples) == {"negative": 391, "neutral": 89, "positive": 210}
        assert Counter(s.fold for s in samples) == dict.fromkeys(range(5), 138)
    if name == "mustard_pp":
        assert Counter(s.split for s in samples) == {"train": 962, "valid": 120, "test": 120}


def test_balanceds_mixed_encoding_and_lost_lines(tmp_path):
    rows = ["SCENE,KEY,SENTENCE,Sarcasm\na,a_u,It’s a café,1\n".encode(), "b,b_u,It’s — naïve…,0\n".encode("cp1252")]
    (tmp_path / "extended_dataset.csv").write_bytes(b"".join(rows) + b"c,c_u,#NAME?,0\nb,b_c_0,#NAME?,\nb,b_c_1,Hi,\n")
    corpus = read_dataset(tmp_path)[0]
    assert [sample.utterance for sample in corpus.samples] == ["It’s a café", "It’s — naïve…"]
    assert corpus.samples[1].context == ["Hi"]
    assert any("2 lines" in note and "whose own line is one: c." in note for note in corpus.notes)


def test_official_folds_are_refused_for_reordered_samples(real_data, tmp_path):
    shutil.copy(real_data / "mustard" / "split_indices.p", tmp_path)
    samples = json.loads((real_data / "mustard" / "sarcasm_data.json").read_bytes())
    (tmp_path / "sarcasm_data.json").write_text(json.dumps(samples, sort_keys=True))
    with pytest.raises(DeadpanError, match="has been reordered"):
        read_dataset(tmp_path)


def test_mustard_with_a_csv_export_of_the_workbook(tmp_path):
    folder = shutil.copytree(DEMO, tmp_path / "copy")
    keys = ["demo_01##1", "demo_01_utterances", ""]
    write_table(folder / "sentiment.csv", [{"KEY": k, "SENTIMENT_IMPLICIT": -1, "SENTIMENT_EXPLICIT": 1} for k in keys])
    first = read_dataset(folder)[0].samples[0]
    assert first.labels == {"sarcasm": 1, "sentiment": "negative", "explicit_sentiment": "positive"}
    assert (first.valence, first.fold, first.context_clip) == (-0.5, 0, "context_final/demo_01_c.mp4")
    dump(folder / "split_indices.p", [([0], [1])])
    with pytest.raises(DeadpanError, match=r"split_indices\.p: its folds do not test each"):
        read_dataset(folder)


def test_mustard_pp_finds_targets_by_label_and_valence_next_door(tmp_path):
    rows = [
        ("a", "a_c_10", "Last.", "X", ""),
        ("a", "a_c_02", "First\nline", "-", ""),
        ("a", "Disgust", "Sure.", "Y", 1),
    ]
    columns = ("SCENE", "KEY", "SENTENCE", "SPEAKER", "Sarcasm")
    write_table(tmp_path / "balanced" / "extended_dataset.csv", [dict(zip(columns, row, strict=True)) for row in rows])
    write_table(tmp_path / "plus" / "mustard++_text.csv", [{"SCENE": "a", "Valence": 7}])
    make_clip(tmp_path / "balanced" / "__MACOSX" / "a_u.mp4")
    make_clip(tmp_path / "balanced" / "all_videos" / "final_utterance_videos" / "a_u.mp4")
    (sample,) = read_dataset(tmp_path / "balanced", valence="plus")[0].samples
    assert (sample.turns, sample.context_speakers, sample.valence) == (["First line", "Last.", "Sure."], ["", "X"], 0.5)
    assert sample.clip == "all_videos/final_utterance_videos/a_u.mp4"


@pytest.mark.parametrize(("choice", "valence"), [("own", None), ("none", None), ("plus", 0.5)])
def test_another_folders_valence_is_used_only_when_asked_for(project, choice, valence):
    project.with_table(table_rows(2)).set({"data.name": "mine", "data.valence": choice})
    (project.raw / "mine").mkdir()
    (project.raw / "mine" / "sarcasm_data.json").write_text('{"a": {"utterance": "Sure.", "sarcasm": true}}')
    write_table(project.raw / "plus" / "mustard++_text.csv", [{"SCENE": "a", "Valence": 7}])
    assert project.run("ingest").rows("samples")[0]["valence"] == valence
    with pytest.raises(DeadpanError, match=r"data\.valence is minus, and .*minus/mustard\+\+_text\.csv does not exist"):
        project.set({"data.valence": "minus"}).run("ingest")
    with pytest.raises(DeadpanError, match="has no valence for any id"):
        project.set({"data.valence": "plus", "data.name": "own"}).run("ingest")


def test_a_part_of_a_dataset_keeps_the_official_folds(project):
    whole = {sample.id: sample.fold for sample in read_dataset(DEMO)[0].samples[::2]}
    project.with_demo().with_table(table_rows(15, id=lambda n: list(whole)[n])).set({"data.folds_from": "demo"})
    tested = {row["id"]: row["fold"] for row in project.run("ingest", "split").rows("splits") if row["role"] == "test"}
    assert tested == whole
    with pytest.raises(DeadpanError, match="has no official fold for s0, s1"):
        project.with_table(table_rows(2)).run("ingest")


def test_the_split_of_mustard_pp_is_labelled_as_ours(project, capsys):
    rows = [{"SCENE": n, "KEY": f"{n}_u", "SENTENCE": "Sure.", "Sarcasm": n % 2} for n in range(20)]
    write_table(project.raw / "plus" / "mustard++_text.csv", rows)
    project.set({"data.name": "plus", "data.modalities": ["text"], "split.protocol": "fixed", "models": ["lmf"]})
    check(project.build().raw / "plus", "auto", "sarcasm", Reading(), quick=False, as_json=False)
    assert all("split made by deadpan" in text for text in (capsys.readouterr().out, project.report("summary.md")))


def test_cmu_is_a_regression_with_pseudo_context(project):
    rows = [
        {
            "mode": split.replace("dev", "valid"),
            "label": n % 7 - 3,
            "clip_id": f"0{n}",
            "text": "fine film",
            "video_id": "-x",
        }
        for n, split in enumerate(SPLITS)
    ]
    write_table(project.raw / "mosi" / "label.csv", rows)
    for n in range(len(rows)):
        make_clip(project.raw / "mosi" / "Raw" / "-x" / f"0{n}.mp4", seed=n)
    project.set({"data.name": "mosi", "data.task": "sentiment"}).build()
    first = project.rows("samples")[0]
    assert (first["id"], first["context"], first["sentiment"]) == ("-x_00", ["fine film"], -3.0)
    assert len(project.entries("audio")) == len(rows)  # the pseudo-context costs nothing
    assert list(project.report("metrics.json")["cuci"]) == REGRESSION_METRICS


def mmsa_part(first, count, steps=50):
    """Three words, in rows 1 to 3; the first and the fifth are BERT's special tokens."""
    numbers, rng = range(first, first + count), np.random.default_rng(first)
    part = {name: np.zeros((count, steps, width)) for name, width in (("audio", 5), ("vision", 20), ("text", 8))}
    for array in part.values():
        array[:, 1:4] = rng.random((count, 3, array.shape[2]))
    return part | {
        "id": np.array([f"v{n // 2}$_${n}" for n in numbers], object),
        "raw_text": np.array(["a fine film"] * count),
        "regression_labels": np.float32([n % 7 - 3 for n in numbers]),
    }


def test_mmsa_features_train_with_that_fields_metrics(project):
    content = {"train": mmsa_part(0, 12), "valid": mmsa_part(12, 4), "test": mmsa_part(16, 8)}
    dump(project.raw / "mosi" / "aligned_50.pkl", content)
    project.set({"data.name": "mosi", "data.task": "sentiment"}).build()
    spoken = project.store().read("v0$_$1")["utterance.audio"]
    np.testing.assert_array_equal(spoken, content["train"]["audio"][1, 1:4].astype(np.float16))
    assert "entries are not used: text" in project.report("summary.md")
    tested = pd.read_csv(project.reports / "predictions.csv").query("model == 'cuci'")
    labels, predictions, polar = tested.label, tested.prediction, tested[tested.label != 0]
    expected = {
        "mae": (labels - predictions).abs().mean(),
        "acc2": 100 * ((polar.label > 0) == (polar.prediction > 0)).mean(),
        "acc2_with_neutral": 100 * ((labels >= 0) == (predictions >= 0)).mean(),
        "acc7": 100 * (labels.round() == predictions.clip(-3, 3).round()).mean(),
        "correlation": labels.corr(predictions),
    }
    metrics = project.report("metrics.json")["cuci"]
    assert len(tested) == 8 and {name: metrics[name] for name in expected} == pytest.approx(expected, abs=0.01)


def test_mmsa_features_that_are_not_aligned_end_at_their_stated_length(tmp_path):
    part = mmsa_part(0, 1) | {"audio_lengths": [6], "vision_lengths": [3]}
    part["audio"][0] = np.arange(50)[:, None]
    dump(tmp_path / "unaligned_50.pkl", {"train": part, "valid": mmsa_part(1, 1), "test": mmsa_part(2, 1)})
    assert read_dataset(tmp_path, task="sentiment")[0].released["v0$_$0"]["audio"][:, 0].tolist() == [0.5, 2.5, 4.5]
    dump(tmp_path / "unaligned_50.pkl", {"train": part, "test": part})
    with pytest.raises(DeadpanError, match=r"unaligned_50\.pkl has no part `valid`"):
        read_dataset(tmp_path, task="sentiment")


def hkt_item(number, context=("so then", "it rained")):
    rng = np.random.default_rng(number)
    words = len(" ".join(context).split())
    own, before = ((rng.random((n, 91)), rng.random((n, 81)), np.zeros((n, 4))) for n in (3, words))
    own[1][0, 0] = -np.inf
    return ("oh how lovely", *own), (list(context), *before), f"1_{number}", number % 2


@pytest.mark.parametrize(
    ("name", "task"),
    [("mustard.pkl", "sarcasm"), ("ur_funny.pkl", "humor"), ("emotion_data.pickle", "implicit_emotion")],
)
def test_released_features_train_both_models(project, name, task):
    content = {"train": [], "dev": [], "test": []}
    for n, split in enumerate(SPLITS):
        item = hkt_item(n, ()) if n == 1 else hkt_item(n)
        content[split].append((item, -1, 1, np.int64(n % 3), 4) if "emotion" in name else item)
    dump(project.raw / "hkt" / name, content)
    project.set({"data.name": "hkt", "data.task": task}).build()
    tensors = project.store().read("1_0")
    spoken = np.concatenate([hkt_item(0)[1][2], hkt_item(0)[0][2]]).clip(0).astype(np.float16)
    words = tensors["token_words"]
    np.testing.assert_array_equal(tensors["tokens.audio"][words >= 0], spoken[words[words >= 0]])
    assert tensors["utterance.video"].shape == (3, 91) and tensors["context.audio.index"].tolist() == [2, 2, 1, 1]
    assert "14 infinite or NaN feature values were set to 0" in project.report("summary.md")
    assert {"cuci", "pcmnet", "svm_all"} <= set(project.report("metrics.json"))


@pytest.mark.parametrize("with_video", [False, True])
def test_urfunny(project, with_video):
    folder, ids = project.raw / "funny", range(len(SPLITS))
    dump(folder / "data_folds.pkl", {split: [n for n in ids if SPLITS[n] == split] for split in set(SPLITS)})
    dump(folder / "humor_label_sdk.pkl", {n: n % 2 for n in ids})
    dump(
        folder / "language_sdk.pkl",
        {n: {"punchline_sentence": "to be", "context_sentences": ["a b", "c"]} for n in ids},
    )
    for name, width in (("covarep", 81), ("openface", 371)):
        entry = {
            "punchline_features": np.ones((2, width)),
            "context_features": [np.ones((2, width)), np.ones((1, width))],
        }
        dump(folder / f"{name}_features_sdk.pkl", dict.fromkeys(ids, entry))
    for n in ids if with_video else ():
        make_clip(folder / "urfunny2_videos" / f"{n}.mp4", seed=n)
    project.set({"data.name": "funny", "data.task": "humor"}).build()
    assert project.store().shapes["tokens.video"] == [16 if with_video else 371]
    assert project.report("details.json")["split"]["protocol"] == "the dataset's fixed split"
    if with_video:
        *_, context, punchline, _ = (word for word in project.rows("words") if word["id"] == "0")
        assert punchline["part"] == "utterance" and punchline["start_s"] >= context["end_s"] > 0


def test_a_task_that_the_data_lacks_names_those_it_has(project):
    with pytest.raises(DeadpanError, match=r"data\.task is humor, and raw/demo has labels for: sarcasm"):
        project.with_demo().set({"data.task": "humor"}).run("ingest")


def test_the_manifest_is_byte_stable_and_ids_never_name_files(project):
    project.with_table(table_rows(4, id=lambda n: f"../../../x{n}")).extract()
    before = {path: path.read_bytes() for path in project.features.glob("*.*") if path.is_file()}
    project.run("ingest")
    assert before == {path: path.read_bytes() for path in before}
    assert read_manifest(project.features)[0][0].id == "../../../x0" and "../../../x0" in project.store()
    assert not list(project.folder.parent.rglob("x0*"))


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_pickles_of_plain_data_load(tmp_path, protocol):
    array = np.arange(6, dtype=">f4").reshape(2, 3).T
    loaded = load_pickle(dump(tmp_path / "a.pkl", {"a": [array, np.float64(2), {1}]}, protocol))["a"]
    assert [loaded[0].tolist(), *loaded[1:]] == [array.tolist(), 2, {1}]


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in (MakesFolder(), np.array([json.dumps], object)):
        with pytest.raises(DeadpanError, match=r"mustard\.pkl cannot be read"):
            read_dataset(dump(tmp_path / "mustard.pkl", content))
    assert not (tmp_path / "made").exists()

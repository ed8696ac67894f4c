"""A user edits a project's clips, tables, params and code. What is rebuilt equals what is built from nothing."""

import os
import random
import re
import shutil

import numpy as np
import pytest

from pipeline.config.params import Params
from pipeline.storage.results import read_results, read_run
from pipeline.storage.store import Store
from tests.rebuilder import Rebuilder
from tests.support import ROOT, Project, make_clip, table_rows, write_table


@pytest.fixture(scope="module")
def repro():
    rebuilder = Rebuilder()
    yield rebuilder
    rebuilder.process.communicate()


class Lab(Project):
    """With a copy of the code, and of the encoders."""

    def __init__(self, folder, tiny):
        super().__init__(folder, tiny | {"models": ["lmf"], "split.folds": 2, "train.epochs": 1})
        for name in ("pipeline", "models"):
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "dvc.yaml", folder)
        shutil.copytree(tiny["vision.encoder"], folder / "weights")
        self.table = table_rows(10)
        self.with_table(self.table, clips=True).set({"vision.encoder": "weights"})
        (folder / "helpers.py").write_text("SCALE = 1.0\n")
        self.edit("models/lmf/model.py", r"\nclass Net", "\nimport helpers\n\nclass Net")
        self.edit("models/lmf/model.py", r"return Output\(", "return Output(helpers.SCALE * ")

    def edit(self, name, pattern, new):
        text, count = re.subn(pattern, new, (self.folder / name).read_text(), count=1)
        assert count, f"{name} has no {pattern}"
        (self.folder / name).write_text(text)

    def clip(self, row):
        return self.raw / "own" / f"{row['id']}.mp4"

    def cold_copy(self, folder):
        built = shutil.ignore_patterns("features", "runs", "lock.json")
        return shutil.copytree(self.folder, folder, ignore=built)


def replace_a_clip(lab, rng):
    make_clip(lab.clip(rng.choice(lab.table[1:])), seed=rng.randrange(100, 999))


def swap_two_clips(lab, rng):
    """They are given one size and one modification time, as unpacking an archive can."""
    paths = [lab.clip(row) for row in rng.sample(lab.table[1:], 2)]
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, reversed(contents), strict=True):
        path.write_bytes(content.ljust(max(map(len, contents)), b"\0"))
        os.utime(path, (1e9, 1e9))


def break_a_clip(lab, rng):
    lab.clip(rng.choice(lab.table[1:])).write_text("no video")


def reword_a_line(lab, rng):
    rng.choice(lab.table)["text"] = f"now {rng.randrange(99)} times"
    write_table(lab.raw / "own" / "samples.csv", lab.table)


def swap_the_labels(lab, rng):
    lab.table = [row | {"label": 1 - row["label"]} for row in lab.table]
    write_table(lab.raw / "own" / "samples.csv", lab.table)


def change_an_audio_param(lab, rng):
    lab.set(rng.choice([{"audio.layers": [2]}, {"audio.trim_to_speech": False}]))


def change_another_param(lab, rng):
    lab.set(rng.choice([{"vision.fps": 3}, {"vision.max_people": 1}, {"text.dialogue_layers": [0]}]))


def edit_a_models_helper(lab, rng):
    (lab.folder / "helpers.py").write_text(f"SCALE = {rng.uniform(2, 3)}\n")


def edit_an_extractor(lab, rng):
    lab.edit("pipeline/extraction/crops.py", r"image = frame", f"image = {rng.randrange(1, 255)} ^ frame")


def edit_the_frames(lab, rng):
    """The crops are cut from them, whether the detector hands them over or they are decoded again."""
    lab.edit("pipeline/extraction/people.py", r"image = to_rgb", f"image = {rng.randrange(1, 255)} ^ to_rgb")


def lower_a_limit(lab, rng):
    lab.edit("pipeline/media/bad_clips.py", r"MAX_CLIP_S = .*", "MAX_CLIP_S = 5")


def replace_the_weights(lab, rng):
    lab.edit("weights/preprocessor_config.json", r"0\.3", str(rng.uniform(0.05, 0.1)))


OF_DATA_AND_PARAMS = [
    *(replace_a_clip, swap_two_clips, break_a_clip, reword_a_line, swap_the_labels),
    *(change_an_audio_param, change_another_param, replace_the_weights),
]
OF_CODE = [edit_a_models_helper, edit_an_extractor, edit_the_frames, lower_a_limit]


def outcome(folder):
    results = read_results(folder / "runs" / "lmf")
    stores = [Store(folder / "features" / name).fingerprint for name in ("text", "audio", "vision", "aligned")]
    return stores, [(result.ids, result.arrays["output"].tolist()) for result in results]


@pytest.mark.parametrize("count", [2, pytest.param(len(OF_DATA_AND_PARAMS), marks=pytest.mark.slow)])
def test_after_each_random_edit_the_incremental_result_is_the_cold_one(repro, tiny, tmp_path, count):
    rng = random.Random(int(os.environ.get("DEADPAN_TEST_SEED", 0)))
    lab = Lab(tmp_path / "lab", tiny)
    make_clip(lab.clip(lab.table[0]), seconds=6.0)  # for the limit to matter
    repro(lab.folder)
    edits = rng.sample(OF_DATA_AND_PARAMS, count) + rng.sample(OF_CODE, min(count, len(OF_CODE)))
    for number, edit in enumerate(rng.sample(edits, len(edits))):
        before = outcome(lab.folder)
        edit(lab, rng)
        repro(lab.folder)
        repro(cold := lab.cold_copy(tmp_path / str(number)))
        assert before != outcome(lab.folder) == outcome(cold), edit.__name__


def test_what_changes_no_feature_retrains_nothing(repro, tiny, tmp_path):
    lab = Lab(tmp_path, tiny)
    repro(lab.folder)
    for name in ("README.md", ".DS_Store", "notes.txt"):
        (lab.folder / "weights" / name).write_text("mine")
    assert repro(lab.folder) == {"ingest"}
    for path in (lab.folder / "pipeline" / "runtime").glob("*.py"):
        path.write_text(path.read_text() + "print(end='')\n")
    assert repro(lab.folder) == {"ingest"}
    entries = lab.entries("crops")
    lab.edit("pipeline/extraction/crops.py", r"\ndef cut_crops", "\nUNUSED = 1\n\ndef cut_crops")
    assert repro(lab.folder) == {"ingest", "vision"} and lab.entries("crops") == entries
    assert not repro(lab.set({"text.turn_encoder": tiny["text.turn_encoder"] + "/"}).folder) & {"audio", "detect"}


def test_the_manuals_own_encoder(repro, tiny, tmp_path):
    manual = (ROOT / "docs" / "extending.md").read_text()
    path, source = re.search(r"```python\n# (pipeline/\S+)\n(.*?)```", manual, re.DOTALL).groups()
    lab = Lab(tmp_path, tiny).set({"audio.encoder": re.search(r"-S audio.encoder=(\w+)", manual)[1]})
    (lab.folder / path).write_text(source)
    repro(lab.folder)
    frames = lab.store("audio").read("s1/utterance")["frames"]
    assert len(source.splitlines()) <= 32 and frames.shape[1] == 40 and np.std(frames) > 0
    lab.edit(path, "BANDS = 40", "BANDS = 20")
    assert repro(lab.folder) == {"ingest", "audio", "align", "train", "baselines"}
    assert lab.store().read("s1")["tokens.audio"].shape[1] == 20


def test_the_manuals_own_model(repro, tiny, tmp_path):
    lab = Lab(tmp_path, tiny)
    manual = (ROOT / "docs" / "extending.md").read_text()
    for path, source in re.findall(r"```python\n# (models/\S+)\n(.*?)```", manual, re.DOTALL):
        (lab.folder / path).parent.mkdir(exist_ok=True)
        (lab.folder / path).write_text(source)
    lab.params = Params(lab.params.values | {"mean": {"lr_scale": 1.0, "dropout": 0.1}})
    repro(lab.set({"models": ["mean"]}).folder)
    assert read_run(lab.folder / "runs" / "mean").config["hidden"] == 64

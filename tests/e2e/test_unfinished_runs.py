"""After a run that stopped at any stage, each command gives the cold run's answer, or says what to run."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from pipeline.api import AlignedDataset, Predictor, Query, load_sample, splits
from pipeline.commands.compare import compare
from pipeline.commands.evaluate import evaluate
from pipeline.commands.explain import explain
from pipeline.commands.export import export
from pipeline.datasets.read_options import Reading
from pipeline.messages.errors import DeadpanError
from pipeline.provenance import code
from tests.rebuilder import Rebuilder
from tests.support import COMMIT, ROOT, Project, make_clip, table_rows, write_table

STAGES = ("split", "text", "audio", "detect", "vision", "align", "train", "baselines", "report")


def exported():
    Path("out.npz").unlink(missing_ok=True)
    export(Path("out.npz"), None)
    return {name: array.tolist() for name, array in np.load("out.npz").items()}


def evaluated():
    evaluate(Path("raw/other"), "auto", Reading(), None, as_json=True)
    return Path("reports/evaluations/other.csv").read_text()


CALLS = {
    "export": exported,
    "AlignedDataset": lambda: [(own["label"], own["tokens.audio"].tolist()) for own in AlignedDataset()],
    "load_sample": lambda: {name: tensor.tolist() for name, tensor in load_sample("1").items()},
    "splits": lambda: [(own["id"], own["target"], own["token_ids"].tolist()) for own in splits().test],
    "predict": lambda: Predictor().predict("raw/other/s0.mp4", "Oh, good."),
    "evaluate": evaluated,
    "explain": lambda: explain("1", Query(), None, "", Path("page.html")).read_text().partition("<video")[0],
    "compare": lambda: compare("HEAD", None),
}


def answers(folder):
    found = {}
    with chdir(folder):
        for name, call in CALLS.items():
            try:
                found[name] = call()
            except DeadpanError as error:
                assert "dvc repro" in str(error), name
    return found


@pytest.fixture(scope="module")
def repro():
    rebuilder = Rebuilder()
    yield rebuilder
    rebuilder.process.communicate()


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny, repro):
    """A project whose table has no ids, so that a sample's id is its row."""
    lab = Project(tmp_path_factory.mktemp("finished"), tiny | {"models": ["lmf"], "split.folds": 2, "train.epochs": 1})
    for name in ("pipeline", "models"):
        shutil.copytree(ROOT / name, lab.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "dvc.yaml", lab.folder)
    lab.with_table(table_rows(10), clips=True)
    lab.table = [{"text": row["text"], "label": row["label"], "clip": f"{row['id']}.mp4"} for row in table_rows(10)]
    write_table(lab.raw / "own" / "samples.csv", lab.table)
    write_table(lab.raw / "other" / "samples.csv", table_rows(4, text=lambda n: f"other words {n}"))
    for n in range(4):
        make_clip(lab.raw / "other" / f"s{n}.mp4", seed=50 + n)
    repro(lab.folder, stop_in="")
    subprocess.run(f"git init -q && git add reports && {COMMIT}", shell=True, check=True, cwd=lab.folder)
    return lab


def sort_the_table(folder, finished, rng):
    write_table(folder / "raw" / "own" / "samples.csv", rng.sample(finished.table, len(finished.table)))


def change_params(folder, finished, rng):
    """They leave the manifest as it is."""
    changes = {"split.seed": rng.randrange(1, 99), "text.dialogue_layers": [0], "audio.layers": [2], "vision.fps": 3}
    lab = Project(folder, {})
    lab.params = finished.params
    lab.set(changes | {"train.lr": 0.01})


@pytest.mark.parametrize("edit", [sort_the_table, pytest.param(change_params, marks=pytest.mark.slow)])
def test_a_run_that_stops_in_each_stage_in_turn(finished, repro, tmp_path, edit):
    lab = shutil.copytree(finished.folder, tmp_path / "lab")
    edit(lab, finished, random.Random(int(os.environ.get("DEADPAN_TEST_SEED", 0))))
    cold = shutil.copytree(lab, tmp_path / "cold", ignore=shutil.ignore_patterns("features", "lock.json"))
    shutil.rmtree(cold / "runs")
    repro(cold, stop_in="")
    expected, before = answers(cold), answers(lab)
    assert list(expected) == list(CALLS) and not [name for name in CALLS if before[name] == expected[name]]
    for stage in STAGES:
        repro(lab, stop_in=stage)
        found = answers(lab)
        assert [name for name in found if found[name] != expected[name]] == [], stage
        assert ("export" in found) == (STAGES.index(stage) > STAGES.index("align"))
    repro(lab, stop_in="")
    assert answers(lab) == expected


def test_new_labels_never_meet_old_features_without_dvc_either(project):
    rows = [{"text": row["text"], "label": row["label"]} for row in table_rows(12)]
    project.with_table(rows).set({"models": ["lmf"], "split.folds": 2}).build()
    project.with_table(sorted(rows, key=lambda row: row["label"])).run("ingest", "split")
    for name in ("export", "AlignedDataset", "load_sample", "splits", "evaluate", "explain"):
        with pytest.raises(DeadpanError, match="dvc repro"):
            CALLS[name]()
    assert "trained on other data than features/ has now" in Predictor().predict(text="Sure.").warnings[0]


def answer_after(edit, finished, tmp_path, *command):
    """What a command prints in a copy of the project whose code is edited after training."""
    lab = shutil.copytree(finished.folder, tmp_path / "lab", dirs_exist_ok=True)
    name, old, new = edit
    source = lab / "pipeline" / name
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))
    return subprocess.run([sys.executable, "-m", "pipeline.cli", *command], cwd=lab, capture_output=True, text=True)


PREDICT = ("predict", "raw/other/s0.mp4", "--text", "Oh.")


@pytest.mark.parametrize(
    ("edit", "command", "kind"),
    [
        (("extraction/text.py", '{"states": states}', '{"states": states[::-1]}'), ("evaluate", "raw/other"), "text"),
        (("extraction/align.py", "rows.mean(0,", "rows.sum(0,"), PREDICT, "audio and video"),
        (("extraction/crops.py", "image = frame", "image = 255 - frame"), ("pack", "mine"), "video"),
    ],
    ids=["text", "align", "crops"],
)
def test_extraction_that_gives_other_features_than_in_training_is_refused(finished, tmp_path, edit, command, kind):
    answer = answer_after(edit, finished, tmp_path, *command)
    assert answer.returncode == 1 and not answer.stdout and not (tmp_path / "lab" / "mine").exists()
    assert f"other {kind} features" in answer.stderr and f"the code in pipeline/{edit[0]}" in answer.stderr


def test_an_edit_that_changes_no_feature_is_let_be(finished, tmp_path):
    answer = answer_after(("extraction/align.py", "rows.mean(0,", "(1 * rows).mean(0,"), finished, tmp_path, *PREDICT)
    assert answer.returncode == 0 and "LMF" in answer.stdout and "aligning" not in answer.stderr


def test_a_library_that_gives_other_features_after_its_upgrade_is_refused(finished, monkeypatch):
    version = code._version
    monkeypatch.setattr(code, "_version", lambda name: "99.0" if name == "torch" else version(name))
    monkeypatch.setattr("torch.nn.functional.layer_norm", lambda x, *_, **__: x)
    with pytest.raises(DeadpanError, match=r"would get other .* the library torch \(.*, now 99.0\)"):
        Predictor(finished.folder).predict(finished.raw / "other" / "s0.mp4", "Oh.")

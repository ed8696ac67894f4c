"""Nothing is computed twice, and nothing half done passes for complete."""

import errno
import os
import subprocess
import sys
import time

import pytest
import torch

from pipeline.commands.cache import command as cache
from pipeline.messages.errors import DeadpanError, without_traceback
from pipeline.runtime import devices
from pipeline.runtime.devices import claim_gpu
from pipeline.storage.files import read_json, temporary_name
from pipeline.storage.tensors import load_tensors
from pipeline.training.cross_validation import plan
from tests.support import ROOT, Project, make_clip, table_rows

pytestmark = pytest.mark.draws

KILLED_AT_WRITE = """
import os, pathlib, runpy, sys
left, replace = int(sys.argv.pop()), pathlib.Path.replace
def die(temporary, path):
    global left
    left -= path.parent.name != "hashes"  # whether those are written depends on the files' age
    os.kill(os.getpid(), 9) if left < 0 else replace(temporary, path)
pathlib.Path.replace = die
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )


def inodes(project, *kinds):
    """An entry that is written again is a new file."""
    return {(path, path.stat().st_ino) for kind in kinds for path in project.entries(kind)}


@pytest.fixture
def five(project):
    return project.with_table(table_rows(5), clips=True)


def test_a_run_killed_after_3_of_5_clips_computes_2(five):
    five.run("ingest")
    assert python("-c", KILLED_AT_WRITE, "pipeline.stages.audio", "9").returncode == -9
    before = inodes(five, "audio")
    assert len(before) == 3 and not (five.features / "audio").exists()
    assert len(inodes(five.run("audio"), "audio") - before) == 2


def test_what_a_killed_run_left_is_removed_and_what_a_living_one_writes_is_not(five):
    five.run("ingest")
    assert python("-c", KILLED_AT_WRITE, "pipeline.stages.audio", "3").returncode == -9
    assert {path.is_dir() for path in five.features.rglob("*.tmp")} == {True, False}
    living, foreign, old = temporary_name(five.features / "a"), *(five.features / f".{n}.0123abcd.tmp" for n in "bc")
    for path in (living, foreign, old):
        path.touch()
    os.utime(old, (0, time.time() - 86_400))
    assert python("-m", "pipeline.stages.audio").returncode == 0
    assert set(five.features.rglob("*.tmp")) == {living, foreign}


def test_killed_training_resumes_by_fold_to_the_same_results(project, tiny):
    rows = table_rows(20)
    project.with_table(rows).set({"models": ["cuci"]}).run()
    assert python("-c", KILLED_AT_WRITE, "pipeline.stages.train", "cuci", "5").returncode == -9
    before = inodes(project, "folds")
    assert len(before) == 2 and not (project.workspace.runs / "cuci").exists()
    assert len(inodes(project.build(), "folds") - before) == 3
    clean = Project(project.folder / "clean", tiny).with_table(rows).set({"models": ["cuci"]}).build()
    for name in ("metrics.json", "predictions.csv", "summary.md", "index.html", "details.json"):
        assert (project.reports / name).read_bytes() == (clean.reports / name).read_bytes()


@pytest.mark.parametrize("writes", [0, 9, 20, 30, 39])
def test_a_full_disk_at_any_point_loses_nothing(five, tiny, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="the disk is full"), without_traceback():
        patch.setattr(os, "fsync", fsync)
        five.extract()
    assert not list(five.features.rglob("*.tmp"))
    assert all(load_tensors(path) for path in five.features.rglob("*.safetensors"))
    clean = Project(five.folder / "clean", tiny).with_table(table_rows(5), clips=True)
    assert five.extract().store().fingerprint == clean.extract().store().fingerprint


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b""])
def test_a_damaged_entry_is_computed_again(five, damage):
    fingerprint, entry = five.extract().store().fingerprint, five.entries("audio")[0]
    entry.write_bytes(damage(entry.read_bytes()))
    assert five.extract().store().fingerprint == fingerprint


def test_only_what_changed_is_extracted(five):
    kinds = ("words", "audio", "boxes", "crops")
    before = inodes(five.extract(), *kinds)
    make_clip(five.raw / "own" / "s4.mp4", seed=99)
    after = inodes(five.extract(), *kinds)
    assert len(after - before) == 4
    fewer = inodes(five.set({"vision.max_people": 1}).extract(), *kinds)
    assert {path.parent.parent.name for path, _ in fewer - after} == {"crops"}


def test_a_full_cache_and_the_light_stages_import_no_pytorch(demo):
    script = (
        "import sys, pathlib; from pipeline.stages.launching import sequence;"
        " from pipeline.config.params import Params;"
        "from pipeline.storage.workspace import Workspace; import pipeline.stages.report, pipeline.stages.train\n"
        "with sequence.scratch_features(Params.load(), Workspace.current()): print('torch' in sys.modules)"
    )
    assert python("-c", script).stdout == "False\n"


def test_pruning_keeps_what_was_used(five, capsys):
    old, *recent = five.extract().entries("audio")
    os.utime(old, (0, time.time() - 40 * 86_400))
    cache(30)
    assert five.entries("audio") == recent and "audio            4 files" in capsys.readouterr().out


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "a.json").write_text('{"format_version": 99}')
    with pytest.raises(DeadpanError, match=r"format version 99.*Upgrade"):
        read_json(tmp_path / "a.json")


def test_jobs_that_number_their_gpus_from_zero_claim_different_ones(tmp_path):
    visible = [["a"], ["b", "c"], ["a", "b", "c"], ["a", "b", "c"]]
    assert [gpus[claim_gpu(gpus, tmp_path)] for gpus in visible] == ["a", "b", "c", "a"]


def test_a_resumed_run_takes_no_fold_from_another_device(project, monkeypatch):
    project.with_table(table_rows(12)).set({"models": ["lmf"], "split.folds": 2, "runtime.device": "auto"}).run()

    def keys(device):
        monkeypatch.setattr(devices, "choose", lambda _: (torch.device(device), "bf16"))
        jobs = plan("lmf", project.params, project.workspace, keep_weights=False)
        assert {job.runtime.device for job in jobs} == {device}  # so that a worker cannot choose another
        return {job.key for job in jobs}

    assert keys("cpu") == keys("cpu") and keys("cpu").isdisjoint(keys("cuda"))

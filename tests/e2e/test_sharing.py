"""A colleague has `features/` as DVC shares it: without the cache, and without some or all of `raw/`."""

import shutil

import pytest

from pipeline.commands.cache import command as cache
from pipeline.extraction.cached import Extraction
from pipeline.messages.errors import DeadpanError
from pipeline.stages import ingest
from pipeline.studies.study import study
from tests.support import Project, make_clip, table_rows, write_table

ROWS = table_rows(12, humor=lambda n: n // 6)
SETTINGS = {"models": ["lmf"], "split.folds": 2, "vision.find_speaker": False}


@pytest.fixture(scope="module")
def owner(tmp_path_factory, tiny):
    project = Project(tmp_path_factory.mktemp("owner"), tiny).with_table(ROWS, clips=True).set(SETTINGS)
    (project.raw / "own" / "s3.mp4").write_bytes(b"broken")
    return project.build()


@pytest.fixture
def colleague(owner, project):
    shutil.copytree(owner.features, project.features, ignore=shutil.ignore_patterns(".*"))
    return project.set(SETTINGS | {"data.name": "own"})


@pytest.fixture
def computed(monkeypatch):
    items, compute = [], Extraction.compute
    monkeypatch.setattr(Extraction, "compute", lambda self, missing: items.extend(missing) or compute(self, missing))
    return items


def files(project):
    found = (path for path in project.features.rglob("*") if path.is_file())
    names = (path.relative_to(project.features) for path in found)
    return {
        name: (project.features / name).read_bytes()
        for name in names
        if name.parts[0] not in (".cache", ".served", "stamps")
    }


@pytest.mark.parametrize("has", ["nothing", "an empty folder", "the table"])
def test_training_needs_no_clip(owner, colleague, computed, has, capsys):
    if has != "nothing":
        (colleague.raw / "own").mkdir()
    if has == "the table":
        write_table(colleague.raw / "own" / "samples.csv", ROWS)
    colleague.build()
    assert "not here" in capsys.readouterr().err and not computed
    assert files(colleague) == files(owner)
    assert colleague.report("summary.md") == owner.report("summary.md")


def test_a_new_clip_costs_that_clip(owner, colleague, computed, tiny):
    rows = table_rows(13, humor=lambda n: n // 6 % 2)
    write_table(colleague.raw / "own" / "samples.csv", rows)
    new = make_clip(colleague.raw / "own" / "s12.mp4", seed=12)
    fingerprint = colleague.extract().store().fingerprint
    assert {item.clip for item in computed} == {new, None} and sum(not item.clip for item in computed) == 2
    assert colleague.extract().store().fingerprint == fingerprint
    whole = Project(colleague.folder / "whole", tiny).with_table(rows, clips=True)
    (whole.raw / "own" / "s3.mp4").unlink()
    assert whole.extract().store().fingerprint == fingerprint


def test_pulled_features_serve_beside_the_clips_until_they_are_pruned(owner, colleague, computed):
    shutil.copytree(owner.raw / "own", colleague.raw / "own")
    assert colleague.extract().store().fingerprint == owner.store().fingerprint and not computed
    cache(prune=0)
    colleague.run("ingest", "audio")
    assert len(computed) == 2 * 11  # the words' times, and the frames


def test_a_deleted_clip_is_gone_and_a_moved_folder_is_not(project):
    folder = project.with_table(table_rows(3), clips=True).run("ingest").raw / "own"
    (folder / "s0.mp4").unlink()
    assert [bool(row["clip_sha256"]) for row in project.run("ingest").rows("samples")] == [False, True, True]
    for clip in folder.glob("*.mp4"):
        clip.unlink()
    for _ in range(2):
        assert [bool(row["clip_sha256"]) for row in project.run("ingest").rows("samples")] == [False, True, True]


def test_other_tasks_fewer_modalities_and_studies_need_no_clip(owner, colleague, computed):
    colleague.set({"data.task": "humor", "data.modalities": ["text", "audio"]}).build()
    assert "# humor on own" in colleague.report("summary.md") and "probe_video" not in colleague.report("metrics.json")
    colleague.set({"data.task": "sarcasm", "data.modalities": ["text", "audio", "video"]}).run()
    assert files(colleague) == files(owner)
    (colleague.folder / "mine.yaml").write_text("title: Mine\nvariants:\n  deaf: {data.modalities: [text, video]}\n")
    study("mine.yaml", [])
    assert "| LMF | deaf |" in colleague.report("studies/mine.md") and not computed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data.on_bad_clip": "drop"}, "data.on_bad_clip is drop, where the stored features have mask"),
        ({"vision.fps": 3}, "vision.fps is 3.0, where the stored features have 2.0"),
        ({"runtime.tuned": False}, "runtime.tuned is False"),
        ({"data.name": "other"}, "does not exist"),
    ],
)
def test_a_change_that_needs_the_clips_is_refused_at_once(owner, colleague, change, message):
    colleague.set(change)
    with pytest.raises(DeadpanError, match=message):
        ingest.main()
    assert files(colleague) == files(owner)


def test_other_words_need_the_clip(colleague):
    write_table(colleague.raw / "own" / "samples.csv", [ROWS[0] | {"text": "other words"}, *ROWS[1:]])
    with pytest.raises(DeadpanError, match=r"not here(.|\n)*s0\.mp4"):
        colleague.extract()


def test_features_of_another_run_do_not_reach_the_cache(colleague, capsys):
    shard = next(colleague.features.glob("audio/*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-20_000] + bytes(20_000))
    colleague.run("ingest")
    assert "cannot serve the cache" in capsys.readouterr().err
    assert len(colleague.entries("audio")) < 11 == len(colleague.entries("crops"))

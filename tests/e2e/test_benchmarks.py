"""The benchmarks run and compare what they say they do. No test here looks at a time."""

import shutil
from collections import Counter
from importlib import import_module

import numpy as np
import torch
from joblib import Parallel

from pipeline.benchmarks import (
    cold_run,
    default_path,
    feed,
    full_size,
    operations,
    plain,
    plain_script,
    scale,
    seeded,
    stored_people,
)
from pipeline.benchmarks.cold_run import cosines
from pipeline.config.params import Params
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.reports.document import to_markdown
from pipeline.stages.launching.sequence import run_stages
from pipeline.storage.store import Store, writing_store
from pipeline.storage.workspace import Workspace
from tests.support import make_clip, table_rows


def test_the_baseline_encodes_as_many_items_as_the_stages(project, monkeypatch):
    project.with_table(table_rows(2), clips=True).set({"vision.max_people": 2}).extract()
    calls, people = Counter(), np.array([[0, 0, 20, 20, 0.9]] * 3)
    for name in ("text", "speech", "detr", "image"):
        monkeypatch.setattr(plain, name, lambda *_, name=name: lambda *_: calls.update([name]) or people)
    plain_script.run(project.params, project.workspace)
    frames, sounds = {(row["id"], row["frame"]) for row in project.rows("frames")}, project.entries("audio")
    turns = sum(len(np.unique(project.store("text").read(key)["turns.back"])) for key in ("s0", "s1"))
    assert frames and calls == {"text": 2 + turns, "speech": len(sounds), "detr": len(frames), "image": 2 * len(frames)}


def test_operations_are_counted():
    assert operations.count(torch.nn.Linear(3, 5), torch.ones(7, 3)) == 2 * 7 * 3 * 5


def test_the_default_path_and_its_baseline_crop_the_pretrained_detectors_boxes(project, monkeypatch):
    project.with_table(table_rows(2), clips=True).set({"vision.max_people": 2}).extract()
    crops = []

    def in_this_process(folder, stage, *_):
        params, workspace = Params.load(folder / "params.yaml"), Workspace.at(folder)
        if stage == "seeded":
            seeded.run(params, workspace)
        elif stage.startswith("stored_people"):
            stored_people.run(params, workspace, folder / stage.split()[1])
        elif stage.startswith("plain_script"):
            with monkeypatch.context() as patch:
                patch.setattr(plain, "clip", lambda *_: crops.append)
                plain_script.run(params, workspace, stage.endswith("stored-boxes"))
        else:
            run_stages((stage,), params, workspace)
        return cold_run.Cost(1, 1)

    monkeypatch.setattr(default_path, "timed", in_this_process)
    monkeypatch.setattr(default_path, "_matrix_rate", lambda _: 1e9)
    monkeypatch.setattr(plain, "speech", lambda *_: len)  # the tiny model has no feature extractor
    table, *_ = default_path.default_path(project.params, project.workspace, project.folder / "bench", True, 1)
    ours, pretrained = Store(project.folder / "bench/tuned/features/vision"), project.store("vision")
    assert all(np.array_equal(ours.read(key)["frames"], pretrained.read(key)["frames"]) for key in pretrained)
    assert 0 < len(crops) == sum(len(ours.read(key)["vectors"]) for key in ("s0/utterance", "s1/utterance"))
    assert {row[0] for row in table.rows if row[4]} == {"text", "detect", "total"}


def test_cosines_are_of_each_records_mean(tmp_path):
    for name, second in (("ours", [[1.0, 0], [0, 1]]), ("theirs", [[1.0, 0]])):
        with writing_store(tmp_path / name) as store:
            store.add("same", {"x": np.array([[3.0, 4]], np.float32)})
            store.add("apart", {"x": np.array(second, np.float32)})
    assert cosines(tmp_path / "ours", tmp_path / "theirs", "x") == "0.8536, lowest 0.7071, 50.0% at 0.99"


def test_the_scale_benchmark_trains_on_generated_features(project, monkeypatch):
    monkeypatch.setattr(scale, "MUSTARD_SAMPLES", 10)
    project.set({"models": ["pcmnet"]})
    _, table = scale.many_samples(project.params, project.folder / "scale")
    assert [row[0] for row in table.rows] == ["align", "train pcmnet", "baselines", "report"]
    assert len(list(Store(project.folder / "scale" / "100" / "features" / "aligned"))) == 100


def test_the_two_sides_take_turns_and_the_best_rounds_are_compared(project, monkeypatch):
    project.with_table(table_rows(2)).extract()
    plain_seconds = iter([30, 24, 60])
    started = []

    def timed(folder, stage, *_):
        if stage == "plain_script":
            started.append("plain")
            return cold_run.Cost(next(plain_seconds), 1)
        if stage == "ingest":
            started.append(folder.name)
            shutil.copytree(project.workspace.features, folder / "features")
        return cold_run.Cost(1, 1)  # six stages

    monkeypatch.setattr(cold_run, "timed", timed)
    text = to_markdown("", cold_run.extraction(project.params, project.workspace, project.folder / "bench", True, 3))
    assert started == ["tuned", "plain", "plain", "tuned", "tuned", "plain", "exact"]
    assert "4.00 (4.00 to 10.00 in 3 rounds)" in text.replace("\\", "") and "pooled aligned tokens.text" in text


def test_feeding_is_measured_on_every_frame_without_an_encoder(project):
    project.with_table(table_rows(3), clips=True).set({"vision.detector": "absent", "audio.encoder": "absent"})
    assert feed._on_cores(project.run("ingest").folder, 1)[1:] == [1, 3 * 2]


def test_full_size_makes_clips_that_share_no_picture_and_runs_every_stage(project, tiny, monkeypatch):
    def in_this_process(folder, stage, *_):
        name, *arguments = stage.split()
        params = Params.load(folder / "params.yaml").overridden(tiny)
        if name != "seeded":
            import_module(f"pipeline.stages.{name}").run(*arguments, params, Workspace.at(folder))
        return cold_run.Cost(1, 1)

    for module in (full_size, cold_run):
        monkeypatch.setattr(module, "timed", in_this_process)
    monkeypatch.setattr(full_size, "SECONDS", {"clip": 1.0, "context_clip": 2.0})
    monkeypatch.setattr(full_size, "Parallel", lambda *_, **options: Parallel(1, **options))
    monkeypatch.setattr(full_size, "save_text_and_speech", lambda _: {})
    source = make_clip(project.folder / "clips" / "one.mp4").parent
    project.set({"models": ["lmf"], "split.folds": 2})
    _, table, _, same = full_size.full_size(project.params, source, project.folder / "bench", False, 12)
    assert [row[0] for row in table.rows][-5:] == ["split", "train lmf", "baselines", "report", "total"]
    assert same.text == "A second extraction gave the same bytes."
    clips = list((project.folder / "bench").rglob("*.mp4"))
    assert len({to_rgb(next(sample_frames(clip, 1))[1]).tobytes() for clip in clips}) == len(clips) == 24

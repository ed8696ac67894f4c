"""Nothing is kept under a key that does not describe it."""

import errno
import os
import shutil

import av
import numpy as np
import pytest

from pipeline.api import Predictor
from pipeline.encoders.speech.transformers_speech import TransformersSpeech
from pipeline.encoders.weights import resolving
from pipeline.extraction import cached, speech
from pipeline.extraction.extractor import load
from pipeline.messages.errors import ClipError, DeadpanError
from pipeline.storage import file_hashes
from tests import zoo
from tests.support import Project, make_clip, table_rows


@pytest.fixture
def two(project):
    return project.with_table(table_rows(2), clips=True)


def cold(project, tiny):
    other = Project(project.folder / "cold", tiny).with_table(table_rows(2), clips=True)
    return other.extract().store().fingerprint


@pytest.mark.parametrize("stages", [("audio",), ("detect",), ("detect", "vision")])
def test_a_clip_replaced_after_ingest_is_not_kept_under_the_old_hash(two, tiny, stages):
    clip = two.run("ingest", *stages[:-1]).raw / "own" / "s1.mp4"
    original = clip.read_bytes()
    make_clip(clip, seed=99)
    with pytest.raises(DeadpanError, match=r"changed since ingest(.|\n)*s1\.mp4"):
        two.set({"vision.crop": "whole"}).run(stages[-1])  # crops that detection has not encoded
    two.set({"vision.crop": "face"})
    clip.write_bytes(original)
    assert two.extract().store().fingerprint == cold(two, tiny)


@pytest.mark.parametrize("stage", ["ingest", "audio", "detect"])
@pytest.mark.parametrize("number", [errno.ENOMEM, errno.EMFILE, errno.EAGAIN])
def test_a_fault_of_the_machine_is_not_remembered(two, tiny, monkeypatch, stage, number):
    def refuse(*_, **__):
        av.error.err_check(-number)

    monkeypatch.setattr(file_hashes, "SETTLED_S", -1)
    if stage != "ingest":
        two.run("ingest")
    with monkeypatch.context() as patch, pytest.raises(DeadpanError, match="could not be read just now"):
        patch.setattr(av, "open", refuse)
        two.run(stage)
    assert two.extract().store().meta["bad_clips"] == [] and two.store().fingerprint == cold(two, tiny)


def test_a_failure_that_does_not_come_again_is_not_the_clips(two, monkeypatch):
    failures, read = [ClipError("it cannot be decoded")], speech.read_sound

    def flaky(*clip):
        if failures:
            raise failures.pop()
        return read(*clip)

    monkeypatch.setattr(speech, "read_sound", flaky)
    assert two.extract().store().meta["bad_clips"] == [] and not failures


def test_a_clip_is_not_called_broken_while_memory_is_short(two, monkeypatch):
    def fail(error):
        def call(*_):
            raise error

        return call

    monkeypatch.setattr(speech, "read_sound", fail(ClipError("it cannot be decoded")))
    monkeypatch.setattr(cached, "require_spare_memory", fail(MemoryError()))
    with pytest.raises(MemoryError):
        two.extract()
    assert two.entries("words") == []


@pytest.mark.parametrize("swap", ["rename", "rewrite"])
def test_clips_of_one_size_and_time_that_change_places(two, monkeypatch, swap):
    monkeypatch.setattr(file_hashes, "SETTLED_S", -1)
    first, second = paths = [two.raw / "own" / f"s{n}.mp4" for n in range(2)]
    size = max(path.stat().st_size for path in paths)

    def write(contents):
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.ljust(size, b"\0"))
            os.utime(path, (1e9, 1e9))

    write([first.read_bytes(), second.read_bytes()])
    before = [row["clip_sha256"] for row in two.run("ingest").rows("samples")]
    if swap == "rename":
        for old, new in ((first, first.with_name("x")), (second, first), (first.with_name("x"), second)):
            old.rename(new)
    else:
        write([second.read_bytes(), first.read_bytes()])
    assert [row["clip_sha256"] for row in two.run("ingest").rows("samples")] == before[::-1] != before


def test_one_model_serves_as_aligner_and_encoder_and_another_encoder_realigns_nothing(two, tmp_path, monkeypatch):
    passes, output = [], TransformersSpeech._output

    def counted(self, model, wave):
        passes.extend([self.weights.path.name] * (len(wave) > 12_000))  # a clip, and no probe
        return output(self, model, wave)

    monkeypatch.setattr(TransformersSpeech, "_output", counted)
    load.cache_clear()
    words = two.set({"audio.trim_to_speech": False}).run("ingest", "audio").rows("words")
    assert passes == ["speech"] * 4 and load.cache_info().misses == 1
    two.set({"audio.encoder": str(zoo.save("hubert", tmp_path))}).run("audio")
    assert passes[4:] == ["hubert"] * 2 and two.rows("words") == words


@pytest.mark.parametrize("ignored", [resolving.HIDDEN + resolving.PAPERWORK, ()], ids=["today", "release 0.1"])
def test_a_checkpoint_finds_its_encoder_beside_paperwork(project, tiny, monkeypatch, ignored):
    folder = shutil.copytree(tiny["text.turn_encoder"], project.folder / "bert")
    (folder / "README.md").write_text("A model")
    project.with_table(table_rows(12)).set({"text.turn_encoder": "bert", "models": ["pcmnet"], "split.folds": 2})
    with monkeypatch.context() as patch:
        patch.setattr(resolving, "HIDDEN", ignored)
        patch.setattr(resolving, "PAPERWORK", ())
        before = project.run().train() and Predictor().predict(text="Sure.").models["pcmnet"].probability
    (folder / ".DS_Store").write_text("icons")
    np.testing.assert_equal(Predictor().predict(text="Sure.").models["pcmnet"].probability, before)

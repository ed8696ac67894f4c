"""Decoding, joining by time, and clips that are missing or broken."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.extraction import align
from pipeline.media import pictures, probing
from pipeline.media.sound import read_sound
from pipeline.messages.errors import ClipError, DeadpanError
from tests.support import make_clip, table_rows


def test_a_short_clip_gives_a_frame(tmp_path):
    assert [t for t, _ in pictures.sample_frames(make_clip(tmp_path / "a.mp4", 0.3), 1)] == [0]


def test_frames_are_sampled_by_timestamp(tmp_path):
    found = list(pictures.sample_frames(make_clip(tmp_path / "a.mp4", 2.0, fps=24000 / 1001), 2))
    np.testing.assert_allclose([t for t, _ in found], np.array([0, 12, 24, 36]) * 1001 / 24000, atol=1e-3)
    np.testing.assert_allclose([pictures.to_rgb(frame)[24, 32, 0] for _, frame in found], [0, 60, 120, 180], atol=3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".mov"])
def test_audio_that_starts_later_and_ends_sooner(tmp_path, suffix):
    wave = np.zeros(8000, np.float32)
    wave[4000:4400] = 0.8 * np.sin(np.arange(400))
    sound = read_sound(make_clip(tmp_path / f"a{suffix}", 3.0, wave=wave, audio_start_s=1.0))
    assert sound.start_s + (np.abs(sound.wave) > 0.3).argmax() / 16_000 == pytest.approx(1.25, abs=0.02)
    assert sound.clip_s == pytest.approx(3.0, abs=0.1)


@pytest.mark.parametrize(("limit", "value"), [("MAX_CLIP_S", 0.5), ("MAX_FRAME_SIDE_PX", 32)])
def test_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(probing, limit, value)
    with pytest.raises(ClipError, match="over the limit"):
        probing.probe(make_clip(tmp_path / "a.mp4"))


def test_an_ogg_whose_last_packet_has_a_negative_length(real_data):
    assert probing.probe(real_data / "mustard_audio/utterances_final/2_425.ogg") == pytest.approx(0.78, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "stated", "ticks"), [("audio", 2**32 - 39, 0), ("audio", 1024, 1024), ("video", None, 0)]
)
def test_a_packets_length(kind, stated, ticks):
    assert probing._ticks(SimpleNamespace(duration=stated, stream=SimpleNamespace(type=kind))) == ticks


def test_words_take_the_mean_in_their_span_or_the_nearest_frame():
    track = align.Track(np.float16([[2], [4], [9], [7]]), np.array([0, 0, 1, 3]), np.array([0.0, 0.5, 1.0, 1.5]))
    spans = np.array([[0.0, 0.6], [0.6, 0.7], [0.9, 1.1], [1.3, 1.4]])
    clip = align.TimedWords(np.arange(4), np.array([0, 0, 1, 1]), spans, track)
    vectors, mask = align.word_vectors([clip], 4, 1)
    assert (vectors.ravel().tolist(), mask.tolist()) == ([5, 9, 0, 7], [True, True, False, True])
    values, present = align.to_subwords(vectors, mask, np.array([-1, 0, 0, 1, -1, 2, 3, -1]))
    assert values.ravel().tolist() == [0, 5, 5, 9, 0, 0, 7, 0] and present.tolist() == (values.ravel() > 0).tolist()
    assert {turn: rows.ravel().tolist() for turn, (rows, _) in align.turn_rows([clip]).items()} == {
        0: [2, 4, 9],
        1: [7],
    }


def test_nobody_no_audio_track_and_silence(project):
    project.with_table(table_rows(4), clips=True).set({"vision.min_score": 0.99999})
    make_clip(project.raw / "own" / "s0.mp4", wave=np.zeros(0))
    make_clip(project.raw / "own" / "s1.mp4", wave=np.zeros(16_000))
    make_clip(project.raw / "own" / "s2.mp4", fps=0)
    store = project.extract().store()
    for id_, heard in (("s0", False), ("s1", False), ("s2", True)):
        tensors = store.read(id_)
        assert tensors["tokens.audio.mask"].any() == tensors["tokens.audio"].any() == heard
        assert tensors["tokens.video"].shape[1] == 16 and not tensors["tokens.video"].any()
        assert not tensors["tokens.video.mask"].any()
    assert {word["method"] for word in project.rows("words") if word["id"] == "s0"} == {"even"}


@pytest.fixture
def spoiled(project):
    project.with_table(table_rows(16, clip=lambda n: f"s{n}.mp4"), clips=True).set(
        {"split.folds": 2, "models": ["cuci"]}
    )
    folder = project.raw / "own"
    whole = make_clip(folder / "s0.mp4", 3.0).read_bytes()
    (folder / "s0.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    (folder / "s1.mp4").unlink()
    start = whole.index(b"mdat") + 4  # the header is sound, so this one fails only when it is decoded
    (folder / "s2.mp4").write_bytes(whole[:start] + b"\xff" * (len(whole) - start))
    return project


@pytest.mark.parametrize(("policy", "left"), [("mask", 16), ("drop", 13)])
def test_bad_clips_are_named_and_the_others_kept(spoiled, policy, left):
    spoiled.set({"data.on_bad_clip": policy}).build()
    report, store = spoiled.report("full.md"), spoiled.store()
    for line in ("s0.mp4 | it is truncated", "s1.mp4 | the file does not exist", "s2.mp4 | it cannot be decoded"):
        assert line in report
    assert re.search(r"Clips missing or broken, and \w+: 3\.", spoiled.report("summary.md"))
    assert "Context clips" not in spoiled.report("summary.md")
    assert len(list(store)) == left == spoiled.report("predictions.csv").count("\ncuci,")
    assert [id_ for id_ in store if store.read(id_)["tokens.audio.mask"].any()] == [f"s{n}" for n in range(3, 16)]


def test_the_summary_counts_context_clips_apart(project):
    rows = table_rows(16, clip=lambda n: f"s{n}.mp4", context="Well?", context_clip=lambda n: f"absent{n}.mp4")
    project.with_table(rows, clips=True).set({"split.folds": 2, "models": ["lmf"]}).build()
    assert "Context clips missing or broken, and masked: 16." in project.report("summary.md")
    assert "Clips missing" not in project.report("summary.md")


def test_fail_names_the_clips(spoiled):
    with pytest.raises(DeadpanError, match=r"s0\.mp4 \(sample s0\): it is truncated(.|\n)*s1\.mp4"):
        spoiled.set({"data.on_bad_clip": "fail"}).run("ingest")


def test_every_clip_failing_is_an_error(project):
    with pytest.raises(DeadpanError, match="no usable clip"):
        project.with_table(table_rows(3, clip="absent.mp4")).set({"data.modalities": ["audio"]}).extract()
    assert not (project.features / "aligned").exists()

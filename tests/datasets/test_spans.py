"""Samples that are cut from a longer file."""

import tracemalloc

import numpy as np
import pytest

from pipeline.commands.check import check
from pipeline.datasets import cells
from pipeline.datasets.clip_checks import attach_clips
from pipeline.datasets.corpora import read_dataset
from pipeline.datasets.read_options import Reading
from pipeline.media import decoding
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import read_sound
from pipeline.messages.errors import DeadpanError
from tests.media_files import beep, beep_s, write_media
from tests.support import DEMO, invoke, make_clip, table_rows, write_table
from tests.tiny_encoders import pretrained

WAV = (None, "pcm_s16le")


@pytest.mark.parametrize("cell", [62.5, "62.5", "62,5", "1:02.5", "01:02.50", "00:01:02,500", "0:01:02.5", " 62.5 s"])
def test_spellings_of_a_time(cell):
    full_width = "".join(chr(ord(sign) + 0xFEE0) if sign in "0123456789:.," else sign for sign in str(cell))
    assert cells.seconds(cell) == cells.seconds(full_width) == 62.5


def test_lines_keeps_every_column_of_a_table_and_calls_none_unused(tmp_path, capsys):
    write_table(tmp_path / "a.csv", [{"text": "Oh, great.", "label": 1, "note": "dry"}])
    invoke(["lines", str(tmp_path / "a.csv")], catch_exceptions=False)
    assert (tmp_path / "a-transcribed.csv").read_text("utf-8-sig").splitlines()[1].startswith('"Oh, great.",1,dry')
    assert "not used" not in capsys.readouterr().err


@pytest.mark.parametrize("cell", ["-1", "1:75", "soon", "nan", "1e999", "1:02:03:04", "1,062.5"])
def test_what_is_no_time(cell):
    assert not cells.parses(cells.seconds, cell)


@pytest.mark.parametrize(
    ("suffix", "codecs"),
    [
        (".mp4", ("libx264", "aac")),
        (".mkv", ("libx264", "flac")),
        (".ts", ("libx264", "mp2")),
        (".avi", ("mpeg4", "mp2")),
        (".mp3", (None, "libmp3lame")),
        (".ogg", (None, "libopus")),
        (".wav", WAV),
    ],
)
def test_a_span_is_found_by_seeking(tmp_path, monkeypatch, suffix, codecs):
    path = write_media(tmp_path / f"a{suffix}", [beep(90, 81.5)], range(900) if codecs[0] else (), codecs=codecs)
    in_whole_s, frames, counted = beep_s(read_sound(path)), decoding._frames, []
    shown = {round(time_s - 81, 2): to_rgb(own)[40, 56, 0] for time_s, own in sample_frames(path, 10) if time_s > 80}
    monkeypatch.setattr(decoding, "_frames", lambda *args: (counted.append(own[0]) or own for own in frames(*args)))
    sound, pictures = read_sound(path, (81, 83)), list(sample_frames(path, 2, (81, 83)))
    assert len(sound.wave) == 32_000 and beep_s(sound) == pytest.approx(in_whole_s - 81, abs=0.003)
    assert [to_rgb(own)[40, 56, 0] for _, own in pictures] == [shown[round(time_s, 2)] for time_s, _ in pictures]
    assert len(pictures) == (4 if codecs[0] else 0) and min(counted) > 70


def test_memory_follows_the_span(tmp_path):
    path = write_media(tmp_path / "a.wav", [beep(1300, 1290, 8000)], codecs=WAV, rate=8000)
    tracemalloc.start()
    sound = read_sound(path, (1289, 1292))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert beep_s(sound) == pytest.approx(1, abs=0.002) and peak < 2e6
    spans = [(1289, 1292), (10, 1290), (1400, 1402), ("", "")]
    write_table(tmp_path / "s.csv", table_rows(4, clip="a.wav", start=lambda n: spans[n][0], end=lambda n: spans[n][1]))
    causes = {bad["id"]: bad["cause"] for bad in attach_clips(tmp_path, read_dataset(tmp_path)[0].samples, None)}
    assert list(causes) == ["s1", "s2", "s3"] and "span lasts 1280 s, over the limit" in causes["s1"]
    assert "it lasts 1300.0 s, and the span is 1400" in causes["s2"] and "`start` and `end`" in causes["s3"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"start": 1}, "missing column end"),
        ({"start": 2, "end": 1}, r"`end` \(1 s\) is not after `start` \(2 s\)"),
        ({"start": "", "end": 1}, "`start` is empty"),
        ({"start": "soon", "end": 1}, "`start` is 'soon': write seconds"),
        ({"start": 1, "end": 2, "context": "Hi", "context_clip": "a.wav"}, "add `context_start` and `context_end`"),
    ],
)
def test_a_span_that_cannot_be_meant_is_refused(tmp_path, columns, message):
    with pytest.raises(DeadpanError, match=message):
        read_dataset(write_table(tmp_path / "s.csv", table_rows(2, clip="a.wav", **columns)))


def test_each_span_and_context_turn_has_its_own_features_computed_once(project):
    rows = table_rows(4, dialogue_id=1, clip="long.mp4", start=lambda n: f"0:0{n}", end=lambda n: n + 1)
    project.with_table(rows).set({"data.modalities": ["text", "audio", "video"]})
    make_clip(project.raw / "own" / "long.mp4", 4)
    audio = project.extract().store("audio")
    assert len({audio.read(f"s{n}/utterance")["frames"].tobytes() for n in range(4)}) == 4
    np.testing.assert_equal(audio.read("s3/turn 1"), audio.read("s1/utterance"))
    assert len(project.entries("audio")) == len(project.entries("boxes")) == 4
    assert project.store().read("s3")["tokens.audio.mask"].sum() > project.store().read("s0")["tokens.audio.mask"].sum()


def test_a_span_gives_the_word_times_of_the_clip_alone(project):
    pretrained("facebook/wav2vec2-base-960h")
    line = next(sample for sample in read_dataset(DEMO)[0].samples if sample.id == "demo_13")
    wave, other = (read_sound(DEMO / clip).wave for clip in (line.clip, line.context_clip))
    before = np.resize(other, 70 * 16_000 + 123)
    span = {"start": len(before) / 16_000, "end": (len(before) + len(wave)) / 16_000}
    rows = table_rows(2, text=line.utterance, clip="alone.wav", start="", end="")
    rows[1] |= span | {"clip": "long.mkv"}
    project.with_table(rows).set({"data.modalities": ["audio"], "runtime.precision": "fp32"})
    write_media(project.raw / "own" / "alone.wav", [wave], codecs=WAV)
    write_media(project.raw / "own" / "long.mkv", [np.concatenate([before, wave, other])], codecs=(None, "flac"))
    project.set(dict.fromkeys(["audio.aligner", "audio.encoder"], "facebook/wav2vec2-base-960h")).run("ingest", "audio")
    words = project.rows("words")
    alone, cut = ([(word["start_s"], word["end_s"]) for word in words if word["id"] == id_] for id_ in ("s0", "s1"))
    np.testing.assert_allclose(cut, alone, atol=0.021)
    assert alone[-1][1] > 1 and {word["method"] for word in words} == {"ctc"}


def test_check_decodes_what_the_stages_will(tmp_path, capsys):
    whole = make_clip(tmp_path / "s0.mp4", 3.0).read_bytes()
    start = whole.index(b"mdat") + 4
    (tmp_path / "s1.mp4").write_bytes(whole[:start] + b"\xff" * (len(whole) - start))
    check(write_table(tmp_path / "s.csv", table_rows(2)), "auto", "sarcasm", Reading(), False, False)
    warnings = capsys.readouterr().err
    assert "s1.mp4 (sample s1): it cannot be decoded" in warnings and "s0.mp4" not in warnings

"""A clip is decoded as a player shows and plays it."""

from fractions import Fraction

import av
import numpy as np
import pytest

from pipeline.media.pictures import sample_frames, to_standard_range
from pipeline.media.probing import probe
from pipeline.media.sound import read_sound
from pipeline.messages.errors import ClipError
from tests.media_files import beep, beep_s, first_image, write_media

MP3, WAV = (None, "libmp3lame"), (None, "pcm_s16le")


@pytest.mark.parametrize(("shape", "width"), [(Fraction(2), 128), (Fraction(3, 4), 48)])
def test_pixels_that_are_not_square(tmp_path, shape, width):
    def stretch(file):
        file.streams.video[0].codec_context.sample_aspect_ratio = shape

    assert first_image(write_media(tmp_path / "a.mp4", frames=range(3), adjust=stretch)).shape == (48, width, 3)


@pytest.mark.parametrize(
    ("degrees", "flips", "corner"),
    [
        (0, {}, (0, 0)),
        (0, {"hflip": True}, (0, -1)),
        (0, {"vflip": True}, (-1, 0)),
        (90, {}, (-1, 0)),
        (-90, {}, (0, -1)),
        (180, {}, (-1, -1)),
        (90, {"hflip": True}, (-1, -1)),
    ],
)
def test_turned_and_mirrored_pictures(tmp_path, degrees, flips, corner):
    def turn(file):
        file.streams.video[0].set_display_rotation(degrees, **flips)

    image = first_image(write_media(tmp_path / "a.mp4", frames=range(3), adjust=turn))
    assert image[corner][0] > 200 and image.shape[:2] == ((64, 48) if degrees % 180 else (48, 64))


@pytest.mark.parametrize("default", [0, 1])
def test_the_track_marked_default(tmp_path, default):
    def mark(file):
        file.streams.audio[default].disposition = av.stream.Disposition.default

    path = write_media(tmp_path / "a.mkv", [beep(2, 0.2), beep(2, 1.2)], adjust=mark)
    assert beep_s(read_sound(path)) == pytest.approx(0.2 + default, abs=0.08)


@pytest.mark.parametrize(
    ("transfer", "signal", "shown"),
    [
        (16, [0.58, 0.58, 0.58], [255, 255, 255]),  # ITU-R BT.2408's reference white, in PQ
        (18, [0.75, 0.75, 0.75], [255, 255, 255]),  # and in HLG
        (16, [0.5326, 0.3270, 0.2200], [255, 0, 0]),  # BT.709's red at that level
    ],
)
def test_high_dynamic_range_is_mapped(transfer, signal, shown):
    image = (np.array([[signal]]) * 65535).astype(np.uint16)
    np.testing.assert_allclose(to_standard_range(image, transfer)[0, 0], shown, atol=4)


def test_a_subtitle_that_outlasts_the_picture_is_no_truncation(tmp_path):
    (subtitles := tmp_path / "late.srt").write_text("1\n00:00:01,000 --> 00:00:06,000\nHello\n")
    path = write_media(tmp_path / "a.mkv", [beep(2, 1)], range(20), subtitles=[subtitles])
    assert probe(path) == pytest.approx(2, abs=0.15)


def test_a_frame_that_stays_on_the_screen_is_sampled_again(tmp_path):
    path = write_media(tmp_path / "a.mkv", frames=[0, 1, 2, 28, 29])
    assert [time_s for time_s, _ in sample_frames(path, 2)] == [0, 0.5, 1, 1.5, 2, 2.8]


@pytest.mark.parametrize("fps", [24, 30, 60])
def test_rounded_timestamps_lose_no_frame(tmp_path, fps):
    assert len(list(sample_frames(write_media(tmp_path / "a.mkv", frames=range(2 * fps), fps=fps), fps))) == 2 * fps


@pytest.mark.parametrize(("rate", "channels"), [(44_100, 1), (22_050, 1), (48_000, 2)])
def test_joined_files_and_a_rate_that_changes_midway(tmp_path, rate, channels):
    first = write_media(tmp_path / "1.mp3", [beep(2, 5, 44_100)], codecs=MP3, rate=44_100)
    second = write_media(tmp_path / "2.mp3", [np.tile(beep(2, 1, rate), (channels, 1))], codecs=MP3, rate=rate)
    (joined := tmp_path / "a.mp3").write_bytes(first.read_bytes() + second.read_bytes())
    sound = read_sound(joined)
    assert len(sound.wave) / 16_000 == pytest.approx(4, abs=0.25) and beep_s(sound) == pytest.approx(3, abs=0.2)


def test_joined_broadcast_streams_run_on(tmp_path):
    first = write_media(tmp_path / "1.ts", [beep(2, 5, 48_000)], range(20), rate=48_000)
    second = write_media(tmp_path / "2.ts", [beep(2, 1, 32_000)], range(20), rate=32_000)
    (joined := tmp_path / "a.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert probe(joined) == pytest.approx(4, abs=0.3) and beep_s(read_sound(joined)) == pytest.approx(3, abs=0.3)
    assert [time_s for time_s, _ in sample_frames(joined, 1)][:4] == pytest.approx([0, 1, 2, 3], abs=0.25)


def test_channels_of_opposite_phase_do_not_cancel(tmp_path):
    path = write_media(tmp_path / "a.wav", [np.stack([beep(2, 1), -beep(2, 1)])], codecs=WAV)
    np.testing.assert_allclose(read_sound(path).wave, beep(2, 1), atol=1e-3)


def test_a_wav_that_is_cut_short_is_named_and_one_that_was_streamed_is_not(tmp_path):
    content = (path := write_media(tmp_path / "a.wav", [beep(2, 1)], codecs=WAV)).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(ClipError, match="truncated"):
        probe(path)
    size = content.index(b"data") + 4
    path.write_bytes(b"RIFF" + b"\xff" * 4 + content[8:size] + b"\xff" * 4 + content[size + 4 :])
    assert probe(path) == pytest.approx(2)

"""A file's gain and channel layout leave no trace in the features, unless `audio.absolute_levels` is set."""

import av
import numpy as np
import pytest

from pipeline.media.sound import at_standard_level, read_sound
from tests import zoo
from tests.support import DEMO, table_rows

SPEECH = read_sound(DEMO / "utterances_final" / "demo_13.mp4").wave
# The layout, and the gain of each of its channels.
COPIES = [
    ("mono", [1]),
    ("mono", [1e-4]),
    ("stereo", [0.3, 0.3]),
    ("stereo", [0, 1]),
    ("stereo", [1, -1]),
    ("5.1", [0, 0, 1, 0, 0, 0]),
]


def write_wav(path, channels, layout, codec="pcm_f32le"):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 16_000, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channels, np.float32), "fltp", layout)
        frame.sample_rate = 16_000
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


def features_of_copies(project, **audio):
    project.with_table(table_rows(len(COPIES), text="I love standing in the rain"))
    for number, (layout, gains) in enumerate(COPIES):
        write_wav(project.raw / "own" / f"s{number}.wav", np.outer(gains, SPEECH), layout)
    project.set({"data.modalities": ["audio"], "runtime.precision": "fp32", "audio": audio}).run("ingest", "audio")
    return [project.store("audio").read(f"s{number}/utterance") for number in range(len(COPIES))]


@pytest.mark.parametrize("encoder", ["prosody", "whisper", "hubert"])
def test_copies_at_other_gains_and_layouts_get_the_same_features(project, encoder):
    name = encoder if encoder == "prosody" else str(zoo.save(encoder, project.folder))
    first, *others = features_of_copies(project, encoder=name, pad_whisper=False)
    assert len(first["frames"])
    for other in others:
        for array in ("frames", "span", "outside"):
            np.testing.assert_allclose(other[array], first[array], atol=0.01, rtol=0.005)


def test_calibrated_recordings_can_keep_their_levels(project):
    whole, _, quieter, *_ = features_of_copies(project, encoder="prosody", absolute_levels=True, trim_to_speech=False)
    loudness = 4
    difference = quieter["frames"][:, loudness].max() - whole["frames"][:, loudness].max()
    assert difference == pytest.approx(20 * np.log10(0.3), abs=0.2)


def test_dither_is_not_raised_to_the_level_of_speech(tmp_path):
    dither = np.random.default_rng(0).integers(-1, 2, (1, 16_000)) / 2**15
    assert not at_standard_level(read_sound(write_wav(tmp_path / "a.wav", dither, "mono", "pcm_s16le")).wave).any()

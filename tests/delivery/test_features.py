"""eGeMAPS, tight crops, vectors less their track's mean, and the motion of the head."""

import json
import sys

import cv2
import numpy as np
import pytest

from pipeline.api import Predictor
from pipeline.encoders.speech.egemaps import Egemaps
from pipeline.media.writing import write_clip
from pipeline.messages.errors import DeadpanError
from tests.delivery.synthetic import PERSON, drawn_head, speech
from tests.support import invoke, table_rows, tone

PITCH = 10  # eGeMAPS' column, in semitones above 27.5 Hz
DOWN_SPEED = 9  # of `motion`


@pytest.mark.parametrize("samples", [320, 700, 16_000, 16_319])
def test_egemaps_has_a_frame_for_every_20_ms(samples):
    pytest.importorskip("opensmile")
    rows = Egemaps()(tone(2)[:samples])
    assert rows.shape[1] == 25 and len(rows) >= samples // 320 and np.isfinite(rows).all()


@pytest.mark.parametrize("gain", [1, 30])
def test_egemaps_hears_the_pitch_also_past_full_scale(gain):
    pytest.importorskip("opensmile")
    pitch = Egemaps()(gain * speech(np.random.default_rng(0), 110, variation=0))[:, PITCH]
    assert np.median(pitch[pitch > 0]) == pytest.approx(24, abs=0.5)


def test_without_opensmile(monkeypatch):
    monkeypatch.setitem(sys.modules, "opensmile", None)
    with pytest.raises(DeadpanError, match="pip install opensmile"):
        Egemaps()


@pytest.fixture
def heads(project, monkeypatch):
    """Lines 1, 3, ... nod. Line 0 shows no face."""
    pytest.importorskip("yuface")
    monkeypatch.setattr("pipeline.extraction.people.best_first", lambda *_: np.array([[*PERSON, 0.9]], np.float32))
    project.with_table(table_rows(12)).set({"split.folds": 2, "audio.trim_to_speech": False, "models": ["cuci"]})
    for n in range(12):
        frames = [(t, drawn_head(n % 3, 6 * (n % 2) * np.sin(9 * t))) for t in np.arange(0, 1, 1 / 12)]
        blurred = [(t, cv2.blur(image, (150, 150))) for t, image in frames]
        write_clip(project.raw / "own" / f"s{n}.mp4", frames if n else blurred, tone(1, n))
    return project.set({"data.modalities": ["text", "audio", "video"]})


def vectors(project, **vision):
    store = project.set({"vision": vision}).extract().store("vision")
    return [store.read(f"s{n}/utterance")["vectors"].astype(float) for n in range(12)]


def test_motion_tells_a_nod_and_not_whose_head_it_is(heads):
    rows = vectors(heads, encoder="motion")
    speeds = np.array([own[:, DOWN_SPEED].mean() for own in rows[1:]])
    assert rows[0].shape == (0, 16)
    assert speeds[::2].min() > 0.8 and speeds[1::2].max() < 0.3


def test_tight_crops_less_their_mean_beside_motion_from_training_to_predict(heads):
    pytest.importorskip("opensmile")
    wide = vectors(heads)
    tight = vectors(heads, crop="tight")
    assert [len(own) for own in tight] == [0, *[2] * 11] and len(wide[0]) == 2
    assert not np.allclose(tight[1], wide[1], atol=0.01)

    both = vectors(heads, less_track_mean=True, second_encoder="motion")
    np.testing.assert_allclose(both[1][:, :16], tight[1] - tight[1].mean(0), atol=0.01)
    assert both[1][:, 16 + DOWN_SPEED].min() > 0.5

    heads.set({"audio.second_encoder": "egemaps"}).run().train()
    predictor = Predictor(heads.folder)
    heads.set({"vision": {"crop": "face", "second_encoder": None}, "audio.second_encoder": None})
    assert set(predictor.predict(heads.raw / "own" / "s1.mp4", "line b").models) == {"cuci"}


@pytest.mark.parametrize("vision", [{}, {"encoder": "motion"}], ids=["crops", "motion"])
def test_delivery_finds_a_nod_and_takes_a_face_for_identity(project, monkeypatch, vision):
    pytest.importorskip("yuface")
    monkeypatch.setattr("pipeline.extraction.people.best_first", lambda *_: np.array([[*PERSON, 0.9]], np.float32))
    rng = np.random.default_rng(0)
    rows = table_rows(36, speaker=lambda n: "ABC"[n % 3], label=lambda n: n // 3 % 2, who=lambda n: int(n % 3 == 0))
    settings = {"split.folds": 2, "audio.trim_to_speech": False, "data.modalities": ["text", "video"], "vision": vision}
    project.with_table(rows).set(settings)
    for n, row in enumerate(rows):
        rest, phase = rng.uniform(-3, 3, 2)
        times = np.arange(0, 1.5, 1 / 8)
        drops = rest + (0.5 + 8 * row["label"]) * np.sin(6 * times + phase)
        frames = [(t, drawn_head(n % 3, drop)) for t, drop in zip(times, drops, strict=True)]
        write_clip(project.raw / "own" / f"s{n}.mp4", frames, tone(1.5))

    def face(task):
        project.set({"data.task": task}).run()
        return json.loads(invoke(["delivery", "--json"], catch_exceptions=False).stdout)["face"]

    assert face("sarcasm")["low"] > 0
    identity = face("who")
    assert identity["low"] <= 0 <= identity["high"]

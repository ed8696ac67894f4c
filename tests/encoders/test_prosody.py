import sys

import numpy as np
import pytest

from pipeline.api import Predictor
from pipeline.encoders.speech.prosody import Prosody
from pipeline.extraction.speech import surrounding_sound
from pipeline.media.sound import Sound
from pipeline.messages.errors import DeadpanError
from pipeline.schema.feature_stores import WordTiming
from tests.support import make_clip, table_rows, tone

PITCH, RELATIVE_PITCH, SLOPE, VOICING, LOUDNESS, RELATIVE_LOUDNESS, RATE, PAUSE = range(8)


def hum(seconds, hertz, syllables_per_s=0):
    t = np.arange(round(seconds * 16_000)) / 16_000
    swell = 0.6 - 0.4 * np.cos(2 * np.pi * syllables_per_s * t)
    return (0.2 * swell * sum(np.sin(2 * np.pi * k * hertz * t) / k for k in (1, 2, 3))).astype(np.float32)


def test_pitch_loudness_voicing_and_pauses():
    rows = Prosody()(np.r_[hum(1.2, 100), np.zeros(8000, np.float32), hum(0.6, 200) / 2])
    low, pause, high = rows[[30, 72, 100]]
    assert rows.shape == (115, 8)
    assert [low[PITCH], high[PITCH], high[RELATIVE_PITCH], high[SLOPE]] == pytest.approx([0, 12, 12, 0], abs=0.1)
    assert [high[LOUDNESS] - low[LOUDNESS], high[RELATIVE_LOUDNESS]] == pytest.approx([-6, -6], abs=0.2)
    assert [low[VOICING], pause[VOICING], low[PAUSE], pause[PAUSE]] == pytest.approx([1, 0, 0, 0.5], abs=0.07)


@pytest.mark.parametrize("rate", [3, 6])
def test_the_rate_is_in_syllables_a_second(rate):
    assert Prosody()(hum(3, 150, rate))[40:110, RATE].mean() == pytest.approx(rate, abs=0.3)


@pytest.mark.parametrize("wave", [np.zeros(320, np.float32), tone(0.03), tone(1)])
def test_sound_without_a_voice(wave):
    rows = Prosody()(wave)
    assert len(rows) == len(wave) // 320 and np.isfinite(rows).all() and not rows[:, VOICING].any()


def test_without_praat(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    with pytest.raises(DeadpanError, match="pip install praat-parselmouth"):
        Prosody()(tone(1))


def test_alone_and_beside_another_encoder(project, tiny):
    project.with_table(table_rows(12), clips=True).set({"data.modalities": ["text", "audio"], "split.folds": 2})

    def frames(**settings):
        project.set({"audio": settings}).extract()
        return project.store("audio").read("s1/utterance")["frames"]

    first, alone = frames(), frames(encoder="prosody")
    before = project.entries("words")
    both = frames(encoder=tiny["audio.encoder"], second_encoder="prosody")
    np.testing.assert_array_equal(both, np.hstack([first, alone[: len(first)]]))
    assert project.entries("words") == before
    answers = Predictor(project.build().folder).predict(project.raw / "own" / "s1.mp4", "line b").models
    assert set(answers) == {"cuci", "pcmnet"}


def test_the_sound_outside_a_line():
    wave = np.r_[np.zeros(8000, np.float32), tone(1), tone(2) / 2]
    np.testing.assert_allclose(
        surrounding_sound(Sound(wave, 1.0, 4.5), [1.5, 2.5]), [[0.5, 0, -40], [2, 2, -6]], atol=0.2
    )


@pytest.mark.parametrize("laughs", [lambda n: n % 2, lambda n: n // 2 % 2], ids=["by the label", "regardless"])
def test_the_audit_finds_a_laugh_that_gives_the_label_away(project, monkeypatch, laughs):
    monkeypatch.setattr("pipeline.extraction.word_times.align_words", lambda words, *_: line_of(words))

    def line_of(words):
        return [WordTiming(method="ctc", start_s=0.0, end_s=0.5, score=1.0, fit=1.0)] * len(words), [0.0, 0.5]

    project.with_table(table_rows(40)).set({"data.modalities": ["audio"], "models": ["cuci"], "split.folds": 2})
    for n in range(40):
        make_clip(project.raw / "own" / f"s{n}.mp4", fps=0, wave=np.r_[tone(0.5, n), laughs(n) * tone(0.5, n)])
    found, linked = project.build().report("details.json")["audit"]["outside_sound"], not laughs(2)
    assert ("outside the spoken line predicts the label" in project.report("summary.md")) == linked
    assert (found["scores"]["auc"][0] == 100) == linked
    assert [found["loud_s"][label][1] for label in "01"] == pytest.approx([0, 0.5] if linked else [0.25] * 2, abs=0.06)

import numpy as np
import pytest
import torch

from pipeline.evaluation.run_report import weak_alignments
from pipeline.extraction.cached import extract
from pipeline.extraction.extractor import Item, load
from pipeline.extraction.speech import FRAMES, encode, letter_probabilities, time_words
from pipeline.media.sound import Sound, read_sound
from pipeline.schema.feature_stores import TranscriptWord
from pipeline.storage.feature_tables import read_words
from tests.support import DEFAULTS, DEMO, make_clip, tone
from tests.tiny_encoders import FAST, pretrained, recipe

pytestmark = pytest.mark.e2e
WAV2VEC = "facebook/wav2vec2-base-960h"
SAID = "No, I just enjoy standing in the rain."


@pytest.fixture
def aligner():
    with torch.no_grad():
        yield load(recipe("audio.encoder", pretrained(WAV2VEC), FAST, layers=[6]))


def timed(aligner, sound, words):
    return time_words(sound, *letter_probabilities(aligner, [sound]), words)


@pytest.fixture
def speech():
    return read_sound(DEMO / "utterances_final" / "demo_13.mp4")


def starts(timing):
    return np.array([word.start_s for word in timing.words])


def test_a_clip_alone_and_with_a_longer_one(aligner, tmp_path):
    items = [Item({"span": None}, make_clip(tmp_path / f"{seconds}.mp4", seconds)) for seconds in (1, 5)]
    alone, together = (extract(FRAMES, some, aligner.recipe)[0].arrays for some in (items[:1], items))
    np.testing.assert_array_equal(alone["frames"], together["frames"])


def test_a_long_word_on_a_tenth_of_a_second(aligner):
    timing = timed(aligner, Sound(tone(0.1), 0.0, 0.1), ["antidisestablishment", "now"])
    assert [(w.start_s, w.end_s, w.method) for w in timing.words] == [(0, 0.05, "even"), (0.05, 0.1, "even")]


def test_a_wrong_transcript_is_flagged(aligner, speech):
    transcripts = {"right": SAID, "wrong": "Please send the blue folder back"}
    words = [
        TranscriptWord(id=k, part="utterance", turn=0, word_index=0, word="", **vars(w))
        for k, t in transcripts.items()
        for w in timed(aligner, speech, t.split()).words
    ]
    assert [weak.id for weak in weak_alignments(words, DEFAULTS.values["report"]["weak_alignment"])] == ["wrong"]


def test_windows_keep_the_timeline_and_bound_the_input(aligner, speech):
    wave = np.pad(speech.wave, (0, 64_000 - len(speech.wave)))
    once = timed(aligner, Sound(wave, 0.0, 4.0), SAID.split())
    heard = []
    with aligner.encoder.model.base_model.register_forward_pre_hook(lambda _, inputs: heard.append(inputs[0].shape[1])):
        (letters,) = letter_probabilities(aligner, [sound := Sound(np.tile(wave, 3), 0.5, 12.5)])
    thrice = time_words(sound, letters, SAID.split() * 3)
    assert len(letters.log_probs) == 599 and len(heard) > 2 and max(heard) <= 5 * 16_000 + 400
    np.testing.assert_allclose(
        starts(thrice), np.concatenate([starts(once) + 0.5 + 4 * n for n in range(3)]), atol=0.045
    )


def test_trimming_removes_every_trace_of_the_laugh(aligner, speech):
    def frames(seed, trim):
        sound = Sound(np.r_[speech.wave, tone(1.5, seed) / 20], 0.0, 5.0)
        span = timed(aligner, sound, SAID.split()).speech if trim else None
        return encode(aligner, sound, span).arrays

    assert frames(0, False)["times"][-1] > speech.clip_s + 1
    assert frames(0, True)["times"][-1] < speech.clip_s
    np.testing.assert_array_equal(frames(0, True)["frames"], frames(1, True)["frames"])


def test_real_punchlines_are_located_in_their_shared_clips(project, real_data):
    (project.raw / "funny").symlink_to(real_data / "urfunny")
    data = {"name": "funny", "task": "humor", "modalities": ["audio"]}
    words = project.set({"data": data, "audio.aligner": pretrained(WAV2VEC).name}).extract().rows("words")
    punchlines = [word for word in words if word["part"] == "utterance"]
    for id_, start_s in (("9286", 40.6), ("14445", 39.7)):
        assert next(word["start_s"] for word in punchlines if word["id"] == id_) == pytest.approx(start_s, abs=0.3)
        step_s = 0.02 * DEFAULTS.values["align"]["audio_pool"]
        assert len(project.store().read(id_)["utterance.audio"]) * step_s == pytest.approx(46.5 - start_s, abs=0.7)
    assert [weak.id for weak in weak_alignments(read_words(project.features), 0.4)] == [
        "263"
    ]  # this copy ends before its punchline

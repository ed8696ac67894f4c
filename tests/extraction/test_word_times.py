import string

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.evaluation.run_report import weak_alignments
from pipeline.extraction import speech
from pipeline.extraction.extractor import load
from pipeline.extraction.spoken_forms import Alphabet
from pipeline.extraction.word_times import align_words
from pipeline.media.sound import Sound, read_sound
from pipeline.schema.feature_stores import TranscriptWord
from tests.support import DEFAULTS, DEMO, table_rows, tone
from tests.tiny_encoders import FAST, pretrained, recipe

pytestmark = pytest.mark.e2e
LATIN, CYRILLIC = "|'" + string.ascii_lowercase, "|абвгдежзийклмнопрстуфхцчшщыьэюя"
LETTER_S = 0.06
DOUBTFUL = DEFAULTS.values["report"]["weak_alignment"]
SAID = "No, I just enjoy standing in the rain."
CHOSEN_ON = ("dr1", "dr2", "dr5", "dr6")  # the TIMIT speakers that set the constants
SHORT_LINES = "I told you. Oh, great. Not again. Yeah, right. What a surprise. Thank you. Good for him. Who knew."


def aligned(written, heard, letters=LATIN):
    """With a model that hears each letter of `heard` for sure, one every 60 ms."""
    numbers = {letter: n for n, letter in enumerate(letters, 1)}
    path = [n for letter in heard for n in (numbers.get(letter.replace(" ", "|"), 0), 0, 0)]
    log_probs = (15 * torch.eye(len(letters) + 1)[path]).log_softmax(1).numpy()
    sound = Sound(tone(len(heard) * LETTER_S), 0.0, len(heard) * LETTER_S)
    return align_words(written.split(), sound, log_probs, Alphabet(numbers, 0), 0.02)[0]


def covered(words, heard):
    """What is heard within each word's span."""
    inside = ([c for n, c in enumerate(heard) if w.start_s <= n * LETTER_S + 0.01 < w.end_s] for w in words)
    return ["".join(letters).strip(" _") for letters in inside]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("$1,250", "one thousand two hundred and fifty dollars"),
        ("$4.50", "four dollars and fifty cents"),
        ("$4.50", "four fifty"),
        ("£0.99", "ninety nine pence"),
        ("$5k", "five thousand dollars"),
        ("1998,", "nineteen ninety eight"),
        ("1998", "one thousand nine hundred ninety eight"),
        ("1990s", "nineteen nineties"),
        ("'80s", "eighties"),
        ("7:00", "seven o'clock"),
        ("7:00", "seven"),
        ("7:05", "seven oh five"),
        ("911", "nine one one"),
        ("3rd", "third"),
        ("2.5%", "two point five percent"),
        ("Dr.", "doctor"),
        ("Straße", "strasse"),
        ("Привет", "privet"),
        ("(quietly)", "quietly"),
        ("*really*", "really"),
    ],
)
def test_a_word_is_timed_as_it_is_said(written, said):
    heard = f"_and then it was {said} we think_"
    words = aligned(f"And then it was {written} we think", heard)
    assert covered(words, heard) == ["and", "then", "it", "was", said, "we", "think"]
    assert min(word.score for word in words) > 0.99


def test_a_currency_is_said_after_its_scale():
    heard = "_paid five million dollars for it_"
    assert covered(aligned("paid $5 million for it", heard), heard) == ["paid", "five", "million", "for", "it"]


@pytest.mark.parametrize("direction", ["(sighs)", "[audience laughs]", "*clears his throat*", "<noise>", "--", "♪"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_what_is_not_said_moves_no_word(direction, place):
    line, heard = ["what", "a", "fine", "day"], "__what a fine day__"
    words = aligned(" ".join([*line[:place], direction, *line[place:]]), heard)
    added = [words.pop(place) for _ in direction.split()]
    assert words == aligned(" ".join(line), heard)
    assert all(word.method == "unspoken" and word.start_s == word.end_s for word in added)


def test_speech_that_the_transcript_lacks_belongs_to_no_word():
    heard = "well we went west what a day so sorry about that dear not again and a gain"
    words = aligned("What a day. Not again.", heard)
    assert [text.replace(" ", "") for text in covered(words, heard)] == ["what", "a", "day", "not", "again"]


def test_another_script_needs_its_own_aligner():
    heard = "_какой чудесный день_"
    assert covered(aligned("Какой чудесный день!", heard, CYRILLIC), heard) == ["какой", "чудесный", "день"]
    assert covered(aligned("今天 汤咸", "_今天_汤咸_", "今天汤咸"), "_今天 汤咸_") == ["今天", "汤咸"]
    assert {(word.method, word.fit) for word in aligned("Какой чудесный день", heard)} == {("even", None)}


def test_words_that_are_only_spread_are_announced(project, capsys):
    project.with_table(table_rows(2, text="今天 的 汤"), clips=True).set({"data.modalities": ["audio"]})
    project.run("ingest", "audio")
    assert "4 of 4 clips, like s0/context, are only spread evenly" in capsys.readouterr().err


@given(
    st.lists(st.text("ab19$.,:()[]*-'é今%", min_size=1, max_size=6), min_size=1, max_size=6),
    st.text("ab _", min_size=1),
)
def test_any_words_get_ordered_spans_within_the_sound(written, heard):
    words = aligned(" ".join(written), heard)
    edges = [0, *(edge for word in words for edge in (word.start_s, word.end_s)), len(heard) * LETTER_S + 1e-6]
    assert len(words) == len(written) and edges == sorted(edges)
    assert all(word.start_s < word.end_s for word in words if word.method == "ctc")


def test_a_stored_transcript_without_a_fit_is_judged_by_its_scores():
    words = [
        TranscriptWord(id="a", part="utterance", turn=0, word_index=0, word="", method="ctc", score=score)
        for score in (0.1, None, 0.3)
    ]
    assert [(weak.id, weak.part, weak.score) for weak in weak_alignments(words, 0.4)] == [("a", "utterance", 0.2)]


@pytest.fixture
def listen():
    """A wave -> a function that times words in it, with the real aligner."""
    weights = pretrained("facebook/wav2vec2-base-960h")
    aligner = load(recipe("audio.encoder", weights, FAST, window_s=20.0))

    @torch.no_grad()
    def hear(wave):
        (letters,) = speech.letter_probabilities(aligner, [sound := Sound(wave, 0.0, 0.0)])
        return lambda text: align_words(text.split(), sound, letters.log_probs, letters.alphabet, 0.02)[0]

    return hear


def spans(words):
    return np.array([(word.start_s, word.end_s) for word in words])


def demo_wave(number):
    return read_sound(DEMO / "utterances_final" / f"demo_{number:02}.mp4").wave


@pytest.mark.parametrize("other", [lambda: demo_wave(3), lambda: tone(2.5) / 3, lambda: np.zeros(30_000, np.float32)])
def test_speech_noise_and_silence_around_a_line_stay_outside(listen, other):
    line, other = demo_wave(13), other()
    alone = spans(listen(line)(SAID))
    among = spans(listen(np.r_[other, line, other])(SAID)) - len(other) / 16_000
    np.testing.assert_allclose(among, alone, atol=0.1)


def test_a_pause_stays_and_other_words_touch(listen):
    line = demo_wave(13)
    alone = spans(listen(line)(SAID))
    assert (alone[2:, 0] == alone[1:-1, 1]).all()
    at = round(alone[4, 0] * 16_000)  # before "standing"
    paused = spans(listen(np.r_[line[:at], np.zeros(9600, np.float32), line[at:]])(SAID))
    assert paused[4, 0] - paused[3, 1] == pytest.approx(0.6, abs=0.06)


def test_short_lines_that_are_not_said_in_a_long_clip_are_doubted(listen):
    time = listen(np.concatenate([demo_wave(number) for number in range(7, 15)]))
    assert time(SAID)[0].fit > DOUBTFUL
    missed = [line for line in SHORT_LINES.split(".")[:-1] if time(line)[0].fit >= DOUBTFUL]
    assert set(missed) <= {" Who knew"}  # "Who needs" is said


def test_timit(listen, real_data):
    errors, right, wrong = {True: [], False: []}, [], []
    paths = sorted((real_data / "timit").glob("*.wav"))
    rows = [[line.split() for line in path.with_suffix(".wrd").read_text().splitlines()] for path in paths]
    texts = [" ".join(word for *_, word in own) for own in rows]
    for number, (path, own, text) in enumerate(zip(paths, rows, texts, strict=True)):
        time = listen(read_sound(path).wave)
        words, truth = time(text), np.array([edges for *edges, _ in own], float) / 16_000
        errors[path.name.startswith(CHOSEN_ON)] += list(np.abs(spans(words) - truth))
        right.append(words[0].fit < DOUBTFUL)
        others = next(other for other in texts[number:] + texts if other != text), SHORT_LINES.split(".")[number % 8]
        wrong += [time(other)[0].fit < DOUBTFUL for other in others]
    print({f"{len(own)} words, chosen on: {chosen}": f"{1000 * np.mean(own):.1f} ms" for chosen, own in errors.items()})
    print(f"doubted: {sum(right)} of {len(right)} right, {sum(wrong)} of {len(wrong)} wrong")
    assert np.mean(errors[False]) < 0.021 and np.mean(right) <= 0.05 and np.mean(wrong) >= 0.9

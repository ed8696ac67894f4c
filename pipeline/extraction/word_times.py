"""Each word's time, from a CTC model's probabilities of the letters and from the sound. T frames, L letters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.ndimage import binary_opening
from torchaudio.functional import forced_align, merge_tokens
from torchaudio.transforms import MelSpectrogram

from pipeline.extraction.spoken_forms import SEPARATOR, Alphabet, Phrase, Reading, phrases
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import Sound
from pipeline.schema.feature_stores import WordTiming

# Where a CTC model hears each letter of a line. T frames, L letters of the alphabet.
#
# The model marks a letter with a spike of a frame or two. A wildcard before and after the line, and between its
# sentences, takes up speech that the transcript lacks.

WILDCARD_COST = 2.0  # nats, for each frame of a letter that it takes up
LENGTH_COST = 0.1  # nats, for each frame of the line: a word that is hardly heard stays near the others
TIE_BREAK = 1e-3  # `forced_align` takes a third and worse path where two are equally good
OTHER_READING_COST = 1.0  # nats, for each letter by which a reading is longer than the first, and for the change
CHANCE_LETTERS = 0.5  # letters' worth of evidence that it takes to find a line by chance in e times as much speech
STRICTER = 0.5  # added to the power of a word's score, as the line's share of the speech falls to nothing
SENTENCE_END = re.compile(r"[.!?…]\W*$")


@dataclass(frozen=True)
class AlignedWord:
    """A written word, or something that is said and not written."""

    index: int | None  # of the written word
    letters: list[int]
    spikes: np.ndarray  # letters x 2: each one's first frame, and the frame after its last
    score: float  # the mean probability of its letters

    @property
    def first(self) -> int:
        return int(self.spikes[0, 0])

    @property
    def end(self) -> int:
        return int(self.spikes[-1, 1])


class ForcedAligner:
    def __init__(self, log_probs: np.ndarray, alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self.log_probs = log_probs  # T L
        self.separator = [alphabet.numbers[SEPARATOR]] if SEPARATOR in alphabet.numbers else []
        self.inner_wildcard = log_probs.shape[1]
        self.outer_wildcard = log_probs.shape[1] + 1
        silent = log_probs[:, [alphabet.blank, *self.separator]].max(1)
        anything = np.maximum(silent, log_probs.max(1) - WILDCARD_COST).astype(float) + TIE_BREAK
        self.scores = np.c_[log_probs, anything, anything + LENGTH_COST]

    def _path(self, targets: list[int], first: int, end: int) -> tuple[torch.Tensor, torch.Tensor] | None:
        """Aligns the letters, with a frame added at each end for the wildcards. Returns None for too few frames."""
        if len(targets) + sum(a == b for a, b in pairwise(targets)) > end - first:
            return None
        edge = np.where(np.arange(self.scores.shape[1]) == self.outer_wildcard, 0, -1e4)
        scores = torch.tensor(np.vstack([edge, self.scores[first:end], edge]), dtype=torch.float64)
        whole = torch.tensor([[self.outer_wildcard, *targets, self.outer_wildcard]], dtype=torch.int32)
        path, along = forced_align(scores[None], whole, blank=self.alphabet.blank)
        return path[0], along[0]

    def _targets(self, readings: Sequence[Reading]) -> tuple[list[int], list[tuple[int | None, slice]]]:
        """Returns the line's letters, and which of them are each word's."""
        targets: list[int] = []
        owners = []
        open_ended = False
        for reading in readings:
            open_ended |= not reading
            for word, text in reading:
                if letters := self.alphabet.spell(text):
                    if targets:
                        targets += [self.inner_wildcard] if open_ended else self.separator
                    owners.append((word, slice(len(targets), len(targets) + len(letters))))
                    targets += letters
                    open_ended = False
                open_ended |= bool(SENTENCE_END.search(text))
        return targets, owners

    def _align_readings(self, readings: Sequence[Reading]) -> list[AlignedWord] | None:
        targets, owners = self._targets(readings)
        found = self._path(targets, 0, len(self.scores)) if targets else None
        if not found:
            return None
        path, log_scores = found
        spikes = merge_tokens(path, log_scores.exp(), self.alphabet.blank)[1:]
        aligned = []
        for index, letters in owners:
            word_spikes = spikes[letters]
            score = sum(spike.score * len(spike) for spike in word_spikes) / sum(map(len, word_spikes))
            frames = np.array([(spike.start, spike.end) for spike in word_spikes]) - 1
            aligned.append(AlignedWord(index, targets[letters], frames.clip(0, len(self.scores)), score))
        return aligned

    def _choose(self, phrase: Phrase, aligned: list[AlignedWord]) -> Reading:
        """Returns the reading that fits best between the words on either side."""
        indices = [word for word, _ in phrase[-1] if word is not None]
        before = [word for word in aligned if word.index is not None and word.index < indices[0]][-1:]
        after = [word for word in aligned if word.index is not None and word.index > indices[-1]][:1]
        first = before[0].first if before else 0
        end = after[0].end if after else len(self.scores)
        usual = len(self._targets(phrase[:1])[0])

        def likelihood(reading: Reading) -> float:
            letters = self._targets([reading])[0]
            parts = [*(word.letters for word in before), letters, *(word.letters for word in after)]
            between = self.separator if letters else [self.inner_wildcard]
            targets = [letter for part in parts if part for letter in [*between, *part]][len(between) :]
            if not targets or not (found := self._path(targets, first, end)):
                return -np.inf
            changes = 0 if reading is phrase[0] else 1 + max(0, len(letters) - usual)
            return float(found[1].sum()) - OTHER_READING_COST * changes

        return max(phrase, key=likelihood)

    def align(self, words: Sequence[str]) -> list[AlignedWord] | None:
        """Aligns a line's words. Returns None if there is nothing to say, or the sound is too short for them."""
        line = list(phrases(words))
        usual = [phrase[0] for phrase in line]
        if not (aligned := self._align_readings(usual)):
            return None
        chosen = [self._choose(phrase, aligned) if len(phrase) > 1 else phrase[0] for phrase in line]
        return aligned if chosen == usual else self._align_readings(chosen) or aligned

    def fit(self, aligned: list[AlignedWord]) -> float:
        """Returns how sure it is that the line is said, from 0 to 1.

        It is the mean probability of the line's letters, where each further letter that the model hears in the same
        words counts as 0. A short line is easily found in much speech, and is marked down for that.
        """
        best = self.log_probs.argmax(1)
        is_letter = (np.diff(best, prepend=-1) != 0) & ~np.isin(best, [self.alphabet.blank, *self.separator])
        breaks = np.flatnonzero(np.isin(best, self.separator)) if self.separator else np.arange(len(best))
        first = breaks[breaks < aligned[0].first].max(initial=0)
        end = breaks[breaks >= aligned[-1].end].min(initial=len(best))
        counts = [np.isin(word.letters, self.separator, invert=True).sum() for word in aligned]
        letters = sum(counts)
        share_of_speech = letters / max(letters, is_letter.sum())
        found = np.dot(counts, np.power([word.score for word in aligned], 1 + STRICTER * (1 - share_of_speech)))
        return float(found / max(letters, is_letter[first:end].sum()) * share_of_speech ** (CHANCE_LETTERS / letters))


# From the spikes of a word's letters to where its sound starts and ends.
#
# A spike lies well inside its letter, so edges are looked for in the sound itself. The constants were chosen on four
# speakers of the TIMIT sample (docs/results.md).

STEP_S = 0.005
WINDOW_S = 0.02
BANDS = 8
RANGE_DB = 40  # below the speech's level, in which a change counts
CHANGE_STEPS = 2  # on each side
SPREAD_S = 0.025  # of a boundary about the middle between two words' spikes
LAG_S = 0.008  # of that middle behind the boundary
QUIET_DB = 30  # quiet is this far below the speech's level,
ABOVE_FLOOR_DB = 3  # or this near to the quietest sound
PAUSE_S = 0.1  # the closure of a stop is shorter
GAP_S = 0.3  # spikes further apart have a pause between them, even if it is filled with laughter
STRAY_S = 0.2  # of quiet between two letters of a word
STRAY_IN_NOISE_S = 0.5  # of anything between them
# How long a quiet must be to end a word, how far from the spike it is looked for, and the usual distance.
BEFORE = (0.02, 0.15, 0.02)
AFTER = (0.06, 0.2, 0.06)
SONORITY = dict.fromkeys("aeiou", 3) | dict.fromkeys("wyrl", 2) | dict.fromkeys("mn", 1)


@dataclass(frozen=True)
class WordLetters:
    letters: str
    spikes_s: np.ndarray  # letters x 2
    separator_s: float | None  # where the model hears the break after it


def _steps(seconds: float) -> int:
    return round(seconds / STEP_S)


class WordEdges:
    def __init__(self, wave: np.ndarray, words: Sequence[WordLetters]) -> None:
        self.words = words
        self.length_s = len(wave) / SAMPLE_RATE
        window = round(WINDOW_S * SAMPLE_RATE)
        hop = round(STEP_S * SAMPLE_RATE)
        bands = MelSpectrogram(SAMPLE_RATE, 512, window, hop, f_min=60, n_mels=BANDS, pad_mode="constant")
        power = bands(torch.from_numpy(wave)).numpy().T + 1e-12  # steps x bands
        speech = slice(_steps(words[0].spikes_s[0, 0]), _steps(words[-1].spikes_s[-1, 1]) + 1)
        decibels = 10 * np.log10(power + np.percentile(power[speech].sum(1), 95) * 10 ** (-RANGE_DB / 10))
        padded = np.pad(decibels, ((CHANGE_STEPS, CHANGE_STEPS), (0, 0)), "edge")
        change = padded[2 * CHANGE_STEPS :] - padded[: -2 * CHANGE_STEPS]
        self.change = np.sqrt(np.square(change).mean(1))
        self.voice_rise = change[:, : BANDS // 2].mean(1)
        loudness = 10 * np.log10(power).mean(1)  # of the bands alike, so that a soft "f" counts
        level = np.percentile(loudness[speech], 95)
        floor = np.percentile(loudness, 5)
        self.quiet = loudness < np.clip(floor + ABOVE_FLOOR_DB, level - QUIET_DB, level - QUIET_DB / 2)

    def _quiet_for(self, seconds: float, steps: np.ndarray) -> np.ndarray:
        return binary_opening(steps, np.ones(_steps(seconds), bool), border_value=0) if len(steps) else steps

    def _extent(self, word: WordLetters) -> tuple[float, float]:
        """Returns the span of a word's spikes, without a letter on the far side of a silence or a laugh."""
        spikes = word.spikes_s
        gaps = (self.quiet[_steps(a) : _steps(b)] for a, b in zip(spikes[:-1, 1], spikes[1:, 0], strict=True))
        strays = (len(gap) > _steps(STRAY_IN_NOISE_S) or self._quiet_for(STRAY_S, gap).any() for gap in gaps)
        cuts = [n for n, stray in enumerate(strays, 1) if stray]
        kept = [piece for piece in np.split(spikes, cuts) if len(piece) > 1 or 2 * len(piece) > len(spikes)]
        return (kept[0][0, 0], kept[-1][-1, 1]) if kept else (spikes[0, 0], spikes[-1, 1])

    def _until_quiet(self, spike_s: float, direction: int) -> float:
        lasting_s, reach_s, usual_s = AFTER if direction > 0 else BEFORE
        ahead = self.quiet[min(_steps(spike_s), len(self.quiet) - 1) :: direction][: _steps(reach_s + lasting_s)]
        ahead = np.pad(ahead, (0, _steps(reach_s + lasting_s) - len(ahead)), constant_values=True)
        found = np.flatnonzero(self._quiet_for(lasting_s, ahead))
        return spike_s + direction * (found[0] * STEP_S if len(found) else usual_s)

    def _boundary(self, word: WordLetters, following: WordLetters, end_s: float, start_s: float) -> float:
        """Finds where the sound changes most between two words. A voice swells into a vowel, and fades into a stop."""
        middle_s = (end_s + start_s) / 2
        expected_s = (middle_s + (word.separator_s or middle_s)) / 2 - LAG_S
        last = word.letters[-2] if len(word.letters) > 3 and word.letters[-1] == "e" else word.letters[-1]
        swell = np.sign(SONORITY.get(following.letters[0], 0) - SONORITY.get(last, 0))
        near = np.arange(_steps(expected_s - 4 * SPREAD_S), _steps(expected_s + 4 * SPREAD_S) + 1)
        near = near.clip(0, len(self.change) - 1)
        evidence = np.maximum(self.change[near] + swell * self.voice_rise[near], 0.1) ** 1.5
        weights = np.cumsum(evidence * np.exp(-0.5 * np.square((near * STEP_S - expected_s) / SPREAD_S)))
        return near[np.searchsorted(weights, weights[-1] / 2)] * STEP_S

    def spans(self) -> np.ndarray:
        """Returns each word's start and end in seconds. They do not overlap, and none is empty."""
        extents = np.array([self._extent(word) for word in self.words])
        spans = np.array([(self._until_quiet(first, -1), self._until_quiet(last, 1)) for first, last in extents])
        for n, (end_s, start_s) in enumerate(zip(extents[:-1, 1], extents[1:, 0], strict=True)):
            apart_s = spans[n + 1, 0] - spans[n, 1]
            is_quiet = self.quiet[_steps(spans[n, 1]) : _steps(spans[n + 1, 0])].mean() > 0.5 if apart_s > STEP_S else 0
            if apart_s < PAUSE_S or not (is_quiet or start_s - end_s > GAP_S):
                boundary_s = self._boundary(self.words[n], self.words[n + 1], end_s, start_s)
                within = extents[n].mean() + STEP_S / 2, extents[n + 1].mean() - STEP_S / 2
                spans[n, 1] = spans[n + 1, 0] = np.clip(boundary_s, *within)
        return spans.clip(0, self.length_s)


# Each word's time, from the aligner's probabilities of the letters and from the sound.


def spread_evenly(words: list[str], start_s: float, end_s: float, fit: float | None = None) -> list[WordTiming]:
    edges = np.linspace(start_s, end_s, len(words) + 1).tolist()
    return [WordTiming(method="even", start_s=start, end_s=end, fit=fit) for start, end in pairwise(edges)]


def _word_letters(aligned: list[AlignedWord], aligner: ForcedAligner, frame_s: float) -> list[WordLetters]:
    letters = {number: letter for letter, number in aligner.alphabet.numbers.items()}
    breaks = np.exp(aligner.log_probs[:, aligner.separator]).sum(1)
    found = []
    for word, following in pairwise([*aligned, aligned[-1]]):
        gap = np.arange(word.end, following.first)
        separator_s = np.average(gap + 0.5, weights=breaks[gap]) * frame_s if breaks[gap].sum() > 0.5 else None
        found.append(WordLetters("".join(letters[n] for n in word.letters), word.spikes * frame_s, separator_s))
    return found


def align_words(
    words: list[str], sound: Sound, log_probs: np.ndarray, alphabet: Alphabet, frame_s: float, second_part: int = 0
) -> tuple[list[WordTiming], list[float] | None]:
    """Returns the words' times, and the speech's span if they were aligned. `log_probs` is frames x letters.

    `second_part` is the number of the utterance's first word, where the context is in the same sound.
    """
    sound_end_s = sound.start_s + len(sound.wave) / SAMPLE_RATE
    spoken = " ".join(text for phrase in phrases(words) for _, text in phrase[0])
    if not alphabet.suits(spoken) or not alphabet.spell(spoken):
        return spread_evenly(words, sound.start_s, sound_end_s), None
    aligner = ForcedAligner(log_probs, alphabet)
    aligned = aligner.align(words)
    if not aligned:
        return spread_evenly(words, sound.start_s, sound_end_s, fit=0.0), None

    spans = (sound.start_s + WordEdges(sound.wave, _word_letters(aligned, aligner, frame_s)).spans()).tolist()
    by_index = {word.index: (*span, word.score) for word, span in zip(aligned, spans, strict=True)}
    cut = next((n for n, word in enumerate(aligned) if (word.index or 0) >= second_part), len(aligned))
    context_fit, line_fit = (aligner.fit(part) if part else None for part in (aligned[:cut], aligned[cut:]))
    timings = []
    end_s = spans[0][0]
    for index in range(len(words)):
        fit = line_fit if index >= second_part else context_fit
        if index in by_index:
            start_s, end_s, score = by_index[index]
            timings.append(WordTiming(method="ctc", start_s=start_s, end_s=end_s, score=score, fit=fit))
        else:
            timings.append(WordTiming(method="unspoken", start_s=end_s, end_s=end_s, fit=fit))
    return timings, [spans[0][0], spans[-1][1]]

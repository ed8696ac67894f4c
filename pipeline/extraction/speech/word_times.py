"""Each word's time, from the aligner's probabilities of the letters and from the sound."""

from itertools import pairwise

import numpy as np

from pipeline.extraction.speech.alphabet import Alphabet
from pipeline.extraction.speech.forced_alignment import AlignedWord, ForcedAligner
from pipeline.extraction.speech.spoken_forms import phrases
from pipeline.extraction.speech.word_edges import WordEdges, WordLetters
from pipeline.media.decoding import SAMPLE_RATE
from pipeline.media.sound import Sound
from pipeline.schema.feature_stores import WordTiming


def spread_evenly(words: list[str], start_s: float, end_s: float, fit: float | None = None) -> list[WordTiming]:
    edges = np.linspace(start_s, end_s, len(words) + 1).tolist()
    return [WordTiming(method="even", start_s=start, end_s=end, fit=fit) for start, end in pairwise(edges)]


def _letters(aligned: list[AlignedWord], aligner: ForcedAligner, frame_s: float) -> list[WordLetters]:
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
    """The words, and the span of the speech if they were aligned. `log_probs` is frames x letters.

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

    spans = (sound.start_s + WordEdges(sound.wave, _letters(aligned, aligner, frame_s)).spans()).tolist()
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

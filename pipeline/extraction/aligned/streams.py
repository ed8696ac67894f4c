"""Joining one sample's text, sound and pictures by time, into the streams that the models read.

W words, R rows (audio frames or person crops), D feature width.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.encoders.text.subwords import NO_WORD
from pipeline.schema.sample import Sample
from pipeline.storage.store import compact
from pipeline.storage.tensors import Arrays


@dataclass(frozen=True)
class Track:
    """One modality of one clip. A step is an audio frame or a sampled picture, and has any number of rows."""

    values: np.ndarray  # R D
    steps: np.ndarray  # R, the step of each row, ascending
    times: np.ndarray  # of each step, ascending

    def rows(self, first: int, last: int) -> slice:
        """Of the steps first <= step < last."""
        return slice(*np.searchsorted(self.steps, [first, last]))

    def during(self, start_s: float, end_s: float) -> slice:
        """The rows of the steps in that span, or of the nearest step where none falls inside."""
        first, last = np.searchsorted(self.times, [start_s, end_s])
        if first == last and len(self.times):
            first = np.abs(self.times - (start_s + end_s) / 2).argmin()
            last = first + 1
        return self.rows(first, last)

    def trimmed(self, start_s: float, end_s: float) -> "Track":
        if not len(self.times):
            return self
        inside = np.flatnonzero((self.times >= start_s) & (self.times <= end_s))
        kept = inside if len(inside) else [np.abs(self.times - (start_s + end_s) / 2).argmin()]
        rows = self.rows(kept[0], kept[-1] + 1)
        return Track(self.values[rows], self.steps[rows] - kept[0], self.times[kept])


@dataclass(frozen=True)
class TimedWords:
    """The words of one clip, and what was heard or seen with them."""

    indices: np.ndarray  # within the sample
    turns: np.ndarray
    spans: np.ndarray  # W 2, in seconds
    track: Track


def word_vectors(clips: list[TimedWords], words: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """W D, the mean of the rows in each word's span; and which words have any."""
    vectors, mask = np.zeros((words, width), np.float32), np.zeros(words, bool)
    for clip in clips:
        for index, span in zip(clip.indices, clip.spans, strict=True):
            if len(rows := clip.track.values[clip.track.during(*span)]):
                vectors[index], mask[index] = rows.mean(0, dtype=np.float32), True
    return compact(vectors), mask


def to_subwords(vectors: np.ndarray, mask: np.ndarray, token_words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subword copies its word's vector, and special tokens get zeros (CUCI-Net's Eq. 18)."""
    present = (token_words != NO_WORD) & mask[token_words]
    return np.where(present[:, None], vectors[token_words], np.float16(0)), present


def turn_rows(clips: list[TimedWords]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Each turn's rows and their steps. A clip is cut halfway between one turn's last word and the next one's first."""
    found = {}
    for clip in clips:
        changes = np.flatnonzero(np.diff(clip.turns))
        cuts = [0.0, *((clip.spans[changes, 1] + clip.spans[changes + 1, 0]) / 2), np.inf]
        for number, turn in enumerate(np.unique(clip.turns)):
            start_s, end_s = cuts[number : number + 2]
            if end_s == np.inf and len(clip.track.times):
                end_s = max(start_s, clip.track.times[-1] + 1e-3)
            rows = clip.track.during(start_s, end_s)
            found[int(turn)] = clip.track.values[rows], clip.track.steps[rows]
    return found


def pooled(values: np.ndarray, steps: np.ndarray, factor: int, max_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Means of `factor` rows at a time, or of more where that would still leave over `max_rows`."""
    factor = max(factor, -(-len(values) // max_rows))
    if not len(values):
        return values, steps
    if factor == 1:
        return values, steps - steps[0]
    starts = np.arange(0, len(values), factor)
    sums = np.add.reduceat(values.astype(np.float32), starts)
    return compact(sums / np.diff([*starts, len(values)])[:, None]), np.arange(len(starts))


def _stream(name: str, values: np.ndarray, index: np.ndarray, mask: np.ndarray | None = None) -> Arrays:
    mask = np.ones(len(values), bool) if mask is None else mask
    return {name: values, f"{name}.mask": mask, f"{name}.index": index.astype(np.int32)}


def text_streams(sample: Sample, text: Arrays, context_turns: int, with_states: bool) -> Arrays:
    names = [name.casefold() for name in (sample.speaker, *reversed(sample.context_speakers))][: context_turns + 1]
    speakers = [names.index(name) if name else -1 for name in names] + [-1] * (context_turns + 1 - len(names))
    in_line = text["turns.back"] == 0
    arrays = {
        "token_ids": text["dialogue.ids"],
        "token_words": text["dialogue.words"],
        "utterance_words": text["turns.words"][in_line],
        "speakers": np.array(speakers, np.int32),
    }
    if "alone.ids" in text:
        arrays["alone_ids"] = text["alone.ids"]
    if with_states and "alone.ids" in text:
        arrays |= _stream("alone.text", text["alone.states"], text["alone.segments"])
    if with_states:
        arrays |= _stream("tokens.text", text["dialogue.states"], text["dialogue.segments"])
        arrays |= _stream("utterance.text", text["turns.states"][in_line], np.arange(in_line.sum()))
        arrays |= _stream("context.text", text["turns.states"][~in_line], text["turns.back"][~in_line])
    return arrays


def humour_arrays(rows: np.ndarray, text: Arrays) -> Arrays:
    """HKT's humour features, from a row for each word to one for each subword."""
    every_word = np.ones(len(rows), bool)
    arrays = {"tokens.humour": to_subwords(rows, every_word, text["dialogue.words"])[0]}
    if "alone.words" in text:
        arrays["alone.humour"] = to_subwords(rows, every_word, text["alone.words"])[0]
    return arrays


def nonverbal_streams(
    modality: str, sample: Sample, text: Arrays, clips: list[TimedWords], width: int, turns: int, pool: tuple[int, int]
) -> Arrays:
    """`turns` is how many context turns to keep, and `pool` the arguments of `pooled`."""
    by_word, alone = word_vectors(clips, len(sample.words()), width), {}
    if "alone.ids" in text:
        values, mask = to_subwords(*by_word, text["alone.words"])
        alone = _stream(f"alone.{modality}", values, text["alone.segments"], mask)
    values, mask = to_subwords(*by_word, text["dialogue.words"])
    nothing = np.zeros((0, width), np.float16), np.zeros(0, int)
    by_turn = turn_rows(clips)
    utterance, *context = (
        pooled(*by_turn.get(len(sample.context) - back, nothing), *pool) for back in range(turns + 1)
    )
    earlier = [rows for rows, _ in reversed(context)]
    back = np.repeat(np.arange(turns, 0, -1), [len(rows) for rows in earlier])
    return (
        _stream(f"tokens.{modality}", values, text["dialogue.segments"], mask)
        | _stream(f"utterance.{modality}", *utterance)
        | _stream(f"context.{modality}", np.concatenate(earlier), back)
        | alone
    )

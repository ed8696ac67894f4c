"""Joining a sample's text, sound and pictures by time. W words, R rows (audio frames or crops), D feature width."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.encoders.text.subwords import NO_WORD
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import TranscriptWord
from pipeline.schema.sample import Recording, Sample, Word
from pipeline.storage.feature_tables import read_words
from pipeline.storage.store import Store, compact
from pipeline.storage.tensors import Arrays

# Joining one sample's text, sound and pictures by time, into the streams that the models read.
#
# W words, R rows (audio frames or person crops), D feature width.


@dataclass(frozen=True)
class Track:
    """One modality of one clip. A step is an audio frame or a sampled picture, and has any number of rows."""

    values: np.ndarray  # R D
    steps: np.ndarray  # R, the step of each row, ascending
    times: np.ndarray  # of each step, ascending

    def rows(self, first: int, last: int) -> slice:
        """Returns the rows of the steps first <= step < last."""
        return slice(*np.searchsorted(self.steps, [first, last]))

    def during(self, start_s: float, end_s: float) -> slice:
        """Returns the rows of the steps in that span, or of the nearest step where none falls inside."""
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
    """Returns the mean of the rows in each word's span (W D), and which words have any."""
    vectors, mask = np.zeros((words, width), np.float32), np.zeros(words, bool)
    for clip in clips:
        for index, span in zip(clip.indices, clip.spans, strict=True):
            if len(rows := clip.track.values[clip.track.during(*span)]):
                vectors[index], mask[index] = rows.mean(0, dtype=np.float32), True
    return compact(vectors), mask


def to_subwords(vectors: np.ndarray, mask: np.ndarray, token_words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Copies each word's vector to its subwords, and gives special tokens zeros (CUCI-Net's Eq. 18)."""
    present = (token_words != NO_WORD) & mask[token_words]
    return np.where(present[:, None], vectors[token_words], np.float16(0)), present


def turn_rows(clips: list[TimedWords]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Returns each turn's rows and their steps. A clip is cut halfway between one turn's words and the next one's."""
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
    """Returns a modality's streams, with this many context `turns`. `pool` has the arguments of `pooled`."""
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


# A sample's audio or video as `TimedWords`, whether it was extracted from clips, released, or given as files.

EXTRACTED = {"audio": ("audio", "frames"), "video": ("vision", "vectors")}  # the store, and its array


def _timed(words: list[Word], spans: np.ndarray, track: Track) -> TimedWords:
    return TimedWords(np.array([word.index for word in words]), np.array([word.turn for word in words]), spans, track)


def _by_word(sample: Sample, rows: np.ndarray, present: np.ndarray) -> list[TimedWords]:
    """Times features that have one row for each word, by giving each word a second of its own."""
    seconds = np.arange(len(rows))
    track = Track(rows[present], seconds[present], seconds + 0.5)
    return [_timed(sample.words(), np.stack([seconds, seconds + 1], 1), track)]


class Sources:
    def __init__(self, features: Path, dataset: Dataset, failed: set[tuple[str, str]]) -> None:
        self.dataset, self.failed = dataset, failed
        self.store = cache(lambda name: Store(features / name))
        self.times: dict[str, list[TranscriptWord]] = defaultdict(list)  # of each sample's words
        for word in read_words(features):
            self.times[word.id].append(word)

    def width(self, modality: str) -> int:
        store, name = EXTRACTED[modality]
        if modality in self.dataset.given:
            store, name = "given", modality
        elif self.dataset.released:
            store, name = "released", modality
        return self.store(store).shapes[name][0]

    def has_frames(self, modality: str) -> bool:
        """Says whether a modality has a row for each frame, and not for each word."""
        if modality in self.dataset.given:
            return f"{modality}.times" in self.store("given").shapes
        return not self.dataset.released

    def _spans(self, recording: Recording) -> np.ndarray:
        times = self.times[recording.id]
        return np.array([[times[word.index].start_s, times[word.index].end_s] for word in recording.words])

    def _span(self, recording: Recording) -> np.ndarray:
        return self.store("audio").read(recording.key, ["span"])["span"]

    def _extracted(self, recording: Recording, modality: str) -> TimedWords | None:
        if recording.sha256 is None or (recording.id, recording.part) in self.failed:
            return None
        if modality == "audio":
            heard = self.store("audio").read(recording.key)
            track = Track(heard["frames"], np.arange(len(heard["frames"])), heard["times"])
        else:
            seen = self.store("vision").read(recording.key)
            track = Track(seen["vectors"], seen["frames"], seen["times"]).trimmed(*self._span(recording))
        return _timed(recording.words, self._spans(recording), track)

    def _given(self, recording: Recording, modality: str) -> TimedWords | None:
        """Times a user's own features. Without a clip to time the words, they are spread evenly over the rows."""
        if (key := f"{modality}/{recording.key}") not in self.store("given"):
            return None
        values, row_times = self.store("given").read(key, [modality, f"{modality}.times"]).values()
        times, steps = np.unique(row_times, return_inverse=True)
        track = Track(values, steps, times)
        if recording.key in self.store("audio"):
            return _timed(recording.words, self._spans(recording), track.trimmed(*self._span(recording)))
        edges = np.linspace(0, times.max(initial=0) + 1e-6, len(recording.words) + 1)
        return _timed(recording.words, np.stack([edges[:-1], edges[1:]], 1), track)

    @property
    def has_humour_features(self) -> bool:
        return self.dataset.released and "humour" in self.store("released").shapes

    def released_rows(self, sample: Sample, name: str) -> np.ndarray:
        """Returns the released features with a row for each of the sample's words."""
        rows = self.store("released").read(sample.id, [name])[name]
        return np.concatenate([rows, rows]) if self.dataset.pseudo_context else rows

    def __call__(self, sample: Sample, modality: str) -> list[TimedWords]:
        given = modality in self.dataset.given
        if self.has_frames(modality):
            read = self._given if given else self._extracted
            return [clip for recording in sample.recordings(by_turn=not given) if (clip := read(recording, modality))]
        if given:
            arrays = self.store("given").read(f"{modality}/{sample.id}", [modality, f"{modality}.mask"])
            return _by_word(sample, *arrays.values())
        rows = self.released_rows(sample, modality)
        return _by_word(sample, rows, np.asarray(rows.any(1)))

"""A sample's audio or video as `TimedWords`, whether it was extracted from clips, released, or given as files."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.extraction.aligned.streams import TimedWords, Track
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import TranscriptWord
from pipeline.schema.sample import Recording, Sample, Word
from pipeline.storage.feature_tables import read_words
from pipeline.storage.store import Store

EXTRACTED = {"audio": ("audio", "frames"), "video": ("vision", "vectors")}  # the store, and its array


def _timed(words: list[Word], spans: np.ndarray, track: Track) -> TimedWords:
    return TimedWords(np.array([word.index for word in words]), np.array([word.turn for word in words]), spans, track)


def _by_word(sample: Sample, rows: np.ndarray, present: np.ndarray) -> list[TimedWords]:
    """With one row per word, each word is given a second of its own."""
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
        """And not a row per word."""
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
        """Without a clip to time them, the words are spread evenly over the rows."""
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
        """A row for each of the sample's words."""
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

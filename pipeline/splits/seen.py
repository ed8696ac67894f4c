"""The one rule for which samples a model has seen, though ids, cuts, contexts and transcripts may differ.

It serves `data.also_train`, `data.leave_out`, `train.init_from`, `evaluate` and `explain`. It compares only hashes,
called marks, so a run or a pack that holds no text knows its training samples as well as its project does. Two samples
count as the same in either direction or in neither, so what `data.leave_out` keeps, `train.init_from` accepts.
"""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.schema.checkpoint import TrainingMarks
from pipeline.schema.dataset import Fold
from pipeline.schema.sample import Sample
from pipeline.splits.relations import is_distinctive, real_context
from pipeline.storage.files import digest

SAME_SPAN = 0.25  # of the shorter one; the spans of neighbouring lines may touch
CONTEXT_END = 20  # letters, by which a context is known again when its turns are cut differently
SKETCH_BITS = 128
RETRANSCRIBED_BITS = 38  # at most differ between the sketches of two transcripts of one line; of others, about 60

UNNAMED = "a training sample"
CLIP = "the clip"
LINE = "the line"
PASSAGE = "a sentence or a turn of the context"
NAMESAKE = "the id and most of the line"
PLACE = "the id, the speaker and the show"
UNCHECKED = "perhaps its short line"

Span = list[float] | None


class Match(NamedTuple):
    twin: str  # the id of the training sample, or `UNNAMED` where only its marks are known
    shares: str  # what the two have in common, in words


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold()) or text


def _mark(*values: object) -> str:
    return digest(*values)[:12]


def _id_in_corpus(sample: Sample) -> str:
    return sample.id.removeprefix(f"{sample.corpus}:")


@lru_cache(maxsize=1 << 16)
def _signs(trigram: str) -> np.ndarray:
    hashed = hashlib.blake2b(trigram.encode(), digest_size=SKETCH_BITS // 8).digest()
    return np.unpackbits(np.frombuffer(hashed, np.uint8)).astype(np.int16) * 2 - 1


def _sketch(line: str) -> str:
    """Returns a SimHash of the line's letter trigrams: similar lines differ in few bits, and it holds no words."""
    trigrams = {line[start : start + 3] for start in range(max(1, len(line) - 2))}
    return np.packbits(np.sum([*map(_signs, trigrams)], 0) > 0).tobytes().hex()


@dataclass(frozen=True)
class _TextMarks:
    line: str
    stored: tuple[str, ...]  # the line alone, and with what it follows
    sought: tuple[str, ...]  # among the `stored` marks of other samples
    passages: tuple[str, ...]  # the distinctive turns and sentences, other than the whole line
    sketch: str
    is_distinctive: bool


@lru_cache(maxsize=1 << 16)
def _text_marks(utterance: str, context: tuple[str, ...]) -> _TextMarks:
    """Hashes a line. A short one is said in many scenes, so it must follow the same turn if both samples have one."""
    letters = _letters(utterance)
    line = _mark(letters)
    without_context = _mark([letters, ""])
    placed = [without_context]
    if context:
        ending = _letters("".join(context))[-CONTEXT_END:]
        placed = [_mark([letters, _letters(context[-1])]), _mark([letters, ending])]
    distinctive = is_distinctive(utterance)
    sentences = [sentence for turn in (*context, utterance) for sentence in re.split(r"(?<=[.!?])\s+", turn)]
    passages = {_mark(_letters(text)) for text in (*context, *sentences) if is_distinctive(text)}
    return _TextMarks(
        line=line,
        stored=(line, *placed),
        sought=(*placed, without_context, *([line] if distinctive or not context else [])),
        passages=tuple(sorted(passages - {line})),
        sketch=_sketch(letters),
        is_distinctive=distinctive,
    )


def _marks_of(sample: Sample) -> _TextMarks:
    return _text_marks(sample.utterance, tuple(real_context(sample)))


def _overlap(span: Span, other: Span) -> bool:
    start, end = span or (0, math.inf)
    other_start, other_end = other or (0, math.inf)
    shorter = min(end - start, other_end - other_start)
    return min(end, other_end) - max(start, other_start) >= SAME_SPAN * shorter


class _Known:
    """The marks of training samples, each with the id of a sample that has it."""

    def __init__(self) -> None:
        self.lines: dict[str, str] = {}
        self.passages: dict[str, str] = {}
        self.places: set[str] = set()
        self.clips: dict[str, list[tuple[Span, str]]] = defaultdict(list)  # by the file's hash
        self.sketches: dict[str, list[tuple[str, str]]] = defaultdict(list)  # by the id's mark
        self.has_all_marks = True

    @staticmethod
    def of_samples(samples: Iterable[Sample]) -> "_Known":
        known = _Known()
        for sample in samples:
            marks = _marks_of(sample)
            for mark in marks.stored:
                known.lines.setdefault(mark, sample.id)
            for mark in marks.passages:
                known.passages.setdefault(mark, sample.id)
            known.sketches[_mark(_id_in_corpus(sample))].append((marks.sketch, sample.id))
            if sample.clip_sha256:
                known.clips[sample.clip_sha256].append((sample.clip_span, sample.id))
        return known

    @staticmethod
    def of_marks(marks: TrainingMarks) -> "_Known":
        known = _Known()
        known.lines = dict.fromkeys(marks.lines, UNNAMED)
        known.passages = dict.fromkeys(marks.passages, UNNAMED)
        known.places = set(marks.places)
        known.clips = {file: [(span, UNNAMED) for span in spans] for file, spans in marks.clips.items()}
        known.sketches = {id_: [(one, UNNAMED) for one in all_] for id_, all_ in (marks.sketches or {}).items()}
        known.has_all_marks = marks.sketches is not None
        return known

    def _candidates(self, sample: Sample) -> Iterable[tuple[str | None, str]]:
        """Yields, for each way to be the same sample, the id of one that is so or None. The surest way comes first."""
        marks = _marks_of(sample)
        id_ = _id_in_corpus(sample)
        for span, twin in self.clips.get(sample.clip_sha256 or "", ()):
            yield twin if _overlap(span, sample.clip_span) else None, CLIP
        for mark in marks.sought:
            yield self.lines.get(mark), LINE
        for sketch, twin in self.sketches.get(_mark(id_), ()):
            differing = (int(sketch, 16) ^ int(marks.sketch, 16)).bit_count()
            yield twin if differing <= RETRANSCRIBED_BITS else None, NAMESAKE
        if self.has_all_marks:
            yield self.passages.get(marks.line), PASSAGE
            for mark in marks.passages:
                yield self.lines.get(mark), PASSAGE
        else:
            yield self.lines.get(_mark([sample.clip_sha256, sample.clip_span])), CLIP
            place = _mark(id_, sample.speaker.casefold(), sample.show.casefold())
            yield UNNAMED if place in self.places else None, PLACE

    def matches(self, samples: Sequence[Sample]) -> dict[str, Match]:
        found = {}
        for sample in samples:
            if match := next((Match(twin, shares) for twin, shares in self._candidates(sample) if twin), None):
                found[sample.id] = match
        if self.has_all_marks or sum(s.id in found and _marks_of(s).is_distinctive for s in samples) < 2:
            return found
        # These marks know a short line only with its context, and the samples are shown to overlap the training data.
        unchecked = [s.id for s in samples if not real_context(s) and not _marks_of(s).is_distinctive]
        return dict.fromkeys(unchecked, Match(UNNAMED, UNCHECKED)) | found


def already_seen(
    new: Iterable[Sample], trained_on: Iterable[Sample] = (), marks: Iterable[TrainingMarks] = ()
) -> dict[str, Match]:
    """Finds the new samples that repeat a training sample, given whole or by its `marks`. The keys are their ids."""
    new = list(new)
    found: dict[str, Match] = {}
    for known in [*map(_Known.of_marks, marks), _Known.of_samples(trained_on)]:
        found |= known.matches(new)
    return {sample.id: found[sample.id] for sample in new if sample.id in found}


def training_marks(samples: Iterable[Sample]) -> TrainingMarks:
    """Returns the hashes by which `already_seen` knows these samples again without their text, ids or clips."""
    known = _Known.of_samples(samples)
    return TrainingMarks(
        lines=sorted(known.lines),
        passages=sorted(known.passages),
        clips={file: [span for span, _ in spans] for file, spans in sorted(known.clips.items())},
        sketches={id_: sorted(sketch for sketch, _ in pairs) for id_, pairs in sorted(known.sketches.items())},
    )


def marks_of_names(speakers: Iterable[str], shows: Iterable[str]) -> dict[str, str]:
    """Returns the names by their marks, which ignore letter case and punctuation. An empty name has none."""
    names = [*(("speaker", name) for name in sorted(speakers)), *(("show", name) for name in sorted(shows))]
    return {_mark(kind, _letters(name)): name for kind, name in names if name}


def is_of(sample: Sample, names: Mapping[str, str]) -> bool:
    """Whether the sample's speaker or show is among the `marks_of_names`."""
    return not names.keys().isdisjoint(marks_of_names([sample.speaker], [sample.show]))


def held_out_names(fold: Fold, by_speaker: bool, untouched: Sequence[Sample] = ()) -> dict[str, str]:
    """Returns the speakers and shows that a fold tests as new ones, by their marks. Nothing may be learned from them.

    `by_speaker` says whether the split holds speakers out. The `untouched` samples are kept for a last test.
    """
    trained_shows = {_letters(sample.show) for sample in [*fold.train, *fold.valid] if not sample.corpus}
    holds_shows_out = all(sample.show and _letters(sample.show) not in trained_shows for sample in fold.test)
    held_out = [*fold.test, *untouched]
    speakers = {sample.speaker for sample in held_out if by_speaker}
    shows = {sample.show for sample in (held_out if holds_shows_out else untouched)}
    return marks_of_names(speakers, (show for show in shows if _letters(show) not in trained_shows))

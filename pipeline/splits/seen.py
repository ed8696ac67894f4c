"""Which samples of another dataset a model has met in training, though ids, cuts and transcripts may differ."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from pipeline.schema.sample import Sample
from pipeline.splits.relations import DISTINCTIVE_WORDS
from pipeline.storage.files import digest

SAME_SPAN = 0.25  # of the shorter one; the spans of neighbouring lines may touch
RETRANSCRIBED = 0.6  # how alike two transcripts of one id are


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _previous(sample: Sample) -> str:
    return "" if sample.context in ([], [sample.utterance]) else _letters(sample.context[-1])


def _overlap(a: Sample, b: Sample) -> bool:
    """Of two samples from one file."""
    start, end = a.clip_span or (0, math.inf)
    other_start, other_end = b.clip_span or (0, math.inf)
    shorter = min(end - start, other_end - other_start)
    return min(end, other_end) - max(start, other_start) >= SAME_SPAN * shorter


def _id_in_corpus(sample: Sample) -> str:
    return sample.id.removeprefix(f"{sample.corpus}:")


def _distinctive(turns: Iterable[str]) -> list[str]:
    return [_letters(turn) for turn in turns if len(turn.split()) >= DISTINCTIVE_WORDS]


def _in_contexts(new: list[Sample], old: list[Sample]) -> dict[str, tuple[str, str]]:
    """The new samples that have an old one's distinctive line in their context, or stand in its context."""
    lines = {line: sample.id for sample in old for line in _distinctive([sample.utterance])}
    contexts = {turn: sample.id for sample in old for turn in _distinctive(sample.context)}
    found = {}
    for sample in new:
        twins = [lines.get(turn) for turn in _distinctive(sample.context)]
        twins += [contexts.get(line) for line in _distinctive([sample.utterance])]
        if twin := next(filter(None, twins), None):
            found[sample.id] = twin, "a turn of the context"
    return found


def already_seen(
    new: Iterable[Sample], trained_on: Iterable[Sample], with_contexts: bool = False
) -> dict[str, tuple[str, str]]:
    """By the new sample's id: the training sample that it repeats, and what the two share."""
    new = list(new)
    trained_on = list(trained_on)
    by_id = {}
    by_clip = defaultdict(list)
    by_line = defaultdict(list)
    for old in trained_on:
        by_id[_id_in_corpus(old)] = old
        by_clip[old.clip_sha256].append(old)
        by_line[_letters(old.utterance)].append(old)
    found = _in_contexts(new, trained_on) if with_contexts else {}
    for sample in new:
        line = _letters(sample.utterance)
        namesake = by_id.get(_id_in_corpus(sample))
        distinctive = len(sample.utterance.split()) >= DISTINCTIVE_WORDS
        same_file = by_clip[sample.clip_sha256] if sample.clip_sha256 else []
        if same_clip := next((old for old in same_file if _overlap(old, sample)), None):
            found[sample.id] = same_clip.id, "the clip"
        elif twins := [old for old in by_line.get(line, ()) if distinctive or _previous(old) == _previous(sample)]:
            found[sample.id] = twins[0].id, "the line"
        elif namesake and _is_retranscribed(line, _letters(namesake.utterance)):
            found[sample.id] = namesake.id, "the id and most of the line"
    return found


def _is_retranscribed(a: str, b: str) -> bool:
    """One may also be a part of the other, where a scene was cut anew."""
    return bool(a and b) and (a in b or b in a or SequenceMatcher(None, a, b, autojunk=False).ratio() >= RETRANSCRIBED)


def marks(sample: Sample, with_context: bool) -> set[str]:
    """Hashes by which a sample is known again without its text. Two that share one are `already_seen`."""
    is_distinctive = len(sample.utterance.split()) >= DISTINCTIVE_WORDS
    found: list[object] = [
        _letters(sample.utterance) if is_distinctive else [_letters(sample.utterance), _previous(sample)]
    ]
    found += [[sample.clip_sha256, sample.clip_span]] if sample.clip_sha256 else []
    found += _distinctive(sample.context) if with_context else []
    return {digest(mark)[:12] for mark in found}

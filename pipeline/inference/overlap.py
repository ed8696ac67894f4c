"""Which samples of another dataset a model has met in training, though ids, cuts and transcripts may differ."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from pipeline.storage.manifest import Sample

DISTINCTIVE_WORDS = 5  # a shorter line, like "Yeah, right.", is said in many scenes
RETRANSCRIBED = 0.6  # how alike two transcripts of one id are


def _spelt(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _previous(sample: Sample) -> str:
    return "" if sample.context in ([], [sample.utterance]) else _spelt(sample.context[-1])


def _clip(sample: Sample) -> str | None:
    return sample.clip_sha256 and f"{sample.clip_sha256} {sample.clip_span}"


def already_seen(new: Iterable[Sample], trained_on: Iterable[Sample]) -> dict[str, tuple[str, str]]:
    """By the new sample's id: the training sample that it repeats, and what the two share."""
    by_id, by_clip, by_line = {}, {}, defaultdict(list)
    for old in trained_on:
        by_id[old.id], by_clip[_clip(old)] = old, old
        by_line[_spelt(old.utterance)].append(old)
    found = {}
    for sample in new:
        line, namesake = _spelt(sample.utterance), by_id.get(sample.id)
        distinctive = len(sample.utterance.split()) >= DISTINCTIVE_WORDS
        if _clip(sample) and _clip(sample) in by_clip:
            found[sample.id] = by_clip[_clip(sample)].id, "the clip"
        elif twins := [old for old in by_line.get(line, ()) if distinctive or _previous(old) == _previous(sample)]:
            found[sample.id] = twins[0].id, "the line"
        elif namesake and _is_retranscribed(line, _spelt(namesake.utterance)):
            found[sample.id] = namesake.id, "the id and most of the line"
    return found


def _is_retranscribed(a: str, b: str) -> bool:
    """One may also be a part of the other, where a scene was cut anew."""
    return bool(a and b) and (a in b or b in a or SequenceMatcher(None, a, b, autojunk=False).ratio() >= RETRANSCRIBED)

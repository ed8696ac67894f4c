"""Knowing a pack's training samples again, without their text, ids or clips."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipeline.schema.checkpoint import TrainingMarks
from pipeline.schema.sample import Sample
from pipeline.splits.seen import already_seen, marks
from pipeline.storage.files import digest

UNNAMED = "a training sample"


def _place(sample: Sample) -> str | None:
    """An id alone says little, since many datasets number their rows."""
    if not (sample.speaker and sample.show):
        return None
    id_in_corpus = sample.id.removeprefix(f"{sample.corpus}:")
    return digest(id_in_corpus, sample.speaker.casefold(), sample.show.casefold())[:12]


def training_marks(samples: Sequence[Sample], from_pre_training: Iterable[str]) -> TrainingMarks:
    lines = {mark for sample in samples for mark in marks(sample, with_context=False)}
    clips = defaultdict(list)
    for sample in samples:
        if sample.clip_sha256:
            clips[sample.clip_sha256].append(sample.clip_span)
    return TrainingMarks(
        lines=sorted(lines.union(from_pre_training)),
        places=sorted(set(filter(None, map(_place, samples)))),
        clips=dict(sorted(clips.items())),
    )


def recognised(samples: Sequence[Sample], known: TrainingMarks) -> dict[str, tuple[str, str]]:
    """As `already_seen` gives them."""
    clips_alone = [
        Sample(UNNAMED, UNNAMED, clip_sha256=sha256, clip_span=span)
        for sha256, spans in known.clips.items()
        for span in spans
    ]
    found = already_seen(samples, clips_alone)
    lines = set(known.lines)
    places = set(known.places)
    for sample in samples:
        if marks(sample, with_context=False) & lines:
            found.setdefault(sample.id, (UNNAMED, "the line"))
        elif _place(sample) in places:
            found.setdefault(sample.id, (UNNAMED, "the id, the speaker and the show"))
    return found

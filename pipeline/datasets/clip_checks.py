"""Hashing and checking a dataset's clips."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pipeline.media.bad_clips import MAX_CLIP_S
from pipeline.messages.errors import ClipError, require_spare_memory
from pipeline.messages.progress import progress
from pipeline.provenance.code import code_of
from pipeline.schema import Json
from pipeline.schema.dataset import BadClip
from pipeline.schema.sample import ClipFormat, Cut, Sample
from pipeline.storage.file_hashes import Memo, file_sha256
from pipeline.storage.files import digest

Clip = TypeVar("Clip")
Found = TypeVar("Found")

ABSENT = "the file does not exist"
OVERHANG_S = 5  # subtitles can stay after the picture ends; a span that ends later than this is of another file


@dataclass(frozen=True)
class ClipFacts:
    """What is known of a usable clip, or the `cause` that makes it unusable."""

    sha256: str | None = None
    format: ClipFormat | None = None
    seconds: float | None = None
    cause: str | None = None


def _examine(path: Path, whole: bool) -> Json:
    """Returns a clip's `ClipFacts`, as the memo stores them."""
    from pipeline.media.probing import read_format

    sha256 = file_sha256(path)
    for _ in range(2):  # a fault of the file itself comes again
        try:
            format_, seconds = read_format(path, whole)
        except ClipError as error:
            require_spare_memory()
            cause = str(error)
        else:
            return {"sha256": sha256, "format": format_, "seconds": seconds}
    return {"cause": cause}


def _on_all_cores(examine: Callable[[Clip], Found], clips: list[Clip], title: str) -> list[Found]:
    """Examines the clips on threads, since hashing and FFmpeg release the interpreter's lock."""
    if len(clips) < 2:
        return list(map(examine, clips))
    from joblib import cpu_count

    pool = ThreadPoolExecutor(cpu_count())
    try:
        return list(progress(pool.map(examine, clips), title, len(clips), "clip", after_s=2))
    finally:
        pool.shutdown(cancel_futures=True)


def _examine_all(folder: Path, clips: set[str], whole: bool, memo_folder: Path | None) -> dict[str, ClipFacts]:
    memo_path = memo_folder and memo_folder / f"{digest(str(folder.resolve()), whole)}.json"
    memo = Memo(memo_path, partial(_examine, whole=whole), code_of(f"{__name__}._examine").version)
    present = [clip for clip in sorted(clips) if os.path.isfile(folder / clip)]  # noqa: PTH113 (a name may be too long)
    found = {clip: ClipFacts(**memo(folder / clip)) for clip in present if memo.knows(folder / clip)}
    new = [clip for clip in present if clip not in found]
    examined = _on_all_cores(lambda clip: ClipFacts(**memo(folder / clip)), new, "checking clips")
    found.update(zip(new, examined, strict=True))
    memo.save()
    return {clip: found.get(clip, ClipFacts(cause=ABSENT)) for clip in clips}


def _of_span(file: ClipFacts, span: list[float]) -> ClipFacts:
    if file.seconds is None:
        return file
    start_s, end_s = span
    if start_s >= file.seconds or end_s > file.seconds + OVERHANG_S:
        return ClipFacts(
            cause=f"it lasts {file.seconds} s, and the span is {start_s:g} to {end_s:g} s; correct the times"
        )
    if end_s - start_s > MAX_CLIP_S:
        return ClipFacts(cause=f"its span lasts {end_s - start_s:.0f} s, over the limit of {MAX_CLIP_S} s; shorten it")
    return replace(file, seconds=round(min(end_s, file.seconds) - start_s, 1))


def attach_clips(folder: Path, samples: list[Sample], memo_folder: Path | None, decoded: bool = True) -> list[BadClip]:
    """Fills in the usable clips' formats, and their hashes if they are to be `decoded`. Returns the bad clips."""
    recordings = [recording for sample in samples for recording in sample.recordings()]
    whole_files = _examine_all(folder, {r.clip for r in recordings if r.clip and not r.span}, True, memo_folder)
    cut_files = _examine_all(folder, {r.clip for r in recordings if r.clip and r.span}, False, memo_folder)

    def facts(clip: str | None, span: list[float] | None) -> ClipFacts:
        if span:
            return _of_span(cut_files.get(clip or "", ClipFacts()), span)
        return whole_files.get(clip or "", ClipFacts())

    for sample in samples:
        utterance = facts(sample.clip, sample.clip_span)
        context = facts(sample.context_clip, sample.context_clip_span)
        sample.clip_format = utterance.format
        sample.context_clip_format = context.format
        sample.clip_s = utterance.seconds
        if decoded:
            sample.clip_sha256 = utterance.sha256
            sample.context_clip_sha256 = context.sha256
            sample.turn_clips = [Cut(c.clip, c.span, facts(c.clip, c.span).sha256) for c in sample.turn_clips]
    bad = []
    for recording in recordings:
        cause = facts(recording.clip, recording.span).cause
        if not recording.clip and recording.part in ("utterance", "both"):
            cause = "the sample names no clip"
        if cause:
            bad.append(BadClip(id=recording.id, part=recording.part, clip=recording.clip or "", cause=cause))
    return bad


def _decoding_fault(path: Path, span: tuple[float, ...]) -> str | None:
    from pipeline.media.pictures import sample_frames, to_rgb
    from pipeline.media.sound import read_sound

    try:
        read_sound(path, span)
        for _, picture in sample_frames(path, 0.1, span):  # every frame is decoded on the way
            to_rgb(picture)
    except ClipError as error:
        return str(error)
    return None


def undecodable(folder: Path, samples: list[Sample]) -> Iterator[BadClip]:
    """Decodes the clips that `attach_clips` passed, and yields those that the stages would fail on."""
    usable = [
        (r, (folder / r.clip, tuple(r.span or ()))) for s in samples for r in s.recordings() if r.clip and r.sha256
    ]
    cuts = list(dict.fromkeys(cut for _, cut in usable))
    causes = dict(zip(cuts, _on_all_cores(lambda cut: _decoding_fault(*cut), cuts, "decoding clips"), strict=True))
    for recording, cut in usable:
        if cause := causes[cut]:
            yield BadClip(id=recording.id, part=recording.part, clip=recording.clip or "", cause=cause)

"""Hashing and checking a dataset's clips, and what follows from a bad one."""

from pathlib import Path

from pipeline.runtime.errors import ClipError, require_spare_memory
from pipeline.runtime.progress import progress
from pipeline.storage.code_versions import code_version
from pipeline.storage.file_hashes import Memo, file_sha256
from pipeline.storage.files import Json, digest
from pipeline.storage.manifest import Sample

ABSENT = "the file does not exist"


def _examine(path: Path) -> Json:
    from pipeline.media.file_format import read_format

    sha256 = file_sha256(path)
    for _ in range(2):  # a fault of the file itself comes again
        try:
            format_, seconds = read_format(path)
        except ClipError as error:
            require_spare_memory()
            cause = str(error)
        else:
            return {"sha256": sha256, "format": format_, "seconds": seconds}
    return {"cause": cause}


def examine_clips(folder: Path, clips: set[str], memo_folder: Path | None) -> dict[str, Json]:
    """Each clip's `sha256`, `format` and `seconds`, or the `cause` that makes it unusable."""
    memo_path = memo_folder and memo_folder / f"{digest(str(folder.resolve()))}.json"
    memo = Memo(memo_path, _examine, code_version(__name__))
    present = [clip for clip in sorted(clips) if (folder / clip).is_file()]
    found = {clip: memo(folder / clip) for clip in present if memo.knows(folder / clip)}
    new = [clip for clip in present if clip not in found]
    for clip in progress(new, "checking clips", len(new), "clip"):
        found[clip] = memo(folder / clip)
    memo.save()
    return {clip: found.get(clip, {"cause": ABSENT}) for clip in clips}


def attach_clips(folder: Path, samples: list[Sample], memo_folder: Path | None, decoded: bool = True) -> list[Json]:
    """Fill in the formats of the usable clips, and their hashes if they are to be `decoded`. Returns the bad ones."""
    recordings = [recording for sample in samples for recording in sample.recordings()]
    facts = examine_clips(folder, {recording.clip for recording in recordings if recording.clip}, memo_folder)
    for sample in samples:
        own, context = facts.get(sample.clip or "", {}), facts.get(sample.context_clip or "", {})
        sample.clip_format, sample.context_clip_format = own.get("format"), context.get("format")
        sample.clip_s = own.get("seconds")
        if decoded:
            sample.clip_sha256, sample.context_clip_sha256 = own.get("sha256"), context.get("sha256")
    bad = []
    for recording in recordings:
        if recording.clip:
            cause = facts[recording.clip].get("cause")
        else:
            cause = None if recording.part == "context" else "the sample names no clip"
        if cause:
            bad.append({"id": recording.id, "part": recording.part, "clip": recording.clip or "", "cause": cause})
    return bad

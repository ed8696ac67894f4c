"""Hashing and checking a dataset's clips, and what follows from a bad one."""

import json
from pathlib import Path

from pipeline.runtime.errors import ClipError
from pipeline.runtime.progress import progress
from pipeline.storage.code_versions import code_version
from pipeline.storage.files import Json, digest, file_sha256, write_text
from pipeline.storage.manifest import Sample

ABSENT = "the file does not exist"


def _examine(path: Path) -> Json:
    from pipeline.media.file_format import read_format

    try:
        format_, seconds = read_format(path)
    except ClipError as error:
        return {"cause": str(error)}
    return {"sha256": file_sha256(path), "format": format_, "seconds": seconds}


def examine_clips(folder: Path, clips: set[str], memo_folder: Path | None) -> dict[str, Json]:
    """Each clip's `sha256`, `format` and `seconds`, or the `cause` that makes it unusable.

    They are remembered by the file's size and modification time.
    """
    memo_path = memo_folder and memo_folder / f"{digest(str(folder.resolve()))}.json"
    try:
        memo = json.loads(memo_path.read_bytes()) if memo_path else {}
        memo = memo["clips"] if memo["checksum"] == digest(memo["clips"]) else {}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        memo = {}
    version = code_version("pipeline.media.file_format")
    stats = {clip: (folder / clip).stat() for clip in sorted(clips) if (folder / clip).is_file()}
    stamps = {clip: f"{clip} {stat.st_size} {stat.st_mtime_ns} {version}" for clip, stat in stats.items()}
    new = [clip for clip, stamp in stamps.items() if stamp not in memo]
    for clip in progress(new, "checking clips", len(new), "clip"):
        memo[stamps[clip]] = _examine(folder / clip)
    if new and memo_path:
        kept = {stamp: memo[stamp] for stamp in stamps.values()}
        write_text(memo_path, json.dumps({"clips": kept, "checksum": digest(kept)}))
    return {clip: memo[stamps[clip]] if clip in stamps else {"cause": ABSENT} for clip in clips}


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

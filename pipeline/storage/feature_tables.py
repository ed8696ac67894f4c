"""The tables and descriptions that are stored with the features: words, frames and boxes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from pipeline.schema.checkpoint import FeatureInfo
from pipeline.schema.feature_stores import (
    AlignedInfo,
    Box,
    ClipDetections,
    ExtractionRecord,
    SampledFrame,
    StageInfo,
    TextFaults,
    TranscriptWord,
)
from pipeline.schema.upgrade import upgrade_features
from pipeline.storage.files import as_record, read_json, unreadable
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.storage.store import Store

# `features/frames.parquet` and `features/boxes.parquet`: the sampled frames, and the people in them.

Row = TypeVar("Row")

EXTRACTION_RECORD = "extraction.json"  # in features/aligned
FRAMES_FILE = "frames.parquet"
BOXES_FILE = "boxes.parquet"
_PLACE = {"id": pa.string(), "part": pa.string(), "frame": pa.int32(), "time_s": pa.float64()}
FRAME_COLUMNS = {**_PLACE, "height": pa.int32(), "width": pa.int32(), "people": pa.int32()}
BOX_COLUMNS = {
    **_PLACE,
    "rank": pa.int32(),
    **dict.fromkeys(["x0", "y0", "x1", "y1", "score"], pa.float32()),
    "track": pa.int32(),
    "speaking": pa.float32(),
}


def write_detections(features: Path, clips: Sequence[ClipDetections], info: StageInfo) -> None:
    boxes = [{"id": clip.id, "part": clip.part, **vars(box)} for clip in clips for box in clip.boxes]
    frames = [{"id": clip.id, "part": clip.part, **vars(frame)} for clip in clips for frame in clip.frames]
    write_rows(features / BOXES_FILE, boxes, BOX_COLUMNS)
    write_rows(features / FRAMES_FILE, frames, FRAME_COLUMNS, info.as_stored())


def _by_clip(path: Path, record: type[Row]) -> dict[tuple[str, str], list[Row]]:
    rows, _ = read_rows(path)
    validate = TypeAdapter(record).validate_python
    found = defaultdict(list)
    try:
        for row in rows:
            found[row["id"], row["part"]].append(validate(row))
    except (KeyError, ValidationError) as error:
        raise unreadable(path) from error
    return found


def read_detections(features: Path) -> dict[str, ClipDetections]:
    """Reads the frames and boxes of the clips that have a picture, by `Recording.key`."""
    boxes = _by_clip(features / BOXES_FILE, Box)
    frames = _by_clip(features / FRAMES_FILE, SampledFrame)
    clips = (ClipDetections(*clip, frames[clip], boxes.get(clip, [])) for clip in frames)
    return {clip.key: clip for clip in clips}


def read_detection_info(features: Path) -> StageInfo:
    path = features / FRAMES_FILE
    return as_record(StageInfo, read_rows(path)[1], path)


# `features/words.parquet`: every word of every sample, with its time.

FILE = "words.parquet"
COLUMNS = {
    "id": pa.string(),
    "part": pa.string(),
    "turn": pa.int32(),
    "word_index": pa.int32(),
    "word": pa.string(),
    "start_s": pa.float64(),
    "end_s": pa.float64(),
    "score": pa.float64(),
    "method": pa.string(),
    "fit": pa.float64(),
}


def write_words(features: Path, words: Iterable[TranscriptWord]) -> None:
    write_rows(features / FILE, [vars(word) for word in words], COLUMNS)


def read_words(features: Path) -> list[TranscriptWord]:
    rows, _ = read_rows(features / FILE)
    return as_record(list[TranscriptWord], rows, features / FILE)


# Reading the descriptions that are stored with the features.


def read_stage_info(store: Store) -> StageInfo:
    return as_record(StageInfo, store.meta, store.folder / "index.json")


def read_aligned_info(aligned: Store) -> AlignedInfo:
    return as_record(AlignedInfo, upgrade_features(aligned.meta), aligned.folder / "index.json")


def read_feature_info(aligned: Store) -> FeatureInfo:
    info = read_aligned_info(aligned)
    record = aligned.folder / EXTRACTION_RECORD
    return FeatureInfo(
        dataset=info.dataset,
        params=info.params,
        encoders=info.encoders,
        fingerprint=aligned.fingerprint,
        extraction=as_record(ExtractionRecord, read_json(record), record) if record.exists() else None,
    )


def read_text_faults(features: Path) -> TextFaults:
    path = features / "subwords.parquet"
    return as_record(TextFaults, read_rows(path)[1], path)

"""`features/frames.parquet` and `features/boxes.parquet`: the sampled frames, and the people in them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from pipeline.schema.detections import Box, ClipDetections, SampledFrame
from pipeline.schema.feature_stores import StageInfo
from pipeline.storage.files import unreadable
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.storage.validation import as_record

Row = TypeVar("Row")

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
    """By `Recording.key`, for the clips that have a picture."""
    boxes = _by_clip(features / BOXES_FILE, Box)
    frames = _by_clip(features / FRAMES_FILE, SampledFrame)
    clips = (ClipDetections(*clip, frames[clip], boxes.get(clip, [])) for clip in frames)
    return {clip.key: clip for clip in clips}


def read_detection_info(features: Path) -> StageInfo:
    path = features / FRAMES_FILE
    return as_record(StageInfo, read_rows(path)[1], path)

"""A sample's clips, words and boxes, as the explain page plays them."""

import base64
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.media.sound import read_sound
from pipeline.media.writing import write_clip
from pipeline.runtime.errors import ClipError
from pipeline.storage.files import Json
from pipeline.storage.manifest import Recording, Sample
from pipeline.storage.parquet import read_rows

FPS, LARGEST = 24, (640, 480)


def _small(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image)
    picture.thumbnail(LARGEST, Image.Resampling.BILINEAR)
    return np.asarray(picture)


def _data_url(folder: Path, recording: Recording) -> str | None:
    if not recording.clip or not (clip := folder / recording.clip).is_file():
        return None
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "clip.webm"
        try:
            sound = read_sound(clip, recording.span)
            frames = ((time_s, _small(to_rgb(frame))) for time_s, frame in sample_frames(clip, FPS, recording.span))
            write_clip(path, frames, sound.wave, sound.start_s)
        except ClipError:
            return None
        return "data:video/webm;base64," + base64.b64encode(path.read_bytes()).decode()


def _frames(recording: Recording, frames: list[Json], boxes: list[Json], max_people: int) -> list[Json]:
    found = []
    for frame in (frame for frame in frames if frame["part"] == recording.part):
        own = [box for box in boxes if (box["part"], box["frame"]) == (recording.part, frame["frame"])]
        scale = {"x0": frame["width"], "y0": frame["height"], "x1": frame["width"], "y1": frame["height"]}
        people = [
            {"corners": [round(box[c] / size, 4) for c, size in scale.items()], "score": round(box["score"], 2)}
            | {"used": box["rank"] < max_people}
            for box in own
        ]
        found.append({"time_s": frame["time_s"], "people": people})
    return found


def playback(sample: Sample, features: Path, clips: Path, max_people: int) -> list[Json]:
    words, frames, boxes = (
        [row for row in read_rows(features / f"{name}.parquet")[0] if row["id"] == sample.id]
        for name in ("words", "frames", "boxes")
    )
    speakers = [*sample.context_speakers, sample.speaker]
    return [
        {
            "part": "context and utterance" if recording.part == "both" else recording.words[0].part,
            "url": _data_url(clips, recording),
            "frames": _frames(recording, frames, boxes, max_people),
            "turns": [
                {"speaker": speakers[turn], "words": [word for word in words if word["turn"] == turn]}
                for turn in sorted({word.turn for word in recording.words})
            ],
        }
        for recording in sample.recordings()
    ]

"""Which of a clip's person boxes the models see, and in which order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipeline.schema.feature_stores import Box, ClipDetections, SampledFrame
from pipeline.storage.tensors import Arrays

SPEAKS = 0.5  # the least `speaking` of a speaker


def frames_of(detected: Arrays) -> list[SampledFrame]:
    """From a clip's entry in the detector's cache."""
    columns = zip(detected["times"].tolist(), detected["sizes"].tolist(), detected["counts"].tolist(), strict=True)
    return [
        SampledFrame(number, time_s, height, width, people)
        for number, (time_s, (height, width), people) in enumerate(columns)
    ]


def boxes_of(detected: Arrays) -> list[Box]:
    """From a clip's entry in the detector's cache."""
    places = [(frame, rank) for frame in frames_of(detected) for rank in range(frame.people)]
    columns = zip(places, detected["boxes"].tolist(), detected["tracks"].tolist(), strict=True)
    return [
        Box(frame.frame, frame.time_s, rank, x0, y0, x1, y1, score, track)
        for (frame, rank), (x0, y0, x1, y1, score), track in columns
    ]


def track_rows(boxes: Iterable[Box]) -> list[list[float]]:
    """As `speaking` takes them."""
    return [[box.track or 0, box.time_s, *box.corners] for box in boxes]


def speaker_among(boxes: Iterable[Box]) -> Box | None:
    candidates = [box for box in boxes if (box.speaking or 0) >= SPEAKS]
    return max(candidates, key=lambda box: box.speaking or 0, default=None)


def chosen_boxes(boxes: Sequence[Box], people: str | None, most: int) -> list[Box]:
    """By frame. With `all`, those who are seen most surely and longest, in the order in which they came into view."""
    if people is None:
        return [box for box in boxes if box.rank < most]
    by_frame = defaultdict(list)
    presence: dict[int | None, float] = defaultdict(float)
    for box in boxes:
        by_frame[box.frame].append(box)
        presence[box.track] += box.score
    chosen = []
    for frame in by_frame.values():
        speaker = speaker_among(frame)
        if speaker:
            chosen.append(speaker)
        if people == "all":
            others = sorted((box for box in frame if box is not speaker), key=lambda box: -presence[box.track])
            room = most - 1 if speaker else most
            chosen += sorted(others[:room], key=lambda box: box.track or 0)
    return chosen


def without_speaker(clips: Iterable[ClipDetections]) -> list[ClipDetections]:
    """Those with a picture in which nobody who is visible speaks."""
    return [clip for clip in clips if clip.frames and not speaker_among(clip.boxes)]

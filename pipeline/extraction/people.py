"""The people in a clip's sampled frames: their boxes and tracks, and which of them the models see."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.people import Detector
from pipeline.extraction.extractor import Extractor, Item, Loaded, Result
from pipeline.extraction.reuse import PictureKeys, Tolerance
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.runtime.executor import Piece
from pipeline.schema.feature_stores import Box, ClipDetections, SampledFrame
from pipeline.storage.tensors import Arrays

MIN_SIDE_PX = 4
SAME_PEOPLE = Tolerance(grid=(32, 18), step=20, share=0.05)
SPEAKS = 0.5  # the least `speaking` of a speaker
THUMBNAIL = (16, 9)
SAME_BELOW = 10  # the mean change of a thumbnail, of 255
CUT_ABOVE = 30  # between the two, its layout decides
LEAST_CORRELATION = 0.6
LEAST_IOU = 0.25
MISSED_FRAMES = 1  # in which the detector may overlook a person


def thumbnail(image: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize(THUMBNAIL, Image.Resampling.BOX), float)


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Says whether a new shot starts between two thumbnails, which may be half a second apart."""
    change = np.abs(after - before).mean()
    if not SAME_BELOW < change < CUT_ABOVE:
        return bool(change >= CUT_ABOVE)
    a, b = ((picture - picture.mean()).ravel() for picture in (before, after))
    return bool(a @ b < LEAST_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b))


def overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the IoU of each pair. torchvision has the same, but would cost each worker seconds to import."""
    low, high = np.maximum(boxes[:, None, :2], others[:, :2]), np.minimum(boxes[:, None, 2:], others[:, 2:])
    shared = (high - low).clip(0).prod(-1)
    areas, other_areas = ((rows[:, 2:] - rows[:, :2]).prod(-1) for rows in (boxes, others))
    return shared / (areas[:, None] + other_areas - shared)


def link(frames: Sequence[np.ndarray], cuts: Sequence[bool]) -> list[np.ndarray]:
    """Returns the track of each box of each frame. A track ends with its shot, and `cuts` marks a shot's start."""
    from scipy.optimize import linear_sum_assignment  # which a stage with a full cache need not import

    live: dict[int, tuple[int, np.ndarray]] = {}  # by track: its last frame and box
    found = []
    count = 0
    for number, (boxes, cut) in enumerate(zip(frames, cuts, strict=True)):
        live = {track: last for track, last in live.items() if not cut and number - last[0] <= MISSED_FRAMES + 1}
        last_boxes = np.array([box[:4] for _, box in live.values()], boxes.dtype).reshape(-1, 4)
        iou = overlaps(boxes[:, :4], last_boxes)
        tracks = np.full(len(boxes), -1, np.int32)
        for row, column in zip(*linear_sum_assignment(iou * (iou >= LEAST_IOU), maximize=True), strict=True):
            if iou[row, column] >= LEAST_IOU:
                tracks[row] = list(live)[column]
        new = tracks < 0
        tracks[new] = count + np.arange(new.sum())
        count += new.sum()
        live |= {track: (number, box) for track, box in zip(tracks.tolist(), boxes, strict=True)}
        found.append(tracks)
    return found


@dataclass(frozen=True)
class DecodedFrame:
    time_s: float
    size: tuple[int, ...]  # height, width
    thumbnail: np.ndarray

    def starts_a_shot(self, before: "DecodedFrame") -> bool:
        return before.size != self.size or is_cut(before.thumbnail, self.thumbnail)


def best_first(rows: np.ndarray, height: int, width: int) -> np.ndarray:
    rows = np.array(rows, np.float32).reshape(-1, 5)
    rows[:, :4] = rows[:, :4].clip(0, [width, height, width, height])
    rows = rows[(rows[:, 2:4] - rows[:, :2]).min(1) >= MIN_SIDE_PX]
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def decode_frames(item: Item, recipe: Recipe, _earlier: object) -> Iterator[Piece]:
    assert item.clip
    key_of = PictureKeys(SAME_PEOPLE if recipe.runtime.tuned and not recipe.settings.get("every_frame") else None)
    for time_s, picture in sample_frames(item.clip, recipe.settings["fps"], item.cut, skip=True):
        image = to_rgb(picture)
        frame = DecodedFrame(time_s, image.shape[:2], thumbnail(image))
        yield Piece(image, frame, key_of(image, item.start_s + time_s, image.shape))


def detect(loaded: Loaded[Detector], images: list[np.ndarray]) -> list[np.ndarray]:
    min_score = loaded.recipe.settings["min_score"]
    found = loaded.encoder(images, loaded.encoder.default_min_score if min_score == "auto" else min_score)
    height, width, _ = images[0].shape
    return [best_first(rows, height, width) for rows in found]


def by_size(loaded: Loaded[Detector], image: np.ndarray) -> tuple[tuple[int, ...], int]:
    return image.shape, loaded.encoder.batch


def tracked_boxes(_item: Item, frames: list[DecodedFrame], boxes: list[np.ndarray]) -> Result:
    cuts = [frame.starts_a_shot(before) for before, frame in pairwise(frames[:1] + frames)]
    arrays = {
        "times": np.array([frame.time_s for frame in frames]),
        "sizes": np.array([frame.size for frame in frames], np.int32).reshape(-1, 2),
        "counts": np.array([len(rows) for rows in boxes], np.int32),
        "boxes": np.concatenate([np.zeros((0, 5), np.float32), *boxes]),
        "tracks": np.concatenate([np.zeros(0, np.int32), *link(boxes, cuts)]),
    }
    return Result(arrays)


BOXES = Extractor("boxes", decode_frames, detect, tracked_boxes, by_size)


def frames_of(detected: Arrays) -> list[SampledFrame]:
    """Returns the sampled frames of a clip's entry in the detector's cache."""
    columns = zip(detected["times"].tolist(), detected["sizes"].tolist(), detected["counts"].tolist(), strict=True)
    return [
        SampledFrame(number, time_s, height, width, people)
        for number, (time_s, (height, width), people) in enumerate(columns)
    ]


def boxes_of(detected: Arrays) -> list[Box]:
    """Returns the boxes of a clip's entry in the detector's cache."""
    places = [(frame, rank) for frame in frames_of(detected) for rank in range(frame.people)]
    columns = zip(places, detected["boxes"].tolist(), detected["tracks"].tolist(), strict=True)
    return [
        Box(frame.frame, frame.time_s, rank, x0, y0, x1, y1, score, track)
        for (frame, rank), (x0, y0, x1, y1, score), track in columns
    ]


def track_rows(boxes: Iterable[Box]) -> list[list[float]]:
    """Returns rows of track, time and corners, as `speaking` takes them."""
    return [[box.track or 0, box.time_s, *box.corners] for box in boxes]


def speaker_among(boxes: Iterable[Box]) -> Box | None:
    candidates = [box for box in boxes if (box.speaking or 0) >= SPEAKS]
    return max(candidates, key=lambda box: box.speaking or 0, default=None)


def chosen_boxes(boxes: Sequence[Box], people: str | None, most: int) -> list[Box]:
    """Chooses each frame's boxes: the speaker's, then with `all` those of the people seen most surely and longest."""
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
    """Returns the clips with a picture in which nobody who is visible speaks."""
    return [clip for clip in clips if clip.frames and not speaker_among(clip.boxes)]

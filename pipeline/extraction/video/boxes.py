"""Every person box in a clip's sampled frames, with its track. Which are used is decided later."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.people import Detector
from pipeline.extraction.items import Item, Outcomes, Result
from pipeline.extraction.loading import Loaded, load
from pipeline.extraction.video.reuse import ChangedOnly, Tolerance, View
from pipeline.extraction.video.tracks import is_cut, link, thumbnail
from pipeline.media.pictures import Picture, sample_frames, to_rgb
from pipeline.messages.errors import ClipError
from pipeline.storage.tensors import Arrays

MIN_SIDE_PX = 4
SAME_PEOPLE = Tolerance(grid=(32, 18), step=20, share=0.05)

Detections = Iterator[tuple[Item, Result | ClipError, list[Picture] | None]]


@dataclass(frozen=True)
class DecodedFrame:
    time_s: float
    size: tuple[int, ...]  # height, width
    thumbnail: np.ndarray
    picture: Picture | None  # if it is kept

    def starts_a_shot(self, before: "DecodedFrame") -> bool:
        return before.size != self.size or is_cut(before.thumbnail, self.thumbnail)


def best_first(rows: np.ndarray, height: int, width: int) -> np.ndarray:
    rows = np.array(rows, np.float32).reshape(-1, 5)
    rows[:, :4] = rows[:, :4].clip(0, [width, height, width, height])
    rows = rows[(rows[:, 2:4] - rows[:, :2]).min(1) >= MIN_SIDE_PX]
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def _arrays(frames: list[DecodedFrame], boxes: list[np.ndarray]) -> Arrays:
    cuts = [frame.starts_a_shot(before) for before, frame in pairwise(frames[:1] + frames)]
    return {
        "times": np.array([frame.time_s for frame in frames]),
        "sizes": np.array([frame.size for frame in frames], np.int32).reshape(-1, 2),
        "counts": np.array([len(rows) for rows in boxes], np.int32),
        "boxes": np.concatenate([np.zeros((0, 5), np.float32), *boxes]),
        "tracks": np.concatenate([np.zeros(0, np.int32), *link(boxes, cuts)]),
    }


def detections(items: Sequence[Item], recipe: Recipe, kept_pixels: int, every_frame: bool = False) -> Detections:
    """With each clip's sampled pictures, unless they have more than `kept_pixels` in all."""
    loaded: Loaded[Detector] = load(recipe)
    detector = loaded.encoder
    min_score = recipe.settings["min_score"]
    if min_score == "auto":
        min_score = detector.default_min_score
    decoded: deque[list[DecodedFrame]] = deque()

    def views(item: Item) -> Iterator[View]:
        assert item.clip
        frames: list[DecodedFrame] = []
        decoded.append(frames)
        pixels = 0
        for time_s, picture in sample_frames(item.clip, recipe.settings["fps"], item.cut, skip=True):
            image = to_rgb(picture)
            pixels += picture.frame.width * picture.frame.height
            kept = picture if pixels <= kept_pixels else None
            frames.append(DecodedFrame(time_s, image.shape[:2], thumbnail(image), kept))
            yield View(image, item.start_s + time_s)

    def detect(images: list[np.ndarray]) -> list[np.ndarray]:
        height, width, _ = images[0].shape
        return [best_first(rows, height, width) for rows in detector(images, min_score)]

    tolerance = SAME_PEOPLE if recipe.runtime.tuned and not every_frame else None
    changed_only = ChangedOnly(loaded.engine, detect, detector.batch, tolerance, kind=lambda image: image.shape)
    for item, boxes in zip(items, changed_only.map(map(views, items)), strict=True):
        frames = decoded.popleft()
        if isinstance(boxes, ClipError):
            yield item, boxes, None
            continue
        pictures = [frame.picture for frame in frames if frame.picture]
        yield item, Result(_arrays(frames, boxes), loaded.meta), pictures if len(pictures) == len(frames) else None


def extract(items: Sequence[Item], recipe: Recipe) -> Outcomes:
    return ((item, outcome) for item, outcome, _ in detections(items, recipe, 0))

"""Every person box in a clip's sampled frames. How many are used is decided later, by `vision.max_people`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from pipeline.encoders.extraction.extractor import Item, Outcomes
from pipeline.encoders.weights.finding import Weights
from pipeline.media.decoding import sample_frames, to_rgb
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import ClipError
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import Json

MIN_SIDE_PX = 4

Frame = tuple[float, np.ndarray]  # time, RGB


class Detector(Protocol):
    engine: Engine
    batch: int
    default_min_score: float

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]: ...


@lru_cache(maxsize=1)
def load(weights: Weights, size: int, runtime: Runtime) -> Detector:
    if weights.path.is_file():
        from pipeline.encoders.people.yolo import Yolo

        return Yolo(weights, size, Engine(runtime))
    from pipeline.encoders.people.detr import Detr

    return Detr(weights, size, Engine(runtime))


def best_first(rows: np.ndarray) -> np.ndarray:
    rows = rows[(rows[:, 2:4] - rows[:, :2]).min(1) >= MIN_SIDE_PX]
    return rows[np.argsort(-rows[:, 4], kind="stable")]


def extract(items: Sequence[Item], weights: Weights, settings: Json, runtime: Runtime) -> Outcomes:
    detector = load(weights, settings["detector_size"], runtime)
    min_score = detector.default_min_score if settings["min_score"] == "auto" else settings["min_score"]

    def frames(item: Item) -> Iterator[Frame]:
        assert item.clip
        return ((time_s, to_rgb(frame)) for time_s, frame in sample_frames(item.clip, settings["fps"]))

    def detect(batch: list[Frame]) -> list[tuple[float, tuple[int, ...], np.ndarray]]:
        found = detector([image for _, image in batch], min_score)
        return [(time_s, image.shape[:2], best_first(rows)) for (time_s, image), rows in zip(batch, found, strict=True)]

    results = detector.engine.map(map(frames, items), detect, lambda _: detector.batch, lambda frame: frame[1].shape)
    for item, result in zip(items, results, strict=True):
        if isinstance(result, ClipError):
            yield item, result
            continue
        arrays = {
            "times": np.array([time_s for time_s, _, _ in result]),
            "sizes": np.array([size for _, size, _ in result], np.int32).reshape(-1, 2),
            "counts": np.array([len(rows) for _, _, rows in result], np.int32),
            "boxes": np.concatenate([np.zeros((0, 5), np.float32), *(rows for _, _, rows in result)]),
        }
        yield item, (arrays, {"computed_in": detector.engine.description})

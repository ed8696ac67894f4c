"""A vector for each chosen person box."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from PIL import Image

from pipeline.encoders.extraction.extractor import Item, Outcomes
from pipeline.encoders.weights.finding import Weights
from pipeline.media.decoding import sample_frames, to_rgb
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import ClipError
from pipeline.runtime.runtime_params import Runtime
from pipeline.storage.files import Json


class CropEncoder(Protocol):
    engine: Engine
    batch: int
    width: int
    short_side: int
    crop_side: int
    mean: Sequence[float]
    std: Sequence[float]

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor: ...


@lru_cache(maxsize=1)
def load(weights: Weights, runtime: Runtime) -> CropEncoder:
    if weights.path.is_file():
        from pipeline.encoders.image.clip import Clip

        return Clip(weights, Engine(runtime))
    from pipeline.encoders.image.dinov2 import Dino

    return Dino(weights, Engine(runtime))


def _centre_square(crop: np.ndarray, short_side: int, side: int) -> np.ndarray:
    """Resize the short side and cut out the middle, computing only the pixels that are kept."""
    height, width = crop.shape[:2]
    scaled = [int(short_side * length / min(height, width)) for length in (width, height)]
    left, top = (round((length - side) / 2) for length in scaled)
    x, y = width / scaled[0], height / scaled[1]
    box = left * x, top * y, min((left + side) * x, width), min((top + side) * y, height)
    return np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC, box))


def encode(encoder: CropEncoder, crops: list[np.ndarray]) -> list[np.ndarray]:
    """RGB crops of any sizes -> their vectors."""
    squares = [_centre_square(crop, encoder.short_side, encoder.crop_side) for crop in crops]
    pixels = encoder.engine.pixels(squares, encoder.mean, encoder.std).to(encoder.engine.dtype)
    return list(encoder(pixels).half().cpu().numpy())


def cut_crops(item: Item, fps: float) -> Iterator[np.ndarray]:
    """`boxes` are rows of frame number, x0, y0, x1, y1. Decoding stops at the last frame that has one."""
    assert item.clip
    by_frame = defaultdict(list)
    for number, *corners in item.inputs["boxes"]:
        by_frame[number].append(corners)
    for number, (_, frame) in zip(range(max(by_frame, default=-1) + 1), sample_frames(item.clip, fps), strict=False):
        if number in by_frame:
            image = to_rgb(frame)
            for x0, y0, x1, y1 in by_frame[number]:
                yield image[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]


def extract(items: Sequence[Item], weights: Weights, settings: Json, runtime: Runtime) -> Outcomes:
    encoder = load(weights, runtime)
    crops = (cut_crops(item, settings["fps"]) for item in items)
    results = encoder.engine.map(crops, lambda batch: encode(encoder, batch), lambda _: encoder.batch)
    for item, result in zip(items, results, strict=True):
        if isinstance(result, ClipError):
            yield item, result
        else:
            vectors = np.array(result, np.float16).reshape(-1, encoder.width)
            yield item, ({"vectors": vectors}, {"computed_in": encoder.engine.description})

"""A vector for each chosen person box."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
import torch

from pipeline.encoders.extraction.items import Item, Outcomes, Result
from pipeline.encoders.extraction.loading import Loaded, load
from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.image import ImageEncoder
from pipeline.media.pictures import sample_frames, to_rgb
from pipeline.runtime.errors import ClipError


def cut_crops(item: Item, fps: float) -> Iterator[np.ndarray]:
    """`boxes` are rows of frame number, x0, y0, x1, y1. Decoding stops at the last frame that has one."""
    assert item.clip
    by_frame = defaultdict(list)
    for number, *corners in item.inputs["boxes"]:
        by_frame[number].append(corners)
    frames = islice(sample_frames(item.clip, fps, item.cut), max(by_frame, default=-1) + 1)
    for number, (_, frame) in enumerate(frames):
        if number in by_frame:
            image = to_rgb(frame)
            for x0, y0, x1, y1 in by_frame[number]:
                yield image[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]


def extract(items: Sequence[Item], recipe: Recipe) -> Outcomes:
    loaded: Loaded[ImageEncoder] = load(recipe)

    def encode(batch: list[np.ndarray]) -> list[np.ndarray]:
        return list(loaded.stored(loaded.encoder(batch), len(batch)))

    @cache
    @torch.no_grad()
    def nobody() -> np.ndarray:
        """No rows, of the right width."""
        return np.stack(encode([np.zeros((32, 32, 3), np.uint8)]))[:0]

    crops = (cut_crops(item, recipe.settings["fps"]) for item in items)
    for item, result in zip(items, loaded.engine.map(crops, encode, lambda _: loaded.encoder.batch), strict=True):
        if isinstance(result, ClipError):
            yield item, result
        else:
            yield item, Result({"vectors": np.stack(result) if result else nobody()}, loaded.meta)

"""Crops resized and cut in one step, for a model that reads their middle square."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from pipeline.encoders.fast import normalised_pixels, probe_picture
from pipeline.encoders.fast.calibration import photographs
from pipeline.encoders.image import ImageEncoder
from pipeline.runtime.batching import Engine


def probe(encoder: ImageEncoder) -> list[np.ndarray]:
    return [encoder([probe_picture(300, 200)])]


def calibrate(encoder: ImageEncoder) -> None:
    encoder(photographs(256, 256))


def _centre_square(crop: np.ndarray, short_side: int, side: int) -> np.ndarray:
    """Resizes the short side and cuts out the middle, computing only the pixels that are kept."""
    height, width = crop.shape[:2]
    scaled = [int(short_side * length / min(height, width)) for length in (width, height)]
    left, top = (round((length - side) / 2) for length in scaled)
    x = width / scaled[0]
    y = height / scaled[1]
    box = left * x, top * y, min((left + side) * x, width), min((top + side) * y, height)
    return np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC, box))


@dataclass
class SquareCrops(ImageEncoder):
    model: Callable[[torch.Tensor], torch.Tensor]
    engine: Engine
    short_side: int
    side: int
    mean: Sequence[float]
    std: Sequence[float]
    batch: int = 4

    def __call__(self, crops: list[np.ndarray]) -> np.ndarray:
        squares = [_centre_square(crop, self.short_side, self.side) for crop in crops]
        pixels = normalised_pixels(squares, self.mean, self.std, self.engine).to(self.engine.dtype)
        return self.model(pixels).float().cpu().numpy()

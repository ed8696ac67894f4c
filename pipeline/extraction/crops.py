"""A vector for each chosen person box."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.image import ImageEncoder
from pipeline.extraction.extractor import Extractor, Item, Loaded, Result
from pipeline.extraction.people import decode_frames
from pipeline.extraction.reuse import PictureKeys, Tolerance
from pipeline.runtime.executor import Piece

TALLEST = 0.75  # of the box's height, where it is wide
HEADROOM = 0.04  # of the square's side, since most encoders trim a crop's border
GREY = 128
SAME_CROP = Tolerance(grid=(16, 16), step=12, share=0.05)
BLANK = np.zeros((32, 32, 3), np.uint8)  # encoded for a clip without people, whose empty array needs a width


def head_square(image: np.ndarray, box: Sequence[float], scale: float = 1) -> tuple[int, int, int]:
    """Returns the left, top and side of the square at the top of a person's box, kept inside the picture."""
    x0, y0, x1, y1 = box
    height, width = image.shape[:2]
    side = max(1, min(round(scale * min(x1 - x0, TALLEST * (y1 - y0))), height, width))
    left = round((x0 + x1 - side) / 2)
    top = round(y0 - HEADROOM * side)
    return min(max(left, 0), width - side), min(max(top, 0), height - side), side


def crop_of(image: np.ndarray, box: Sequence[float], kind: str) -> np.ndarray:
    """Cuts out a `vision.crop` of this kind. For `centre`, the encoder's own processor then cuts the middle square."""
    if kind == "face":
        left, top, side = head_square(image, box)
        return image[top : top + side, left : left + side]
    x0, y0, x1, y1 = box
    crop = image[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]
    if kind == "centre":
        return crop
    missing = [max(crop.shape[:2]) - length for length in crop.shape[:2]]
    margins = [(pixels // 2, pixels - pixels // 2) for pixels in missing]
    return np.pad(crop, [*margins, (0, 0)], constant_values=GREY)


def cut_crops(item: Item, recipe: Recipe, decoded: list[Piece] | None) -> Iterator[Piece]:
    """Cuts out the item's `boxes`, which are rows of frame number, x0, y0, x1, y1.

    The frames are the detector's, which are `decoded` already if it has just run. Decoding stops after the last box.
    """
    by_frame = defaultdict(list)
    for number, *corners in item.inputs["boxes"]:
        by_frame[number].append(corners)
    key_of = PictureKeys(SAME_CROP if recipe.runtime.tuned else None)
    frames = decode_frames(item, recipe, None) if decoded is None else decoded
    count = 0
    for number, frame in enumerate(islice(frames, max(by_frame, default=-1) + 1)):
        if number in by_frame:
            image = frame.value
            for box in by_frame[number]:
                crop = crop_of(image, box, recipe.settings["crop"]).copy()  # so that it does not keep its frame
                count += 1
                yield Piece(crop, note=True, key=key_of(crop, item.start_s + frame.note.time_s))
    if not count:
        yield Piece(BLANK, note=False, key="nobody")


def encode_crops(loaded: Loaded[ImageEncoder], crops: list[np.ndarray]) -> list[np.ndarray]:
    return list(loaded.stored(loaded.encoder(crops), len(crops)))


def any_sizes(loaded: Loaded[ImageEncoder], _crop: np.ndarray) -> tuple[None, int]:
    return None, loaded.encoder.batch


def crop_vectors(_item: Item, is_person: list[bool], vectors: list[np.ndarray]) -> Result:
    return Result({"vectors": np.stack(vectors)[is_person]})


CROPS = Extractor("crops", cut_crops, encode_crops, crop_vectors, any_sizes)

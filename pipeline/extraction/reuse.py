"""Telling which pictures show nothing new, so that a model need not be run on them.

A picture that has hardly changed from one just before it in the same clip takes that one's result. A picture that
another clip had too, pixel for pixel, is not computed twice. So a clip's results still depend on that clip alone.
"""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from PIL import Image

HOLD_S = 2.0  # no result is carried past a multiple of this on the file's clock


@dataclass(frozen=True)
class Tolerance:
    """Two pictures count as the same if few cells of a coarse grid over them differ in colour."""

    grid: tuple[int, int]  # columns, rows
    step: float  # of 255: a cell that changes by more than this, in the mean of its channels, differs
    share: float  # of the cells that may differ

    def cells(self, image: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(image).resize(self.grid, Image.Resampling.BOX), np.int16)

    def allows(self, before: np.ndarray, after: np.ndarray) -> bool:
        return bool(np.mean(np.abs(after - before).mean(-1) > self.step) <= self.share)


class PictureKeys:
    """Gives one clip's pictures their keys, in order. Without a `tolerance`, only equal pictures share a key."""

    def __init__(self, tolerance: Tolerance | None) -> None:
        self.tolerance = tolerance
        self._stretch: Hashable = None
        self._computed: list[tuple[np.ndarray, Hashable]] = []  # only these are compared, so a drift cannot add up

    def __call__(self, image: np.ndarray, time_s: float, kind: Hashable = None) -> Hashable:
        """Returns the key of the picture whose result this one takes. Only pictures of one `kind` are compared."""
        if self.tolerance is None:
            return _pixel_hash(image)
        if (stretch := (time_s // HOLD_S, kind)) != self._stretch:
            self._stretch = stretch
            self._computed.clear()
        cells = self.tolerance.cells(image)
        if alike := [(before, key) for before, key in self._computed if self.tolerance.allows(before, cells)]:
            return min(alike, key=lambda pair: np.abs(pair[0] - cells).sum())[1]
        key = _pixel_hash(image)
        self._computed.append((cells, key))
        return key


def _pixel_hash(image: np.ndarray) -> Hashable:
    return image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()

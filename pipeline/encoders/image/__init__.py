"""Image encoders: a vector for each person crop."""

from typing import Protocol

import numpy as np


class ImageEncoder(Protocol):
    batch: int = 4  # crops at a time, on a CPU

    def __call__(self, crops: list[np.ndarray]) -> np.ndarray:
        """Encodes RGB crops of any sizes, as crops x width."""
        ...

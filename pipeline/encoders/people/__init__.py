"""Person detectors: the boxes of the people in a frame."""

from typing import Protocol

import numpy as np


class Detector(Protocol):
    batch: int = 1  # frames at a time, on a CPU
    default_min_score: float = 0.5

    def __call__(self, frames: list[np.ndarray], min_score: float) -> list[np.ndarray]:
        """Finds the people in RGB frames of one size: for each, rows of x0, y0, x1, y1 in pixels, and the score."""
        ...

"""Speech encoders: a vector for each frame of a sound. One with a CTC head can also time the words."""

import math
from typing import Protocol, runtime_checkable

import numpy as np


class SpeechEncoder(Protocol):
    hop: int  # samples from one frame to the next, at 16 kHz
    receptive: int  # the samples that the first frame needs
    longest_s: float = math.inf  # of what it can be given at once

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        """Encodes mono at 16 kHz, as frames x width. Frames past `(len(wave) - receptive) // hop + 1` are dropped."""
        ...


@runtime_checkable
class Aligner(SpeechEncoder, Protocol):
    def alphabet(self) -> tuple[dict[str, int], int]:
        """Returns the number of each lower-case letter and of any `|` between words, and the blank's number."""
        ...

    def spell(self, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the features, and each frame's log-probabilities of the letters, from one pass."""
        ...

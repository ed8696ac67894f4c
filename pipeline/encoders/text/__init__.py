"""Text encoders: a vector for each token of a turn or of a dialogue."""

from typing import Protocol

import numpy as np

from pipeline.encoders.text.subwords import Tokens


class TextEncoder(Protocol):
    def tokenize(self, context: list[str] | None, utterance: list[str]) -> Tokens:
        """Tokenizes two lists of words. The context is None for a turn that is read alone."""
        ...

    def __call__(self, batch: list[Tokens]) -> list[np.ndarray]:
        """Encodes each text, as tokens x width."""
        ...

    def batching(self, tokens: Tokens) -> tuple[object, int]:
        """Returns what the texts of one batch must share, and how many make a batch on a CPU."""
        return None, 1

"""A further encoder's states beside those of a view. Tokenizers differ, so the two are joined word by word."""

from dataclasses import replace

import numpy as np

from pipeline.encoders.text.subwords import NO_WORD
from pipeline.extraction.text.views import View
from pipeline.storage.store import compact


def _word_means(other: View, words: int) -> np.ndarray:
    """Words x width. A word that the encoder did not read gets zeros."""
    word_of_token = other.arrays["words"]
    is_word = (word_of_token != NO_WORD) & (word_of_token < words)
    sums = np.zeros((words, other.arrays["states"].shape[1]), np.float32)
    np.add.at(sums, word_of_token[is_word], other.arrays["states"][is_word])
    counts = np.bincount(word_of_token[is_word], minlength=words)
    return sums / counts.clip(1)[:, None]


def beside(view: View, other: View) -> View:
    """Each token gets its word's mean state in `other`. A special token gets the mean over its turn or segment."""
    word_of_token = view.arrays["words"]
    is_word = word_of_token != NO_WORD
    added = _word_means(other, max(word_of_token.max(initial=0), 0) + 1)[word_of_token] * is_word[:, None]
    parts = view.arrays["back"] if "back" in view.arrays else view.arrays["segments"]
    for part in np.unique(parts[is_word]):
        added[(parts == part) & ~is_word] = added[(parts == part) & is_word].mean(0)
    states = np.hstack([view.arrays["states"], compact(added)])
    return replace(view, arrays=view.arrays | {"states": states})

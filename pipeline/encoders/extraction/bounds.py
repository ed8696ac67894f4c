"""How closely rounded results must agree with those of fp32."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.encoders.extraction.items import Result
from pipeline.storage.files import Json

COSINE = 0.99
WORD_START_S, WORDS_NEAR = 0.020, 0.98
FEATURES = ("states", "frames", "vectors")


def pooled_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    a, b = (rows.mean(0, dtype=np.float64) for rows in (ours, theirs))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def starts_near(ours: Sequence[Json], exact: Sequence[Json]) -> list[bool]:
    """For each word that was aligned."""
    pairs = zip(ours, exact, strict=True)
    return [abs(a["start_s"] - b["start_s"]) <= WORD_START_S + 1e-6 for a, b in pairs if b["method"] == "ctc"]


def measures(pairs: Sequence[tuple[Result, Result]]) -> Iterator[tuple[str, float, float]]:
    """Of rounded and exact results: a name, a value and its bound, for whatever they hold."""
    cosines, words = [], []
    for ours, exact in pairs:
        held = [name for name in FEATURES if len(exact.arrays.get(name, ()))]
        cosines += [pooled_cosine(ours.arrays[name], exact.arrays[name]) for name in held]
        words += starts_near(ours.meta.get("words", ()), exact.meta.get("words", ()))
    if cosines:
        yield "the lowest cosine", float(np.min(cosines)), COSINE
    if words:
        yield "the share of word starts within 20 ms", float(np.mean(words)), WORDS_NEAR

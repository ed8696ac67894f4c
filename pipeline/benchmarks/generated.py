"""Noise in the shape of MUStARD's features, as `align` expects to find them."""

from pathlib import Path

import numpy as np

from pipeline.config.params import Params
from pipeline.datasets.data_params import MODALITIES
from pipeline.encoders.text.subwords import NO_WORD
from pipeline.extraction.text.text_params import Text
from pipeline.schema.dataset import Dataset
from pipeline.schema.feature_stores import StageInfo
from pipeline.schema.sample import Sample
from pipeline.schema.word_timing import TranscriptWord
from pipeline.storage.manifest import write_manifest
from pipeline.storage.store import writing_store
from pipeline.storage.tensors import Arrays
from pipeline.storage.word_table import write_words

TURNS = 4
WORDS_PER_TURN = 15
SECONDS = {"context": 14.0, "utterance": 5.5}
FRAMES_PER_S = 50
PICTURES_PER_S = 2
PEOPLE = 2


def generate_features(features: Path, count: int, params: Params) -> None:
    rng = np.random.default_rng(0)
    pool = rng.standard_normal((4096, 1024)).astype(np.float16)

    def noise(rows: int, width: int) -> np.ndarray:
        return pool[rng.integers(len(pool) - rows) :][:rows, :width].copy()

    def text() -> Arrays:
        cut = (TURNS - 1) * WORDS_PER_TURN
        words = np.arange(TURNS * WORDS_PER_TURN, dtype=np.int32)
        tokens = np.insert(words, [0, cut, len(words)], NO_WORD)
        return {
            "dialogue.states": noise(len(tokens), 768),
            "dialogue.ids": np.ones_like(tokens),
            "dialogue.words": tokens,
            "dialogue.segments": (np.arange(len(tokens)) > cut + 1).astype(np.int32),
            "turns.states": noise(len(words), 1024),
            "turns.words": words,
            "turns.back": TURNS - 1 - words // WORDS_PER_TURN,
        }

    line = " ".join(["word"] * WORDS_PER_TURN)
    samples = []
    timed = []
    for n in range(count):
        sample = Sample(str(n), line, "A", [line] * (TURNS - 1), ["B"] * (TURNS - 1), labels={"sarcasm": n % 2})
        sample.split = "test" if n % 5 == 0 else "train"
        sample.clip = sample.clip_sha256 = f"line {n}"
        sample.context_clip = sample.context_clip_sha256 = f"context {n}"
        samples.append(sample)
    write_manifest(features, samples, Dataset("generated", "table", "sarcasm", [0, 1], list(MODALITIES), "mask"))
    with (
        writing_store(features / "text") as read,
        writing_store(features / "audio") as heard,
        writing_store(features / "vision") as seen,
    ):
        info = StageInfo(params={"text": params[Text].model_dump()}, encoders={}, bad_clips=[])
        read.meta = heard.meta = seen.meta = info.as_stored()
        for sample in samples:
            read.add(sample.id, text())
            for recording in sample.recordings():
                seconds = SECONDS[recording.part]
                frames = np.arange(0, seconds, 1 / FRAMES_PER_S)
                pictures = np.arange(0, seconds, 1 / PICTURES_PER_S)
                heard.add(
                    recording.key, {"frames": noise(len(frames), 768), "times": frames, "span": np.array([0, seconds])}
                )
                steps = np.arange(len(pictures)).repeat(PEOPLE)
                seen.add(recording.key, {"vectors": noise(len(steps), 512), "frames": steps, "times": pictures})
                each = seconds / len(recording.words)
                for place, word in enumerate(recording.words):
                    row = TranscriptWord(
                        id=sample.id,
                        part=word.part,
                        turn=word.turn,
                        word_index=word.index,
                        word=word.text,
                        method="even",
                        start_s=place * each,
                        end_s=(place + 1) * each,
                    )
                    timed.append(row)
    write_words(features, timed)

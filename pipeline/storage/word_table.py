"""`features/words.parquet`: every word of every sample, with its time."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from pipeline.schema.word_timing import TranscriptWord
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.storage.validation import as_record

FILE = "words.parquet"
COLUMNS = {
    "id": pa.string(),
    "part": pa.string(),
    "turn": pa.int32(),
    "word_index": pa.int32(),
    "word": pa.string(),
    "start_s": pa.float64(),
    "end_s": pa.float64(),
    "score": pa.float64(),
    "method": pa.string(),
    "fit": pa.float64(),
}


def write_words(features: Path, words: Iterable[TranscriptWord]) -> None:
    write_rows(features / FILE, [vars(word) for word in words], COLUMNS)


def read_words(features: Path) -> list[TranscriptWord]:
    rows, _ = read_rows(features / FILE)
    return as_record(list[TranscriptWord], rows, features / FILE)

"""MMSA's feature pickles of CMU-MOSI, CMU-MOSEI and CH-SIMS: `aligned_50.pkl`, `unaligned_50.pkl` and the like."""

from typing import Any

import numpy as np

from pipeline.datasets import cells
from pipeline.datasets.clip_index import is_media
from pipeline.datasets.corpora import cmu
from pipeline.datasets.corpora.dialogue import read_dialogue, read_label
from pipeline.datasets.corpora.released import PICKLES, ReleasedFeatures, feature_pickle, has_feature_pickle
from pipeline.datasets.source import Corpus, Source
from pipeline.datasets.tables.table import Row
from pipeline.messages.errors import DeadpanError
from pipeline.schema.sample import Sample

SPLITS = ("train", "valid", "test")
COLUMNS = ("id", "raw_text", "regression_labels")
ARRAYS = {"audio": "audio", "video": "vision"}
LENGTHS = ("audio_lengths", "vision_lengths")
ID_JOINT = "$_$"  # between the video's id and the clip's


def recognises(source: Source) -> bool:
    """Whether it has MMSA's pickle. A `label.csv` beside it is read instead where there are clips."""
    has_clips = any(map(is_media, source.files))
    wanted = has_feature_pickle(source) or (source.annotations(*PICKLES) and cmu.recognises(source) and not has_clips)
    content = feature_pickle(source)[1] if wanted else None
    return isinstance(content, dict) and isinstance(content.get("train"), dict)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple):  # an id may come in pieces
        pieces = [_plain(piece) for piece in np.ravel(value).tolist()]
        return pieces[0] if len(pieces) == 1 else ID_JOINT.join(map(str, pieces))
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode() if isinstance(value, bytes) else value


def _per_word(padded: Any, length: int | None, words: int) -> np.ndarray:
    """Returns the rows between the padding, shared out evenly among the words."""
    rows = np.asarray(padded, np.float64)
    if rows.ndim != 2:
        raise ValueError(f"its features have the shape {rows.shape}, and not steps x width")
    if length is None:
        filled = np.flatnonzero(rows.any(1))
        rows = rows[filled[0] : filled[-1] + 1] if len(filled) else rows[:0]
    rows = rows[:length]
    if len(rows) <= words or not words:
        return rows
    starts = np.arange(words) * len(rows) // words
    return np.add.reduceat(np.nan_to_num(rows, posinf=0, neginf=0), starts) / np.diff([*starts, len(rows)])[:, None]


def _checked_part(content: Any, split: str, path: object) -> dict[str, Any]:
    part = content.get(split) if isinstance(content, dict) else None
    needed = (*COLUMNS, *ARRAYS.values())
    if not isinstance(part, dict) or not all(isinstance(part.get(key), np.ndarray | list | tuple) for key in needed):
        raise DeadpanError(f"{path} has no part `{split}` with {', '.join(needed)}. Use a file in MMSA's layout.")
    if len({len(part[key]) for key in (*needed, *LENGTHS) if key in part}) > 1:
        raise DeadpanError(f"{path}: the entries of `{split}` differ in length. Fetch the file again.")
    return part


def read(source: Source) -> Corpus:
    path, content = feature_pickle(source)
    features = ReleasedFeatures(source)
    samples: list[Sample] = []
    others = set()
    for split in SPLITS:
        part = _checked_part(content, split, path)
        others |= set(map(str, part)) - {*COLUMNS, *ARRAYS.values(), *LENGTHS}
        for number in range(len(part["id"])):
            where = f"{path}, {split} item {number + 1}"
            try:
                row = Row(where, {name: _plain(part[name][number]) for name in COLUMNS})
                sample = read_dialogue(source, row, "raw_text")
                for modality, key in ARRAYS.items():
                    length = int(part[f"{key}_lengths"][number]) if f"{key}_lengths" in part else None
                    features.add(sample, modality, [], _per_word(part[key][number], length, len(sample.words())))
            except (TypeError, ValueError) as error:
                source.problems.add(where, f"{error}; use a file in MMSA's layout")
                continue
            read_label(source, row, sample, "sentiment", "regression_labels", cells.number)
            sample.split = split
            sample.speaker = sample.id.rpartition(ID_JOINT)[0]
            samples.append(sample)
    source.notes.append(
        "The pickle does not say which row is which word's, so the rows are shared out evenly."
        + (f" These entries are not used: {', '.join(sorted(others))}." if others else "")
    )
    return Corpus(samples, protocol="fixed", benchmark=cmu.SIZES.get(len(samples)), released=features.finish())

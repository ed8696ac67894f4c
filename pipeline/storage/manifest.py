"""The manifest: every dataset as the same samples, so that no later stage knows a layout."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import NotRequired

import pyarrow as pa
from typing_extensions import TypedDict

from pipeline.schema import Json
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Cut, Sample
from pipeline.storage.files import as_record, read_json, write_json
from pipeline.storage.parquet import read_rows, write_rows

FORMAT_FIELDS = {
    "container": pa.string(),
    "audio_codec": pa.string(),
    "sample_rate": pa.int32(),
    "channels": pa.int32(),
    "video_codec": pa.string(),
    "frame_size": pa.string(),
    "frame_rate": pa.float64(),
}
_SPAN = pa.list_(pa.float64())
COLUMNS = {
    **dict.fromkeys(["id", "utterance", "speaker"], pa.string()),
    **dict.fromkeys(["context", "context_speakers"], pa.list_(pa.string())),
    "show": pa.string(),
    "valence": pa.float64(),
    "fold": pa.int32(),
    **dict.fromkeys(["split", "clip", "clip_sha256", "context_clip", "context_clip_sha256"], pa.string()),
    **dict.fromkeys(["clip_span", "context_clip_span"], _SPAN),
    "turn_clips": pa.list_(pa.struct({"clip": pa.string(), "span": _SPAN, "sha256": pa.string()})),
    "shared_clip": pa.bool_(),
    **dict.fromkeys(["clip_format", "context_clip_format"], pa.struct(FORMAT_FIELDS)),
    "clip_s": pa.float64(),
    "other_columns": pa.string(),  # a JSON object
    **dict.fromkeys(["dialogue", "corpus"], pa.string()),
}
_LABEL_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), list: pa.list_(pa.string())}


class Origin(TypedDict):
    """How the dataset was read, for a machine that lacks its files."""

    settings: Json  # the `data` params, but for the task and the modalities
    benchmark: str
    asked: list[str]  # modalities
    found: list[str]
    task: NotRequired[str]  # if samples of other corpora joined, which have no other label


def write_manifest(features: Path, samples: list[Sample], dataset: Dataset, origin: Origin | None = None) -> None:
    tasks = {task: _LABEL_TYPES[type(label)] for sample in samples for task, label in sample.labels.items()}
    rows: list[Json] = [{name: getattr(sample, name) for name in COLUMNS} | sample.labels for sample in samples]
    for row, sample in zip(rows, samples, strict=True):
        row["other_columns"] = json.dumps(sample.other_columns, ensure_ascii=False)
        row["turn_clips"] = [asdict(cut) for cut in sample.turn_clips]
    write_rows(features / "samples.parquet", rows, COLUMNS | tasks, {"tasks": list(tasks), "origin": origin})
    write_json(features / "dataset.json", asdict(dataset))


def read_origin(features: Path) -> Origin | None:
    return read_rows(features / "samples.parquet")[1].get("origin")


def read_description(features: Path) -> Dataset:
    path = features / "dataset.json"
    return as_record(Dataset, read_json(path), path)


def read_manifest(features: Path) -> tuple[list[Sample], Dataset]:
    rows, meta = read_rows(features / "samples.parquet")
    samples = []
    for row in rows:
        labels = {task: label for task in meta["tasks"] if (label := row.pop(task)) is not None}
        other_columns = json.loads(row.pop("other_columns", "{}"))
        row["turn_clips"] = [Cut(**cut) for cut in row.get("turn_clips", [])]
        fields = {name: row[name] for name in COLUMNS if name in row}  # an older file lacks some
        samples.append(Sample(**fields, labels=labels, other_columns=other_columns))
    return samples, read_description(features)

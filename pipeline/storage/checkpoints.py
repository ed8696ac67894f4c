"""A model's folder under `runs/`: its description, and a checkpoint for each seed and fold."""

from pathlib import Path

from pipeline.schema.checkpoint import CheckpointInfo, RunInfo
from pipeline.schema.upgrade import upgrade_checkpoint, upgrade_run
from pipeline.storage.files import read_json
from pipeline.storage.tensors import Arrays, load_tensors, save_tensors
from pipeline.storage.validation import as_record


def read_run(folder: Path) -> RunInfo:
    path = folder / "run.json"
    return as_record(RunInfo, upgrade_run(read_json(path)), path)


def read_checkpoint(path: Path) -> tuple[Arrays, CheckpointInfo]:
    weights, stored = load_tensors(path)
    stored, weights = upgrade_checkpoint(stored, weights)
    return weights, as_record(CheckpointInfo, stored, path)


def write_checkpoint(path: Path, weights: Arrays, info: CheckpointInfo) -> None:
    save_tensors(path, weights, info.model_dump())

"""A model's folder under `runs/`: its description, its checkpoints and its held-out outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from pipeline.schema.checkpoint import CheckpointInfo, OutsideSystem, RunInfo, TrainingLog
from pipeline.schema.upgrade import upgrade_checkpoint, upgrade_run
from pipeline.storage.files import as_record, read_json, write_json
from pipeline.storage.tensors import Arrays, load_tensors, save_tensors

# A model's folder under `runs/`: its description, and a checkpoint for each seed and fold.


def read_run(folder: Path) -> RunInfo:
    path = folder / "run.json"
    return as_record(RunInfo, upgrade_run(read_json(path)), path)


def read_checkpoint(path: Path) -> tuple[Arrays, CheckpointInfo]:
    weights, stored = load_tensors(path)
    stored, weights = upgrade_checkpoint(stored, weights)
    return weights, as_record(CheckpointInfo, stored, path)


def write_checkpoint(path: Path, weights: Arrays, info: CheckpointInfo) -> None:
    save_tensors(path, weights, info.model_dump())


# A model's held-out outputs, as the report and the studies read them.


@dataclass(frozen=True)
class FoldResult:
    seed: int
    fold: int
    ids: list[str]  # the test samples
    arrays: Arrays  # `output` holds probabilities, or a regression's value; the rest is for analyses
    training: TrainingLog | None = None  # None for a baseline

    @property
    def log(self) -> TrainingLog:
        """Of a model that was trained."""
        assert self.training
        return self.training

    @property
    def name(self) -> str:
        return f"seed{self.seed}-fold{self.fold}"

    @property
    def predictions(self) -> np.ndarray:
        """Class numbers or values. A baseline without probabilities gives them directly."""
        if "prediction" in self.arrays:
            return self.arrays["prediction"]
        output = self.arrays["output"]
        return output[:, 0] if output.shape[1] == 1 else output.argmax(1)


def shared_names(folds: Sequence[Mapping[str, Any]]) -> list[str]:
    """Names the arrays that all folds have, with rows of one shape. Under `train.by_fold` their models can differ."""
    first = folds[0]
    return [n for n in first if all(n in fold and fold[n].shape[1:] == first[n].shape[1:] for fold in folds)]


def watched_names(results: Sequence[FoldResult]) -> list[str]:
    """Names what the model's `watched` added to every epoch."""
    first, *others = (result.log.history[0] for result in results)
    watched = [name for name in first if name not in ("epoch", "train", "valid")]
    return [name for name in watched if all(name in other for other in others)]


def write_results(folder: Path, results: Sequence[FoldResult], description: BaseModel | None = None) -> None:
    for result in results:
        log = result.training.model_dump() if result.training else {}
        meta = {"seed": result.seed, "fold": result.fold, "ids": result.ids, "course": log}
        save_tensors(folder / f"{result.name}.outputs.safetensors", result.arrays, meta)
    stored = description.model_dump() if description else {}
    write_json(folder / "run.json", stored | {"folds": [result.name for result in results]})


def read_results(folder: Path) -> list[FoldResult]:
    results = []
    for name in read_json(folder / "run.json")["folds"]:
        arrays, meta = load_tensors(folder / f"{name}.outputs.safetensors")
        log = TrainingLog.model_validate(meta["course"]) if meta["course"] else None
        results.append(FoldResult(meta["seed"], meta["fold"], meta["ids"], arrays, log))
    return results


def read_outside_system(folder: Path) -> OutsideSystem | None:
    """Reads what an outside system says of itself. Returns None for a baseline that was fitted on the folds."""
    stored = read_json(folder / "run.json")
    return OutsideSystem.model_validate(stored) if stored.get("outside") else None

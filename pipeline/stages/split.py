"""Assign each sample its role in each fold."""

import pyarrow as pa

from pipeline.config.params import Params
from pipeline.messages.errors import DeadpanError, warn
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.splits.protocols import make_folds
from pipeline.splits.split_params import Split
from pipeline.stages.launching.sequence import launch
from pipeline.storage.manifest import read_manifest
from pipeline.storage.parquet import write_rows
from pipeline.storage.workspace import Workspace

SECTIONS = ("split",)
COLUMNS = {"fold": pa.int32(), "role": pa.string(), "id": pa.string()}


def _require_two_labels(samples: list[Sample], dataset: Dataset) -> None:
    labels = {str(s.labels[dataset.task]) for s in samples if dataset.task in s.labels and not s.corpus}
    if len(labels) == 1:
        raise DeadpanError(
            f"every sample of raw/{dataset.name} has the same {dataset.task} label, {labels.pop()}, so there is "
            "nothing to learn. Add samples of another class."
        )


def run(params: Params, workspace: Workspace) -> None:
    samples, dataset = read_manifest(workspace.features)
    _require_two_labels(samples, dataset)
    folds, description = make_folds(samples, dataset, params[Split])
    for note in description.notes:
        warn(note)
    rows = [
        {"fold": number, "role": role, "id": sample.id}
        for number, fold in enumerate(folds)
        for role in ("train", "valid", "test")
        for sample in getattr(fold, role)
    ]
    write_rows(workspace.features / "splits.parquet", rows, COLUMNS, description.model_dump())


if __name__ == "__main__":
    launch(run, SECTIONS, "split")

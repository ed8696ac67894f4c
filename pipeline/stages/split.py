"""Assign each sample its role in each fold."""

import pyarrow as pa

from pipeline.core.errors import warn
from pipeline.core.manifest import read_manifest
from pipeline.core.params import Params
from pipeline.core.parquet import write_rows
from pipeline.core.settings import Split
from pipeline.core.stage import launch
from pipeline.core.workspace import Workspace
from pipeline.evaluation.protocols import make_folds

SECTIONS = ("split",)
COLUMNS = {"fold": pa.int32(), "role": pa.string(), "id": pa.string()}


def run(params: Params, workspace: Workspace) -> None:
    split = params[Split]
    folds, description = make_folds(*read_manifest(workspace.features), split)
    for note in description["notes"]:
        warn(note)
    rows = [
        {"fold": number, "role": role, "id": sample.id}
        for number, fold in enumerate(folds)
        for role in ("train", "valid", "test")
        for sample in getattr(fold, role)
    ]
    meta = description | {"folds": len(folds), "params": split.model_dump()}
    write_rows(workspace.features / "splits.parquet", rows, COLUMNS, meta)


if __name__ == "__main__":
    launch(run, SECTIONS)

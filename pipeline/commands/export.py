"""Write the word-aligned features, the labels and the splits for another program."""

import pickle
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from pipeline.inference.exported import WITHHELD, exported_targets
from pipeline.messages.errors import DeadpanError, warn
from pipeline.provenance.receipts import require_current_features
from pipeline.schema.dataset import Dataset
from pipeline.schema.sample import Sample
from pipeline.storage.feature_tables import read_aligned_info, read_feature_info
from pipeline.storage.files import new_file
from pipeline.storage.folds import read_fold, read_folds
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays
from pipeline.storage.workspace import Workspace

MMSA_NAMES = {"text": "text", "audio": "audio", "video": "vision"}
ROLES = ("train", "valid", "test")


def _padded(store: Store, samples: list[Sample]) -> Arrays:
    """Stacks the samples' subword rows, with zeros up to the length of the dataset's longest sample."""
    modalities = read_feature_info(store).dataset.modalities
    lengths = read_aligned_info(store).lengths
    names = {"segment": f"tokens.{modalities[0]}.index"}
    for modality in modalities:
        names |= {modality: f"tokens.{modality}", f"{modality}_mask": f"tokens.{modality}.mask"}
    arrays: Arrays = {}
    for row, sample in enumerate(samples):
        stored = store.read(sample.id, names.values())
        for name, stored_as in names.items():
            rows = stored[stored_as]
            if name not in arrays:
                arrays[name] = np.zeros((len(samples), max(lengths.values()), *store.shapes[stored_as]), rows.dtype)
            arrays[name] = arrays[name].astype(np.promote_types(arrays[name].dtype, rows.dtype), copy=False)
            arrays[name][row, : lengths[sample.id]] = rows
    return arrays | {
        "id": np.array([sample.id for sample in samples]),
        "utterance": np.array([sample.utterance for sample in samples]),
        "length": np.array([lengths[sample.id] for sample in samples]),
    }


def _for_numpy(features: Path) -> dict[str, Any]:
    folds, dataset, _ = read_folds(features)
    store = Store(features / "aligned")
    by_id = {sample.id: sample for fold in folds for role in ROLES for sample in getattr(fold, role)}
    samples = [by_id[id_] for id_ in store if id_ in by_id]
    roles = [{sample.id: role for role in ROLES for sample in getattr(fold, role)} for fold in folds]
    return _padded(store, samples) | {
        "target": exported_targets(samples, dataset),
        "classes": np.array(dataset.classes or []),
        "role": np.array([[role_of.get(sample.id, "") for sample in samples] for role_of in roles]),
    }


def _mmsa_part(store: Store, samples: list[Sample], dataset: Dataset) -> dict[str, Any]:
    arrays = _padded(store, samples)
    targets = exported_targets(samples, dataset)
    values = targets.astype(np.float32)
    if dataset.classes:
        values[targets == WITHHELD] = np.nan
    if len(dataset.classes or ()) == 2:  # MMSA tells two classes apart by the sign
        values = 2 * values - 1
    absent = np.zeros((*arrays["segment"].shape, 1), np.float16)
    return {
        **{theirs: arrays.get(ours, absent) for ours, theirs in MMSA_NAMES.items()},
        **{f"{name}_lengths": arrays["length"].tolist() for name in ("audio", "vision")},
        "id": arrays["id"].tolist(),
        "raw_text": arrays["utterance"].tolist(),
        "regression_labels": values,
        **({"classification_labels": targets} if dataset.classes else {}),
    }


def _for_mmsa(features: Path, number: int) -> dict[str, Any]:
    fold, dataset = read_fold(features, number)
    store = Store(features / "aligned")
    if dataset.multi_label:
        raise DeadpanError(f"MMSA takes one label a sample, and {dataset.name} has several. Export to .npz.")
    if withheld := sum(dataset.task not in sample.labels for sample in fold.test):
        warn(f"{withheld} test samples have no label. Theirs are NaN, so MMSA's test scores will mean nothing.")
    if absent := [modality for modality in MMSA_NAMES if modality not in dataset.modalities]:
        warn(f"MMSA needs all three modalities, so one column of zeros stands for: {', '.join(absent)}")
    if len(dataset.classes or ()) > 2:
        warn(f"MMSA fits a regression, and its labels are only the numbers of the classes {dataset.classes}")
    return {role: _mmsa_part(store, getattr(fold, role), dataset) for role in ROLES}


def export(path: Path, fold: int | None) -> None:
    features = Workspace.current().features
    suffix = path.suffix.lower()
    if suffix not in (".npz", ".pkl"):
        raise DeadpanError(f"{path} names no format. End it in .npz for NumPy, or in .pkl for MMSA.")
    if path.exists():
        raise DeadpanError(f"{path} exists. Remove it, or give another name.")
    if suffix == ".npz" and fold is not None:
        raise DeadpanError(f"{path} would hold every fold, in its array `role`. Leave --fold away.")
    require_current_features(features.parent, Store(features / "aligned"))
    content = _for_numpy(features) if suffix == ".npz" else _for_mmsa(features, fold or 0)
    with new_file(path) as file:
        if suffix == ".npz":
            np.savez_compressed(file, **content)
        else:
            pickle.dump(content, file, protocol=4)
    print(f"Wrote {path}, with {'every fold' if suffix == '.npz' else f'fold {fold or 0}'}.")


def command(
    file: Annotated[Path, Argument(help="NAME.npz for NumPy, or NAME.pkl for MMSA.")],
    fold: Annotated[int | None, Option(help="Whose train, valid and test parts MMSA gets. Default: 0.")] = None,
) -> None:
    export(file, fold)

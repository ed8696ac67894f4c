"""The Python API, which `import deadpan` gives too. docs/predict.md and docs/sharing.md have examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from pipeline.inference.exported import Pooled, exported_targets, read_pooled
from pipeline.inference.predictor import Predictor
from pipeline.inference.queries import Answer, Prediction, Query
from pipeline.messages.errors import DeadpanError
from pipeline.provenance.receipts import require_current_features
from pipeline.schema.sample import Cut, Label, Sample
from pipeline.storage.folds import read_fold
from pipeline.storage.manifest import read_manifest
from pipeline.storage.store import Store

__all__ = [
    "AlignedDataset",
    "Answer",
    "Cut",
    "DeadpanError",
    "Pooled",
    "Prediction",
    "Predictor",
    "Query",
    "Splits",
    "collate",
    "load_sample",
    "pooled",
    "splits",
]
PADDED_WITH_MINUS_1 = ("token_words", "utterance_words", "speakers")


def _tensors(store: Store, id_: str) -> dict[str, torch.Tensor]:
    if id_ not in store:
        raise DeadpanError(f"{store.folder} has no sample {id_!r}. The ids are in features/samples.parquet.")
    return {name: torch.from_numpy(array) for name, array in store.read(id_).items()}


def _aligned(project: Path | str) -> Store:
    store = Store(Path(project) / "features" / "aligned")
    require_current_features(Path(project), store)
    return store


def load_sample(id_: str, project: Path | str = ".") -> dict[str, torch.Tensor]:
    """Returns a sample's aligned tensors, by the names in docs/formats.md."""
    return _tensors(_aligned(project), id_)


class AlignedDataset(torch.utils.data.Dataset[dict[str, object]]):
    """Every sample's aligned tensors, with its `id` and its `label` for `data.task`, which is None if it is withheld.

    They are read from disk on demand.
    """

    def __init__(self, project: Path | str = ".") -> None:
        self._store = _aligned(project)
        samples, dataset = read_manifest(Path(project) / "features")
        self._labels = {sample.id: sample.labels.get(dataset.task) for sample in samples}
        self.ids = list(self._store)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> dict[str, object]:
        id_ = self.ids[index]
        return {"id": id_, "label": self._labels[id_], **_tensors(self._store, id_)}


class _Part(AlignedDataset):
    def __init__(self, project: Path | str, targets: dict[str, object]) -> None:
        super().__init__(project)
        self.ids = list(targets)
        self._targets = targets

    def __getitem__(self, index: int) -> dict[str, object]:
        return super().__getitem__(index) | {"target": self._targets[self.ids[index]]}


class Splits(NamedTuple):
    train: AlignedDataset
    valid: AlignedDataset
    test: AlignedDataset
    classes: list[Label] | None  # None for a regression


def splits(fold: int = 0, project: Path | str = ".") -> Splits:
    """Returns the parts of a fold that the models and baselines get. Each sample also has a numeric `target`."""
    _aligned(project)
    parts, dataset = read_fold(Path(project) / "features", fold)

    def part(samples: list[Sample]) -> AlignedDataset:
        targets = exported_targets(samples, dataset).tolist()
        return _Part(project, {sample.id: target for sample, target in zip(samples, targets, strict=True)})

    return Splits(part(parts.train), part(parts.valid), part(parts.test), dataset.classes)


def pooled(project: Path | str = ".") -> Pooled:
    """Returns a vector for each labelled sample, with the labels, groups and folds, as scikit-learn takes them."""
    return read_pooled(_aligned(project).folder.parent)


def collate(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Batches samples for a `DataLoader`. Tensors are padded at the end, where their `NAME.mask` is false."""

    def batched(name: str) -> Any:
        values = [sample[name] for sample in samples]
        if not isinstance(values[0], torch.Tensor):
            return torch.tensor(values) if name == "target" else values
        if values[0].dtype != torch.bool:
            values = [rows.float() if rows.is_floating_point() else rows.long() for rows in values]
        filler = values[0].new_zeros(1, *values[0].shape[1:])  # so that no stream is empty
        return pad_sequence([*values, filler], True, -1 if name in PADDED_WITH_MINUS_1 else 0)[:-1]

    return {name: batched(name) for name in samples[0]}

"""The Python API: what other programs may import. docs/predict.md has examples."""

from pathlib import Path

import torch

from pipeline.inference.predictor import Answer, Prediction, Predictor, Query
from pipeline.runtime.errors import DeadpanError
from pipeline.storage.manifest import Cut, read_manifest
from pipeline.storage.store import Store

__all__ = ["AlignedDataset", "Answer", "Cut", "DeadpanError", "Prediction", "Predictor", "Query", "load_sample"]


def _tensors(store: Store, id_: str) -> dict[str, torch.Tensor]:
    if id_ not in store:
        raise DeadpanError(f"{store.folder} has no sample {id_!r}. The ids are in features/samples.parquet.")
    return {name: torch.from_numpy(array) for name, array in store.read(id_).items()}


def load_sample(id_: str, project: Path | str = ".") -> dict[str, torch.Tensor]:
    """A sample's aligned tensors, by the names in docs/formats.md."""
    return _tensors(Store(Path(project) / "features" / "aligned"), id_)


class AlignedDataset(torch.utils.data.Dataset[dict[str, object]]):
    """Every sample's aligned tensors, with its `id` and its `label` for `data.task`. Read from disk on demand."""

    def __init__(self, project: Path | str = ".") -> None:
        samples, dataset = read_manifest(Path(project) / "features")
        self._store = Store(Path(project) / "features" / "aligned")
        self._labels = {sample.id: sample.labels[dataset.task] for sample in samples}
        self.ids = list(self._store)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> dict[str, object]:
        id_ = self.ids[index]
        return {"id": id_, "label": self._labels[id_], **_tensors(self._store, id_)}

"""From aligned samples to padded batches."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from models.common.batch import LENGTH_STEP, Batch, Stream
from pipeline.runtime.devices import to_device
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays

BUCKET_BATCHES = 4  # batches are sorted by length within groups of this many


def _context_rows(modalities: Sequence[str]) -> str:
    return f"context.{modalities[0]}.index"


def collate(samples: Sequence[Arrays], views: Iterable[str], modalities: Sequence[str], device: torch.device) -> Batch:
    def padded(name: str, step: int = LENGTH_STEP) -> torch.Tensor:
        dtype = np.result_type(*(sample[name].dtype for sample in samples))  # large values are stored in 32 bits
        rows = [torch.from_numpy(sample[name].astype(dtype, copy=False)) for sample in samples]
        length = -(-max(1, *map(len, rows)) // step) * step
        filler = rows[0].new_zeros(length, *rows[0].shape[1:])
        return to_device(pad_sequence([*rows, filler], batch_first=True)[:-1], device)

    def stream(name: str) -> Stream:
        return Stream(padded(name).float(), padded(f"{name}.mask"), padded(f"{name}.index").long())

    streams = {view: {m: stream(f"{view}.{m}") for m in modalities} for view in views}
    humour = padded("tokens.humour").float() if "tokens.humour" in samples[0] else None
    has_context = torch.tensor([len(sample[_context_rows(modalities)]) > 0 for sample in samples])
    return Batch(
        views=streams,
        token_ids=padded("token_ids").long(),
        speakers=padded("speakers", 1).long(),
        has_context=to_device(has_context, device),
        humour=humour,
    )


def has_contexts(store: Store) -> bool:
    """Whether the store holds each line both with its context and without."""
    return "alone_ids" in store.shapes


def _name_alone(name: str) -> str:
    return "alone_ids" if name == "token_ids" else name.replace("tokens.", "alone.")


def read_without_context(store: Store, id_: str, names: Sequence[str]) -> Arrays:
    """Reads a sample as if it had no context. Masking would not do, since the dialogue's states have all seen it."""
    stored = store.read(id_, [_name_alone(name) for name in names])
    arrays = {name: stored[_name_alone(name)] for name in names}
    arrays |= {name: rows[:0] for name, rows in arrays.items() if name.startswith("context.")}
    speakers = arrays["speakers"].copy()
    speakers[1:] = -1
    return arrays | {"speakers": speakers}


class Loader:
    """Reads from disk only the streams that a model uses, one batch at a time."""

    def __init__(self, store: Store, views: Sequence[str], device: torch.device) -> None:
        info = read_aligned_info(store)
        self.store = store
        self.views = views
        self.device = device
        self.modalities = info.dataset.modalities
        self._lengths = info.lengths
        streams = [f"{view}.{m}" for view in views for m in self.modalities]
        self._names = ["token_ids", "speakers", *(s + end for s in streams for end in ("", ".mask", ".index"))]
        if "context" not in views:
            self._names.append(_context_rows(self.modalities))
        if "tokens.humour" in store.shapes:
            self._names.append("tokens.humour")

    def without_context(self, ids: Sequence[str]) -> Batch:
        samples = [read_without_context(self.store, id_, self._names) for id_ in ids]
        return collate(samples, self.views, self.modalities, self.device)

    def batches(
        self, ids: Sequence[str], size: int, rng: np.random.Generator | None = None, context_dropout: float = 0
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yields batches of samples of similar lengths, each with its samples' positions in `ids`.

        With an `rng` they are shuffled, and a share of `context_dropout` comes without its context.
        """
        lengths = np.array([self._lengths[id_] for id_ in ids])
        alone = np.zeros(len(ids), bool)
        if rng and context_dropout and has_contexts(self.store):
            alone = rng.random(len(ids)) < context_dropout
            lengths[alone] = 0
        order = np.arange(len(ids)) if rng is None else rng.permutation(len(ids))
        bucket = np.zeros(len(ids)) if rng is None else np.arange(len(ids)) // (size * BUCKET_BATCHES)
        order = order[np.lexsort((lengths[order], bucket))]
        starts = np.arange(0, len(ids), size)
        for start in starts if rng is None else rng.permutation(starts):
            rows = order[start : start + size]
            samples = [
                (read_without_context if alone[row] else Store.read)(self.store, ids[row], self._names) for row in rows
            ]
            yield rows, collate(samples, self.views, self.modalities, self.device)

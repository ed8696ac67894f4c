"""From aligned samples to padded batches."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from models.common.batch import LENGTH_STEP, Batch, Stream
from pipeline.runtime.devices import to_device
from pipeline.storage.feature_tables import read_aligned_info
from pipeline.storage.store import Store
from pipeline.storage.tensors import Arrays

BUCKET_BATCHES = 4  # batches are sorted by length within groups of this many
ROWS_AT_ONCE = 1024  # that are standardised, so that a table is not copied whole


def _modality(stream: str) -> str:
    return stream.partition(".")[2]


def _context_rows(modalities: Sequence[str]) -> str:
    return f"context.{modalities[0]}.index"


def collate(samples: Sequence[Arrays], views: Iterable[str], modalities: Sequence[str], device: torch.device) -> Batch:
    def padded(name: str, step: int = LENGTH_STEP) -> torch.Tensor:
        dtype = np.result_type(*(sample[name].dtype for sample in samples))  # large values are stored in 32 bits
        length = math.ceil(max(1, *(len(sample[name]) for sample in samples)) / step) * step
        rows = np.zeros((len(samples), length, *samples[0][name].shape[1:]), dtype)
        for own, sample in zip(rows, samples, strict=True):
            own[: len(sample[name])] = sample[name]
        return to_device(torch.from_numpy(rows), device)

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


def read_without_context(store: "Store | _KeptSamples", id_: str, names: Sequence[str]) -> Arrays:
    """Reads a sample as if it had no context. Masking would not do, since the dialogue's states have all seen it."""
    stored = store.read(id_, [_name_alone(name) for name in names])
    arrays = {name: stored[_name_alone(name)] for name in names}
    arrays |= {name: rows[:0] for name, rows in arrays.items() if name.startswith("context.")}
    speakers = arrays["speakers"].copy()
    speakers[1:] = -1
    return arrays | {"speakers": speakers}


class _KeptSamples:
    """Samples whose features lie on the device, in one table for each modality, so that a batch is one look-up.

    A stream's array holds the numbers of its rows in that table. Row 0 is zeros, for whatever is masked or padded.
    """

    def __init__(
        self, store: Store, ids: Sequence[str], names: list[str], streams: list[str], device: torch.device
    ) -> None:
        self.samples = {id_: store.read(id_, [name for name in names if name not in streams]) for id_ in ids}
        self.tables: dict[str, torch.Tensor] = {}
        self.standardised = False
        self._store = store
        self._streams = streams
        self._device = device
        self._rows: Counter[str] = Counter()
        for arrays in self.samples.values():
            for name in streams:
                mask = arrays[f"{name}.mask"]
                arrays[name] = (self._rows[_modality(name)] + mask.cumsum()) * mask
                self._rows[_modality(name)] += int(mask.sum())
        self._widths = {_modality(name): store.shapes[name][0] for name in streams}

    @property
    def size(self) -> int:
        """The bytes that the tables take."""
        return sum(4 * self._rows[modality] * width for modality, width in self._widths.items())

    def load(self) -> None:
        tables = {modality: torch.zeros(self._rows[modality] + 1, width) for modality, width in self._widths.items()}
        for id_, arrays in self.samples.items():
            for name, values in self._store.read(id_, self._streams).items():
                mask = arrays[f"{name}.mask"]
                first = int(arrays[name][mask][:1].sum())
                tables[_modality(name)][first : first + mask.sum()] = torch.from_numpy(values[mask])
        self.tables = {modality: table.to(self._device) for modality, table in tables.items()}

    def read(self, id_: str, names: Sequence[str]) -> Arrays:
        return {name: self.samples[id_][name] for name in names}

    def looked_up(self, batch: Batch) -> Batch:
        """Puts the features in the place of their numbers."""
        views = {
            view: {
                m: stream.holding(F.embedding(stream.values.long(), self.tables[m])) for m, stream in streams.items()
            }
            for view, streams in batch.views.items()
        }
        return replace(batch, views=views, standardised=self.standardised)


class Loader:
    """Batches the streams that a model uses. It reads each batch from disk, unless it was asked to `keep` them."""

    def __init__(self, store: Store, views: Sequence[str], device: torch.device) -> None:
        info = read_aligned_info(store)
        self.store = store
        self.views = views
        self.device = device
        self.modalities = info.dataset.modalities
        self._lengths = info.lengths
        self._streams = [f"{view}.{m}" for view in views for m in self.modalities]
        self._names = ["token_ids", "speakers", *(s + end for s in self._streams for end in ("", ".mask", ".index"))]
        if "context" not in views:
            self._names.append(_context_rows(self.modalities))
        if "tokens.humour" in store.shapes:
            self._names.append("tokens.humour")
        self._kept: _KeptSamples | None = None

    def keep(self, ids: Sequence[str], most_bytes: float) -> None:
        """Reads these samples once and for all, if their features fit. The batches hold the same values either way."""

        def with_alone(names: list[str]) -> list[str]:
            return list(dict.fromkeys([*names, *map(_name_alone, names if has_contexts(self.store) else ())]))

        kept = _KeptSamples(self.store, ids, with_alone(self._names), with_alone(self._streams), self.device)
        if kept.size <= most_bytes:
            kept.load()
            self._kept = kept

    @torch.no_grad()
    def standardise(self, scalers: Mapping[str, Callable[[torch.Tensor], torch.Tensor]]) -> None:
        """Applies each modality's scaler to the samples that are kept, so that the network need not at every step."""
        if self._kept:
            for modality, table in self._kept.tables.items():
                for rows in table[1:].split(ROWS_AT_ONCE):
                    rows.copy_(scalers[modality](rows))
            self._kept.standardised = True

    def _batch(self, ids: Sequence[str], alone: Iterable[bool]) -> Batch:
        kept = self._kept if self._kept and all(id_ in self._kept.samples for id_ in ids) else None
        source = kept or self.store
        samples = [
            read_without_context(source, id_, self._names) if is_alone else source.read(id_, self._names)
            for id_, is_alone in zip(ids, alone, strict=True)
        ]
        batch = collate(samples, self.views, self.modalities, self.device)
        return kept.looked_up(batch) if kept else batch

    def without_context(self, ids: Sequence[str]) -> Batch:
        return self._batch(ids, [True] * len(ids))

    def batches(
        self, ids: Sequence[str], size: int, rng: np.random.Generator | None = None, context_dropout: float = 0
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yields batches of samples of similar lengths, each with its samples' positions in `ids`.

        With an `rng` they are shuffled, and a share of `context_dropout` comes without its context.
        """
        alone = np.zeros(len(ids), bool)
        if rng and context_dropout and has_contexts(self.store):
            alone = rng.random(len(ids)) < context_dropout
        lengths = np.where(alone, 0, [self._lengths[id_] for id_ in ids])
        order = np.arange(len(ids)) if rng is None else rng.permutation(len(ids))
        bucket = np.zeros(len(ids)) if rng is None else np.arange(len(ids)) // (size * BUCKET_BATCHES)
        order = order[np.lexsort((lengths[order], bucket))]
        starts = np.arange(0, len(ids), size)
        for start in starts if rng is None else rng.permutation(starts):
            rows = order[start : start + size]
            yield rows, self._batch([ids[row] for row in rows], alone[rows])

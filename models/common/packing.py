"""Sequence packing: short samples share a row of the batch, so that a CPU computes little padding.

B batch, L padded length, P packed rows, D width, Q queries, K keys.

Packing changes no value but for rounding, and a seed drops the same units with and without it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import LENGTH_STEP
from models.common.layers import Visible, masked_mean, visible


class Layout:
    """Where one modality's rows lie. Here each sample keeps its own row of the batch, so P is B."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask  # P L, true where a place holds something
        self._sights: dict[Tensor, Visible] = {}

    def pack(self, x: Tensor) -> Tensor:
        """B L ... -> P L ..., where an empty place may hold anything"""
        return x

    def unpack(self, x: Tensor) -> Tensor:
        """P L D -> B L D, where padding may hold anything"""
        return x

    def spread(self, vectors: Tensor) -> Tensor:
        """Gives each place its sample's vector: B D -> P L D, or a shape that broadcasts to it"""
        return vectors[:, None]

    def mean(self, x: Tensor) -> Tensor:
        """Averages each sample's rows: P L D -> B D"""
        return masked_mean(x, self.mask)

    def dropped(self, dropout: nn.Dropout, x: Tensor) -> Tensor:
        return dropout(x)

    def same_sample(self, keys: "Layout") -> Tensor:
        """Returns which of the keys belong to each place's sample: P Q K, or a shape that broadcasts to it"""
        return keys.mask[:, None]

    def sees(self, keys: "Layout") -> Visible:
        """Returns `same_sample` as attention reads it, prepared once for all layers."""
        if keys.mask not in self._sights:
            self._sights[keys.mask] = visible(self.same_sample(keys))
        return self._sights[keys.mask]


class _SharedRows(Layout):
    def __init__(self, mask: Tensor, rows: np.ndarray, starts: np.ndarray) -> None:
        """Puts each sample in the packed row that `rows` names, from the place that `starts` names."""
        sample, position = np.nonzero(mask.numpy())
        place = starts[sample] + mask.numpy().cumsum(1)[sample, position] - 1
        length = math.ceil((place.max(initial=0) + 1) / LENGTH_STEP) * LENGTH_STEP
        sources = np.zeros((rows.max() + 1, length), np.int64)
        owners = np.full_like(sources, len(mask))  # an empty place belongs to a sample past the last
        places = np.zeros(mask.shape, np.int64)
        sources[rows[sample], place] = sample * mask.shape[1] + position
        owners[rows[sample], place] = sample
        places[sample, position] = rows[sample] * length + place
        self._sources, self._owners, self._places = map(torch.from_numpy, (sources, owners, places))
        self._counts = mask.sum(1, keepdim=True).clamp(min=1)
        super().__init__(self._owners < len(mask))

    def pack(self, x: Tensor) -> Tensor:
        return _picked(x.flatten(0, 1), self._sources)

    def unpack(self, x: Tensor) -> Tensor:
        return _picked(x.flatten(0, 1), self._places)

    def spread(self, vectors: Tensor) -> Tensor:
        return _picked(F.pad(vectors, (0, 0, 0, 1)), self._owners)

    def mean(self, x: Tensor) -> Tensor:
        sums = torch.zeros(len(self._counts) + 1, x.shape[-1])
        return sums.index_add(0, self._owners.flatten(), x.flatten(0, 1).float())[:-1] / self._counts

    def dropped(self, dropout: nn.Dropout, x: Tensor) -> Tensor:
        if not (dropout.training and dropout.p):
            return x
        kept = x.new_empty(*self._places.shape, x.shape[-1]).bernoulli_(1 - dropout.p)
        return x * self.pack(kept).div_(1 - dropout.p)

    def same_sample(self, keys: Layout) -> Tensor:
        assert isinstance(keys, _SharedRows)
        return self._owners[:, :, None] == keys._owners[:, None]


def _picked(rows: Tensor, numbers: Tensor) -> Tensor:
    return rows.index_select(0, numbers.flatten()).unflatten(0, numbers.shape)


def _first_fit(lengths: np.ndarray, room: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each sample, the largest first, the first row with room for its lengths (B modalities).

    Returns the samples' rows (B), and where they start in each modality (B modalities).
    """
    rows = np.zeros(len(lengths), np.int64)
    starts = np.zeros_like(lengths)
    used = np.zeros_like(lengths)
    for sample in np.argsort(-(lengths / room).sum(1), kind="stable"):
        row = rows[sample] = (used <= room - lengths[sample]).all(1).argmax()
        starts[sample] = used[row]
        used[row] += lengths[sample]
    return rows, starts


def layouts(masks: dict[str, Tensor]) -> dict[str, Layout]:
    """Lays out the modalities of these masks (B L), so that a sample is in the same packed row in all of them."""
    if not all(mask.is_cpu for mask in masks.values()):  # a GPU would have to wait for the lengths
        return {modality: Layout(mask) for modality, mask in masks.items()}
    lengths = torch.stack([mask.sum(1) for mask in masks.values()], 1).numpy()
    rows, starts = _first_fit(lengths, np.array([mask.shape[1] for mask in masks.values()]))
    return {
        modality: _SharedRows(mask, rows, own) for (modality, mask), own in zip(masks.items(), starts.T, strict=True)
    }


@dataclass(frozen=True)
class Packed:
    """A `Stream` in a layout."""

    values: Tensor  # P L D
    index: Tensor  # P L
    layout: Layout

    def holding(self, values: Tensor) -> "Packed":
        return replace(self, values=values)

    def mean(self) -> Tensor:
        return self.layout.mean(self.values)

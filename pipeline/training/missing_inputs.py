"""`train.correct_missing`: a sample that lacks an input is not pushed toward one class by that alone.

Without its context or one of its modalities, a network still orders samples better than chance, but its logits all
move to one side, and often vary so little that it gives every sample one class. A constant is added to them, with
which the training samples get each class about as often as with the input. Fitting it needs no label.

B batch, M modalities, C outputs.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from models.common.batch import Batch
from pipeline.training.loader import Loader, has_contexts
from pipeline.training.modality_dropout import with_modalities_masked

MOST_SAMPLES = 256  # that the shifts are measured on
FEWEST_SAMPLES = 8
BATCH_SIZE = 16


def evenly_spread(ids: Sequence[str], most: int) -> Sequence[str]:
    return ids[:: math.ceil(len(ids) / most)]


def inputs_present(batch: Batch) -> Tensor:
    """B M+1: each modality, and then the context."""
    streams = next(iter(batch.views.values()))
    return torch.stack([*(stream.present for stream in streams.values()), batch.has_context], 1)


def _without_each_input(batch: Batch, loader: Loader, ids: Sequence[str]) -> Iterator[tuple[int, Batch]]:
    """With the input's column in `inputs_present`. A model's only modality is never taken away."""
    nobody = torch.zeros_like(batch.has_context)
    if len(loader.modalities) > 1:
        for number, modality in enumerate(loader.modalities):
            yield number, with_modalities_masked(batch, {modality: nobody})
    if has_contexts(loader.store):
        yield len(loader.modalities), loader.without_context(ids)


def restoring_shift(whole: Tensor, lacking: Tensor) -> Tensor:
    """B C, B C -> C. It gives `lacking` the mean of `whole`, shrunk as much as their spread has shrunk."""
    spread = whole.var(0).sum().sqrt()
    shrinkage = lacking.var(0).sum().sqrt() / spread if spread > 0 else spread.new_ones(())
    return shrinkage.clamp(max=1) * whole.mean(0) - lacking.mean(0)


class MissingInputShifts(nn.Module):
    shifts: Tensor  # M+1 C

    def __init__(self, modalities: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("shifts", torch.zeros(modalities + 1, outputs))

    def forward(self, logits: Tensor, batch: Batch) -> Tensor:
        is_missing = ~inputs_present(batch)
        return logits + (is_missing[..., None] * self.shifts).sum(1)

    @torch.no_grad()
    def fit(self, logits_of: Callable[[Batch], Tensor], loader: Loader, ids: Sequence[str]) -> None:
        """Each shift comes from the samples that have the input. If most lack it, training has dealt with that."""
        self.shifts.zero_()
        ids = evenly_spread(ids, MOST_SAMPLES)
        pairs = defaultdict(list)
        for rows, batch in loader.batches(ids, BATCH_SIZE):
            present = inputs_present(batch)
            whole = logits_of(batch)
            for number, lacking in _without_each_input(batch, loader, [ids[row] for row in rows]):
                pairs[number].append(torch.stack([whole, logits_of(lacking)], 1)[present[:, number]])
        for number, batches in pairs.items():
            logits = torch.cat(batches)
            if len(logits) >= max(FEWEST_SAMPLES, len(ids) / 2):
                self.shifts[number] = restoring_shift(*logits.unbind(1))

"""Samples that lack an input: dropping modalities in training, correcting for their absence, and imputing text.

B batch, L rows, M modalities, C outputs, N samples, T width of the text, I width of the other modalities, R rank.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from models.common.batch import Batch, Stream
from models.common.layers import masked_mean
from pipeline.training.loader import Loader, has_contexts

MOST_SAMPLES = 128  # that the shifts are measured on
FEWEST_SAMPLES = 8
BATCH_SIZE = 32
RANK = 64  # of the regression that imputes text
PENALTY = 0.5  # of that regression, times the inputs' total variance
MOST_IMPUTATION_SAMPLES = 1024  # that it is fitted on


def _masked(stream: Stream, kept: torch.Tensor) -> Stream:
    mask = stream.mask & kept[:, None]
    return Stream(stream.values * kept[:, None, None], mask, stream.index)


def with_modalities_masked(batch: Batch, kept: dict[str, torch.Tensor]) -> Batch:
    """Masks modalities in every view. `kept` says, for some modalities, which of the samples keep them."""
    views = {
        view: streams | {modality: _masked(streams[modality], kept[modality]) for modality in kept}
        for view, streams in batch.views.items()
    }
    return replace(batch, views=views)


def with_modalities_dropped(batch: Batch, share: float, keep_text: bool = False) -> Batch:
    """Masks a share of the modalities at random. Each sample keeps at least one, and with `keep_text` its text."""
    streams = next(iter(batch.views.values()))
    present = torch.stack([stream.present for stream in streams.values()], 1)
    draws = torch.rand(present.shape, device=present.device) * present
    if keep_text and "text" in streams:
        draws[:, list(streams).index("text")] = 1
    is_highest = draws == draws.amax(1, keepdim=True)
    is_kept = (draws >= share) | is_highest | ~present
    kept = dict(zip(streams, is_kept.T, strict=True))
    return with_modalities_masked(batch, {m: kept[m] for m in kept if not (keep_text and m == "text")})


def evenly_spread(ids: Sequence[str], most: int) -> Sequence[str]:
    return ids[:: math.ceil(len(ids) / most)]


def inputs_present(batch: Batch) -> Tensor:
    """Returns whether each sample has each modality, and then a context (B M+1)."""
    streams = next(iter(batch.views.values()))
    return torch.stack([*(stream.present for stream in streams.values()), batch.has_context], 1)


def _without_each_input(batch: Batch, loader: Loader, ids: Sequence[str]) -> Iterator[tuple[int, Batch]]:
    """Yields each input's column in `inputs_present`, with the batch without it. An only modality always stays."""
    nobody = torch.zeros_like(batch.has_context)
    if len(loader.modalities) > 1:
        for number, modality in enumerate(loader.modalities):
            yield number, with_modalities_masked(batch, {modality: nobody})
    if has_contexts(loader.store):
        yield len(loader.modalities), loader.without_context(ids)


def restoring_shift(whole: Tensor, lacking: Tensor) -> Tensor:
    """Returns the shift (C) that gives `lacking` (B C) the mean of `whole`, shrunk as much as their spread has."""
    spread = whole.var(0).sum().sqrt()
    shrinkage = lacking.var(0).sum().sqrt() / spread if spread > 0 else spread.new_ones(())
    return shrinkage.clamp(max=1) * whole.mean(0) - lacking.mean(0)


class MissingInputShifts(nn.Module):
    """`train.correct_missing`: keeps a missing input from pushing a sample toward one class.

    Without its context or one of its modalities, a network still orders samples better than chance, but its logits all
    move to one side, and often vary so little that it gives every sample one class. This adds the constant with which
    the training samples get each class about as often as with the input. Fitting it needs no label.
    """

    shifts: Tensor  # M+1 C

    def __init__(self, modalities: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("shifts", torch.zeros(modalities + 1, outputs))

    def forward(self, logits: Tensor, batch: Batch) -> Tensor:
        is_missing = ~inputs_present(batch)
        return logits + (is_missing[..., None] * self.shifts).sum(1)

    @torch.no_grad()
    def fit(self, logits_of: Callable[[Batch], Tensor], loader: Loader, ids: Sequence[str]) -> None:
        """Measures each shift on the samples that have the input. If most lack it, training has dealt with that."""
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


def line_rows(view: str, stream: Stream) -> Tensor:
    """Returns the mask (B L) of a stream without the context's rows, where the view holds the whole dialogue."""
    return stream.where(1) if view == "tokens" else stream.mask


class TextImputation(nn.Module):
    """`train.impute_text`: gives a line without text the text vector that its sound and picture suggest.

    Under `train.keep_text` a network has never been without the text, and would only guess. So a ridge regression of
    low rank is fitted from the line's other mean vectors to its mean text vector, which needs no label. It reads and
    writes standardised features, in the `view` that holds the line.
    """

    down: Tensor  # I R
    up: Tensor  # R T
    bias: Tensor  # T

    def __init__(self, view: str, widths: dict[str, int]) -> None:
        super().__init__()
        self.view = view
        self.others = [modality for modality in widths if modality != "text"]
        self.register_buffer("down", torch.zeros(sum(widths[modality] for modality in self.others), RANK))
        self.register_buffer("up", torch.zeros(RANK, widths["text"]))
        self.register_buffer("bias", torch.zeros(widths["text"]))

    def _means(self, batch: Batch, modalities: list[str]) -> tuple[Tensor, Tensor]:
        """Returns the line's mean vectors side by side, and whether it has any of them."""
        streams = [batch.views[self.view][modality] for modality in modalities]
        masks = [line_rows(self.view, stream) for stream in streams]
        means = [masked_mean(stream.values, mask) for stream, mask in zip(streams, masks, strict=True)]
        return torch.cat(means, 1), torch.cat(masks, 1).any(1)

    def forward(self, batch: Batch) -> Batch:
        streams = batch.views[self.view]
        text = streams["text"]
        if text.mask.is_cpu and text.present.all():  # a GPU would have to wait for the answer
            return batch
        inputs, has_inputs = self._means(batch, self.others)
        imputed = inputs @ self.down @ self.up + self.bias
        is_first = torch.arange(text.mask.shape[1], device=text.mask.device) == 0
        places = text.index == 1 if self.view == "tokens" else is_first
        filled = places & (has_inputs & ~text.present)[:, None]
        text = Stream(torch.where(filled[..., None], imputed[:, None], text.values), text.mask | filled, text.index)
        return replace(batch, views=batch.views | {self.view: streams | {"text": text}})

    @torch.no_grad()
    def fit(self, batches: Iterable[Batch]) -> None:
        input_rows = []
        text_rows = []
        for batch in batches:
            inputs, has_inputs = self._means(batch, self.others)
            texts, has_text = self._means(batch, ["text"])
            input_rows.append(inputs[has_inputs & has_text].cpu())
            text_rows.append(texts[has_inputs & has_text].cpu())
        inputs = torch.cat(input_rows)
        texts = torch.cat(text_rows)
        if not len(inputs):
            return
        down, up = reduced_rank_ridge(inputs - inputs.mean(0), texts - texts.mean(0))
        self.down.zero_()[:, : len(up)] = down
        self.up.zero_()[: len(up)] = up
        self.bias.copy_(texts.mean(0) - inputs.mean(0) @ down @ up)


def reduced_rank_ridge(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Fits centred inputs (N I) to centred targets (N T), and returns the weights' two factors (I R and R T)."""
    gram = (inputs @ inputs.T).double()
    penalty = (PENALTY * gram.diagonal().mean()).clamp(min=1e-6)
    dual = torch.linalg.solve(gram + penalty * torch.eye(len(gram)), targets.double())
    up = torch.linalg.svd(gram @ dual, full_matrices=False).Vh[:RANK]
    return inputs.T @ (dual @ up.T).float(), up.float()

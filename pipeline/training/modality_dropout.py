"""`train.modality_dropout`: training samples that lack a modality, so that a network does not lean on one."""

from dataclasses import replace

import torch

from models.common.batch import Batch, Stream


def _masked(stream: Stream, kept: torch.Tensor) -> Stream:
    mask = stream.mask & kept[:, None]
    return Stream(stream.values * mask[..., None], mask, stream.index)


def with_modalities_masked(batch: Batch, kept: dict[str, torch.Tensor]) -> Batch:
    """`kept` says, for some modalities, which of the samples keep them."""
    views = {
        view: streams | {modality: _masked(streams[modality], kept[modality]) for modality in kept}
        for view, streams in batch.views.items()
    }
    return replace(batch, views=views)


def with_modalities_dropped(batch: Batch, share: float, keep_text: bool = False) -> Batch:
    """Each sample keeps at least one of those that it has, and with `keep_text` that is its text."""
    streams = next(iter(batch.views.values()))
    present = torch.stack([stream.present for stream in streams.values()], 1)
    draws = torch.rand(present.shape, device=present.device) * present
    if keep_text and "text" in streams:
        draws[:, list(streams).index("text")] = 1
    is_highest = draws == draws.amax(1, keepdim=True)
    is_kept = (draws >= share) | is_highest | ~present
    return with_modalities_masked(batch, dict(zip(streams, is_kept.T, strict=True)))

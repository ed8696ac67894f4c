"""`train.impute_text`: a line whose text is taken away gets the text vector that its sound and picture suggest.

Under `train.keep_text` a network has never been without the text, and then only guesses. So a ridge regression of
low rank is fitted from the line's other mean vectors to its mean text vector. That needs no label.

B batch, N samples, I width of the other modalities together, T width of the text, R rank.
"""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor, nn

from models.common.batch import Batch, Stream
from models.common.layers import masked_mean

RANK = 64
PENALTY = 0.5  # times the inputs' total variance
MOST_SAMPLES = 1024  # that it is fitted on


def line_rows(view: str, stream: Stream) -> Tensor:
    """B L. An encoder of whole dialogues marks which rows are the line's."""
    return stream.where(1) if view == "tokens" else stream.mask


class TextImputation(nn.Module):
    """Reads and writes standardised features, in the `view` that holds the line."""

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
        """The line's mean vectors side by side, and whether it has any of them."""
        streams = [batch.views[self.view][modality] for modality in modalities]
        masks = [line_rows(self.view, stream) for stream in streams]
        means = [masked_mean(stream.values, mask) for stream, mask in zip(streams, masks, strict=True)]
        return torch.cat(means, 1), torch.cat(masks, 1).any(1)

    def forward(self, batch: Batch) -> Batch:
        streams = batch.views[self.view]
        text = streams["text"]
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
    """N I, N T, both centred -> I R, R T, whose product is the weights. R is at most `RANK`."""
    gram = (inputs @ inputs.T).double()
    penalty = (PENALTY * gram.diagonal().mean()).clamp(min=1e-6)
    dual = torch.linalg.solve(gram + penalty * torch.eye(len(gram)), targets.double())
    up = torch.linalg.svd(gram @ dual, full_matrices=False).Vh[:RANK]
    return inputs.T @ (dual @ up.T).float(), up.float()

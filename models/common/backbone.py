"""A pretrained text encoder that is trained with the model."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from models.common.batch import Batch


class Backbone(nn.Module):
    def __init__(self, encoder: Any, layers: list[int]) -> None:
        """`encoder` is a BERT-like model of `transformers`; the output is the mean of `layers`, as in the cache."""
        super().__init__()
        self.encoder, self.layers = encoder, layers
        self.embedding_width: int = encoder.get_input_embeddings().embedding_dim

    def forward(self, batch: Batch, shift: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """`shift` rewrites the embeddings before the first layer."""
        text = batch.views["tokens"]["text"]
        hooked = self.encoder.embeddings.register_forward_hook(lambda *call: shift(call[2])) if shift else nullcontext()
        with hooked:
            states = self.encoder(
                input_ids=batch.token_ids * text.mask,
                token_type_ids=text.index,
                attention_mask=text.mask,
                output_hidden_states=True,
            ).hidden_states
        return torch.stack([states[layer] for layer in self.layers]).mean(0)

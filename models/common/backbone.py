"""A pretrained text encoder that is trained with the model."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from models.common.batch import Batch
from models.common.layers import last_row


class Backbone(nn.Module):
    def __init__(self, encoder: Any, layers: list[int]) -> None:
        """Wraps a text model of `transformers`. The output is the mean of its `layers`, as in the cache."""
        super().__init__()
        self.encoder, self.layers = encoder, layers
        self.embedding_width: int = encoder.get_input_embeddings().embedding_dim
        self.has_segments = getattr(encoder.config, "type_vocab_size", 0) >= 2
        self.is_causal = any(getattr(module, "is_causal", False) is True for module in encoder.modules())

    def forward(self, batch: Batch, shift: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Encodes the dialogue's tokens (B L D). `shift` rewrites their embeddings before the first layer."""
        text = batch.views["tokens"]["text"]
        embeddings = getattr(self.encoder, "embeddings", None) or self.encoder.get_input_embeddings()
        segments = {"token_type_ids": text.index} if self.has_segments else {}
        hooked = embeddings.register_forward_hook(lambda *call: shift(call[2])) if shift else nullcontext()
        with hooked:
            states = self.encoder(
                input_ids=batch.token_ids * text.mask,
                attention_mask=text.mask,
                output_hidden_states=True,
                **segments,
            ).hidden_states
        trained = torch.stack([states[layer] for layer in self.layers]).mean(0)
        from_other_encoders = text.values[..., trained.shape[-1] :]
        return torch.cat([trained, from_other_encoders], -1)

    def summary(self, states: Tensor, batch: Batch) -> Tensor:
        """Returns the first token's state (B D), or the last where a token sees only those before it."""
        return last_row(states, batch.views["tokens"]["text"].mask) if self.is_causal else states[:, 0]

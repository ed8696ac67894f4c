"""Texts of about one length, padded into batches."""

from typing import Any

import numpy as np
import torch

from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.text import TextEncoder
from pipeline.encoders.text.subwords import Tokens

LENGTH_STEP = 8
TOKENS_PER_BATCH = 256


class PaddedText(TextEncoder):
    def __init__(self, plain: Any) -> None:
        self.plain = plain
        self.engine = plain.engine
        self.layers = plain.layers

    def tokenize(self, context: list[str] | None, utterance: list[str]) -> Tokens:
        return self.plain.tokenize(context, utterance)

    def length(self, tokens: Tokens) -> int:
        return min(max(1, -(-len(tokens.ids) // LENGTH_STEP)) * LENGTH_STEP, self.plain.positions)

    def batching(self, tokens: Tokens) -> tuple[object, int]:
        """Batches texts by their padded length. Those that fill it go apart, since they get another kernel."""
        length = self.length(tokens)
        return (length, len(tokens.ids) == length), max(1, TOKENS_PER_BATCH // length)

    def mask(self, present: torch.Tensor) -> torch.Tensor:
        return present

    def __call__(self, batch: list[Tokens]) -> list[np.ndarray]:
        ids, segments, present = (np.zeros((len(batch), self.length(batch[0])), np.int64) for _ in range(3))
        for row, tokens in enumerate(batch):
            count = len(tokens.ids)
            ids[row, :count] = tokens.ids
            segments[row, :count] = tokens.segments
            present[row, :count] = 1
        features = self.plain.features(ids, segments, self.mask(self.engine.tensor(present)))
        return [rows[: len(tokens.ids)] for rows, tokens in zip(features, batch, strict=True)]


class PaddedBert(PaddedText):
    """A mask in the attention's own shape is always applied, so all texts of one padded length can go together."""

    def __init__(self, plain: Any) -> None:
        super().__init__(plain)
        pack_linears(plain.model, self.engine, TOKENS_PER_BATCH)

    def batching(self, tokens: Tokens) -> tuple[object, int]:
        return self.length(tokens), super().batching(tokens)[1]

    def mask(self, present: torch.Tensor) -> torch.Tensor:
        bias = torch.zeros_like(present, dtype=self.engine.dtype)
        return bias.masked_fill(present == 0, -torch.inf)[:, None, None]

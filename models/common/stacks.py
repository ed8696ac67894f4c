"""The two transformers that the rivals build on, MulT's and HKT's, and the way into them.

B batch, L subwords, D width.
"""

import math

import torch
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import Attention, SelfAttention, last_row, start_small, with_positions
from models.common.rival_configs import TransformerConfig

LEARNED_POSITIONS = 512  # any later row shares the last one


def feed_forward(inputs: int, hidden: int, outputs: int, config: TransformerConfig) -> nn.Sequential:
    activation = nn.GELU() if config.old_layout else nn.ReLU()
    return nn.Sequential(nn.Linear(inputs, hidden), activation, nn.Dropout(config.dropout), nn.Linear(hidden, outputs))


class Embedding(nn.Module):
    """Brings each modality to one width by a convolution over time, and marks it as context or utterance."""

    def __init__(
        self, inputs: dict[str, int], config: TransformerConfig, kernels: dict[str, int] | None = None
    ) -> None:
        """Builds a convolution for each modality. One that `kernels` leaves out is projected row by row."""
        super().__init__()
        self.adds_positions = config.old_layout
        self.projections = nn.ModuleDict()
        for modality, size in inputs.items():
            kernel = (kernels or {}).get(modality, 1)
            self.projections[modality] = nn.Conv1d(size, config.width, kernel, padding="same")
        self.roles = nn.Embedding(2, config.width)

    def forward(self, streams: Streams) -> Streams:
        embedded = {}
        for modality, project in self.projections.items():
            stream = streams[modality]
            x = stream.values * stream.mask[..., None]
            x = project(x.mT).mT + self.roles(stream.index)
            if self.adds_positions:
                x = with_positions(x)
            embedded[modality] = stream.holding(x)
        return embedded


class PreNormBlock(nn.Module):
    def __init__(self, width: int, config: TransformerConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, config.heads)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), feed_forward(width, 4 * width, width, config))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, source: Tensor | None, mask: Tensor) -> Tensor:
        queries = self.norm(x)
        keys = queries if source is None else self.norm(source)
        x = x + self.dropout(self.attention(queries, keys, mask))
        return x + self.dropout(self.feed_forward(x))


class PreNormStack(nn.Module):
    """MulT's transformer, which scales its inputs by the root of the width and adds sinusoidal positions."""

    def __init__(self, width: int, depth: int, config: TransformerConfig, causal: bool = True) -> None:
        """Builds the stack. With `causal`, a row reads no later row, in its own modality or in another."""
        super().__init__()
        self.adds_positions = not config.old_layout
        self.causal = causal and not config.old_layout
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = nn.ModuleList(PreNormBlock(width, config) for _ in range(depth))
        self.norm = nn.LayerNorm(width)

    def _positioned(self, x: Tensor) -> Tensor:
        if not self.adds_positions:
            return x
        return self.dropout(with_positions(x * math.sqrt(x.shape[-1])))

    def _readable(self, mask: Tensor) -> Tensor:
        """Returns which keys each row may read (B L L), or the mask itself where every row reads the same."""
        if not self.causal:
            return mask
        return mask[:, None].expand(-1, mask.shape[1], -1).tril()


class Transformer(PreNormStack):
    """A stack in which every layer reads the same low-level `source`. Without one, it is self-attention."""

    def forward(self, stream: Stream, source: Stream | None = None) -> Stream:
        x = self._positioned(stream.values)
        keys = None if source is None else self._positioned(source.values)
        mask = self._readable((source or stream).mask)
        for block in self.blocks:
            x = block(x, keys, mask)
        return stream.holding(self.norm(x))


class Summary(PreNormStack):
    """A self-attention stack that returns only the last row. Its top layer computes no other."""

    def forward(self, stream: Stream) -> Tensor:
        x = self._positioned(stream.values)
        mask = self._readable(stream.mask)
        *lower, top = self.blocks
        for block in lower:
            x = block(x, None, mask)
        last = top(last_row(x, stream.mask)[:, None], x, stream.mask)
        return self.norm(last[:, 0]) * stream.present[:, None]


class PostNormBlock(nn.Module):
    def __init__(self, width: int, heads: int, config: TransformerConfig) -> None:
        super().__init__()
        self.attend = SelfAttention(width, heads, config.dropout)
        self.feed_forward = feed_forward(width, 4 * width, width, config)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attend(x, mask)
        return self.norm(x + self.dropout(self.feed_forward(x)))


class PostNormEncoder(nn.Module):
    """HKT's transformer, with learned positions and a second residual connection around each whole block."""

    def __init__(self, width: int, heads: int, depth: int, config: TransformerConfig) -> None:
        super().__init__()
        self.positions = nn.Embedding(LEARNED_POSITIONS, width)
        start_small(self.positions.weight)  # the authors' are pretrained; random ones would drown the features
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(PostNormBlock(width, heads, config) for _ in range(depth))

    def forward(self, stream: Stream) -> Stream:
        positions = torch.arange(stream.mask.shape[1], device=stream.mask.device).clamp(max=LEARNED_POSITIONS - 1)
        x = self.norm(stream.values + self.positions(positions))
        for block in self.blocks:
            x = x + block(x, stream.mask)
        return stream.holding(x)


def nonverbal_encoder(depth: int, config: TransformerConfig) -> nn.Module:
    """Builds the encoder of sound or pictures that HKT and PS2RI use. It maps a stream to a stream."""
    if config.old_layout:
        return Transformer(config.width, depth, config)
    return PostNormEncoder(config.width, config.heads, depth, config)

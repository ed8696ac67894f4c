"""MISA, from "MISA: Modality-Invariant and -Specific Representations for Multimodal Sentiment Analysis".

B batch, M modalities, D width.

The fusion's feed-forward layer and a decoder for each modality follow the authors' code.

Departures: text is the mean of the context's cached states beside the mean of the utterance's; audio and video, marked
as context or utterance, pass one bidirectional LSTM layer, not two; the fusion and the classifier use GELU.
"""

from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Targets
from models.common.layers import Bidirectional, SelfAttention, close_gaps, last_row, masked_mean, mlp
from models.misa import Config

MOMENTS = 5


def central_moment_discrepancy(a: Tensor, b: Tensor) -> Tensor:
    """Between two batches of values in 0..1."""
    gaps = [a.mean(0) - b.mean(0)]
    gaps += [((a - a.mean(0)) ** k).mean(0) - ((b - b.mean(0)) ** k).mean(0) for k in range(2, MOMENTS + 1)]
    return torch.stack(gaps).norm(dim=1).sum()


def overlap(a: Tensor, b: Tensor) -> Tensor:
    """The soft orthogonality constraint, on centred rows of unit length."""
    a, b = (F.normalize(x - x.mean(0), dim=1, eps=1e-6) for x in (a, b))
    return (a.T @ b).square().mean()


class MeanText(nn.Module):
    def __init__(self, inputs: int, with_roles: bool) -> None:
        super().__init__()
        self.with_roles = with_roles
        self.width = 2 * inputs if with_roles else inputs

    def forward(self, stream: Stream) -> Tensor:
        parts = [stream.where(0), stream.where(1)] if self.with_roles else [stream.mask]
        return torch.cat([masked_mean(stream.values, part) for part in parts], -1)


class EndStates(nn.Module):
    def __init__(self, inputs: int, width: int, with_roles: bool) -> None:
        super().__init__()
        self.width = width
        self.roles = nn.Embedding(2, inputs) if with_roles else None
        self.lstm = Bidirectional(nn.LSTM, inputs, width // 2)

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        rows = stream.values if self.roles is None else stream.values + self.roles(stream.index)
        ahead, back = self.lstm(rows, stream.mask).chunk(2, -1)
        return torch.cat([last_row(ahead, stream.mask), back[:, 0]], -1)


class FeedForward(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mlp = mlp(config.width, config.ffn_width, config.width, config.dropout)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.mlp(x)))


class OwnDecoders(nn.Module):
    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.decoders = nn.ModuleList(nn.Linear(width, width) for _ in range(count))

    def forward(self, h: Tensor) -> Tensor:
        """B M D -> B M D"""
        return torch.stack([decode(h[:, i]) for i, decode in enumerate(self.decoders)], 1)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config, width, count = config, config.width, len(dims.widths)
        self.encoders = nn.ModuleDict()
        for m, size in dims.widths.items():
            summary = MeanText(size, config.roles) if m == "text" else EndStates(size, width, config.roles)
            self.encoders[m] = nn.Sequential(summary, nn.Linear(summary.width, width), nn.ReLU(), nn.LayerNorm(width))
        self.shared = nn.Linear(width, width)
        self.private = nn.ModuleList(nn.Linear(width, width) for _ in range(count))
        self.decoder = OwnDecoders(width, count) if config.own_decoders else nn.Linear(width, width)
        self.fusion = SelfAttention(width, config.heads, config.dropout)
        self.feed_forward = FeedForward(config) if config.ffn_width else nn.Identity()
        self.classifier = mlp(2 * count * width, count * width, dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        u = torch.stack([encode(batch.views["tokens"][m]) for m, encode in self.encoders.items()], 1)
        shared = self.shared(u).sigmoid()
        private = torch.stack([encode(u[:, i]) for i, encode in enumerate(self.private)], 1).sigmoid()
        rows = torch.cat([shared, private], 1)
        attended = self.fusion(rows, torch.ones_like(rows[..., 0], dtype=torch.bool))
        fused = self.feed_forward(attended).flatten(1)
        internals = {"u": u, "shared": shared, "private": private, "decoded": self.decoder(shared + private)}
        return Output(self.classifier(fused), fused, internals={name: x.float() for name, x in internals.items()})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        shared, private = output.internals["shared"].unbind(1), output.internals["private"].unbind(1)
        pairs = list(combinations(shared, 2))
        similarity = sum(central_moment_discrepancy(a, b) for a, b in pairs) / max(len(pairs), 1)
        difference = sum(overlap(a, b) for a, b in [*zip(shared, private, strict=True), *combinations(private, 2)])
        return (
            task_loss(output.logits, targets)
            + self.config.similarity_weight * similarity
            + self.config.difference_weight * difference
            + self.config.reconstruction_weight * F.mse_loss(output.internals["decoded"], output.internals["u"])
        )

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
    """Measures how far apart two batches of values from 0 to 1 are distributed."""
    gaps = [a.mean(0) - b.mean(0)]
    gaps += [((a - a.mean(0)) ** k).mean(0) - ((b - b.mean(0)) ** k).mean(0) for k in range(2, MOMENTS + 1)]
    return torch.stack(gaps).norm(dim=1).sum()


def overlap(a: Tensor, b: Tensor) -> Tensor:
    """The soft orthogonality constraint, on centred rows of unit length."""
    a = F.normalize(a - a.mean(0), dim=1, eps=1e-6)
    b = F.normalize(b - b.mean(0), dim=1, eps=1e-6)
    return (a.T @ b).square().mean()


class MeanText(nn.Module):
    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.is_one_mean = config.old_text_mean
        self.width = inputs if self.is_one_mean else 2 * inputs

    def forward(self, stream: Stream) -> Tensor:
        if self.is_one_mean:
            return masked_mean(stream.values, stream.mask)
        context = masked_mean(stream.values, stream.where(0))
        utterance = masked_mean(stream.values, stream.where(1))
        return torch.cat([context, utterance], -1)


class EndStates(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.roles = nn.Embedding(2, inputs)
        self.lstm = Bidirectional(nn.LSTM, inputs, width // 2)

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        states = self.lstm(stream.values + self.roles(stream.index), stream.mask)
        ahead, back = states.chunk(2, -1)
        return torch.cat([last_row(ahead, stream.mask), back[:, 0]], -1)


class FeedForward(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mlp = mlp(config.width, config.ffn_width, config.width, config.dropout)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.dropout(self.mlp(x)))


def each_modality(layers: nn.ModuleList, x: Tensor) -> Tensor:
    """Applies each modality's own layer: B M D -> B M D"""
    return torch.stack([layer(x[:, number]) for number, layer in enumerate(layers)], 1)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config = config
        width = config.width
        count = len(dims.widths)
        self.encoders = nn.ModuleDict()
        for m, size in dims.widths.items():
            summary = MeanText(size, config) if m == "text" else EndStates(size, width)
            self.encoders[m] = nn.Sequential(summary, nn.Linear(summary.width, width), nn.ReLU(), nn.LayerNorm(width))
        self.shared = nn.Linear(width, width)
        self.private = nn.ModuleList(nn.Linear(width, width) for _ in range(count))
        self.decoders = nn.ModuleList(nn.Linear(width, width) for _ in range(count))
        self.fusion = SelfAttention(width, config.heads, config.dropout)
        self.feed_forward = nn.Identity() if config.old_fusion else FeedForward(config)
        self.classifier = mlp(2 * count * width, count * width, dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        encoded = torch.stack([encode(batch.views["tokens"][m]) for m, encode in self.encoders.items()], 1)
        shared = self.shared(encoded).sigmoid()
        private = each_modality(self.private, encoded).sigmoid()
        rows = torch.cat([shared, private], 1)
        attended = self.fusion(rows, torch.ones_like(rows[..., 0], dtype=torch.bool))
        fused = self.feed_forward(attended).flatten(1)
        decoded = each_modality(self.decoders, shared + private)
        internals = {"encoded": encoded, "shared": shared, "private": private, "decoded": decoded}
        return Output(self.classifier(fused), fused, internals={name: x.float() for name, x in internals.items()})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        shared = output.internals["shared"].unbind(1)
        private = output.internals["private"].unbind(1)
        similar_pairs = list(combinations(shared, 2))
        different_pairs = [*zip(shared, private, strict=True), *combinations(private, 2)]
        similarity = sum(central_moment_discrepancy(a, b) for a, b in similar_pairs) / max(len(similar_pairs), 1)
        difference = sum(overlap(a, b) for a, b in different_pairs)
        reconstruction = F.mse_loss(output.internals["decoded"], output.internals["encoded"])
        return (
            task_loss(output.logits, targets)
            + self.config.similarity_weight * similarity
            + self.config.difference_weight * difference
            + self.config.reconstruction_weight * reconstruction
        )

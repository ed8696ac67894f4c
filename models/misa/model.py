"""MISA, from "MISA: Modality-Invariant and -Specific Representations for Multimodal Sentiment Analysis".

B batch, M modalities, D width.

Departures: text is the mean of the cached dialogue states; audio and video pass one bidirectional LSTM layer.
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
    def forward(self, stream: Stream) -> Tensor:
        return masked_mean(stream.values, stream.mask)


class EndStates(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = Bidirectional(nn.LSTM, inputs, width // 2)

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        ahead, back = self.lstm(stream.values, stream.mask).chunk(2, -1)
        return torch.cat([last_row(ahead, stream.mask), back[:, 0]], -1)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config, width, count = config, config.width, len(dims.widths)
        self.encoders = nn.ModuleDict()
        for m, size in dims.widths.items():
            summary, size = (MeanText(), size) if m == "text" else (EndStates(size, width), width)
            self.encoders[m] = nn.Sequential(summary, nn.Linear(size, width), nn.ReLU(), nn.LayerNorm(width))
        self.shared = nn.Linear(width, width)
        self.private = nn.ModuleList(nn.Linear(width, width) for _ in range(count))
        self.decoder = nn.Linear(width, width)
        self.fusion = SelfAttention(width, config.heads, config.dropout)
        self.classifier = mlp(2 * count * width, count * width, dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        u = torch.stack([encode(batch.views["tokens"][m]) for m, encode in self.encoders.items()], 1)
        shared = self.shared(u).sigmoid()
        private = torch.stack([encode(u[:, i]) for i, encode in enumerate(self.private)], 1).sigmoid()
        rows = torch.cat([shared, private], 1)
        fused = self.fusion(rows, torch.ones_like(rows[..., 0], dtype=torch.bool)).flatten(1)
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

"""What DMD and DLF share: each modality as a common part and a part of its own, and a small head on each.

B batch, L subwords, M modalities, D width.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import DecouplingConfig
from models.common.batch import Stream, Streams
from models.common.layers import last_row, masked_mean, mean_of_known, mlp
from models.common.stacks import Transformer

GEOMETRY_WEIGHT = 0.1  # of the margin and orthogonality terms, beside the two reconstructions


class Head(nn.Module):
    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.hidden, self.out = mlp(width, width, width, dropout), nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The representation, and its logits."""
        x = x + self.hidden(x)
        return x, self.out(x)


class Summary(nn.Module):
    """The last row of a self-attention."""

    def __init__(self, width: int, depth: int, config: DecouplingConfig) -> None:
        super().__init__()
        self.attend = Transformer(width, depth, config)

    def forward(self, stream: Stream) -> Tensor:
        return last_row(self.attend(stream.values, None, stream.mask), stream.mask)


class Decoupling(nn.Module):
    def __init__(self, modalities: list[str], width: int, encoder: Callable[[], nn.Module]) -> None:
        """`encoder` makes a module from a stream to B L D."""
        super().__init__()
        self.common, self.own = encoder(), nn.ModuleDict({m: encoder() for m in modalities})
        self.decoders = nn.ModuleDict({m: nn.Linear(2 * width, width, bias=False) for m in modalities})

    def forward(self, streams: Streams) -> tuple[Streams, Streams, dict[str, Tensor]]:
        """The common parts, the own parts, and what `decoupling_loss` reads."""
        common = {m: stream.holding(self.common(stream)) for m, stream in streams.items()}
        own = {m: stream.holding(self.own[m](stream)) for m, stream in streams.items()}
        errors = []
        for m, stream in streams.items():
            shared, private = common[m].values, own[m].values
            rebuilt = self.decoders[m](torch.cat([private, shared], -1))
            cycled = self.own[m](stream.holding(rebuilt))
            squares = (rebuilt - stream.values).float().square() + (cycled - private).float().square()
            overlap = F.cosine_similarity(private.float(), shared.float(), -1).relu()
            errors.append(mean_of_known(squares.mean(-1) + GEOMETRY_WEIGHT * overlap, stream.mask))
        internals = {
            "decoupling": torch.stack(errors).sum(),
            "common": torch.stack([masked_mean(s.values, s.mask) for s in common.values()], 1).float(),
            "present": torch.stack([s.present for s in streams.values()], 1),
        }
        return common, own, internals


def margin_loss(vectors: Tensor, labels: Tensor, present: Tensor, margin: float) -> Tensor:
    """B M D, B, B M. A vector should be nearer to those of its label, in any modality, than to those of another."""
    unit, there = F.normalize(vectors.flatten(0, 1), dim=-1), present.flatten()
    labels = labels.repeat_interleave(vectors.shape[1])
    cosines, alike = unit @ unit.T, labels[:, None] == labels
    pairs = there[:, None] & there & ~torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    triplets = (pairs & alike)[:, :, None] & (pairs & ~alike)[:, None]
    return mean_of_known((margin - cosines[:, :, None] + cosines[:, None]).relu(), triplets)


def decoupling_loss(internals: dict[str, Tensor], labels: Tensor, config: DecouplingConfig) -> Tensor:
    groups = labels.round() if labels.is_floating_point() else labels
    margin = margin_loss(internals["common"], groups, internals["present"], config.margin)
    return config.decoupling_weight * (internals["decoupling"] + GEOMETRY_WEIGHT * margin)


class Ensemble(nn.Module):
    """The answer, from the summaries of the own parts and those of the common parts."""

    def __init__(self, widths: list[int], outputs: int, dropout: float) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(width, width) for width in widths)
        self.head = Head(sum(widths), outputs, dropout)

    def forward(self, summaries: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self.head(torch.cat([gate(x).sigmoid() for gate, x in zip(self.gates, summaries, strict=True)], -1))

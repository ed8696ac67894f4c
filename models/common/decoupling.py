"""What DMD and DLF share: each modality as a common part and a specific part, and a small head on each.

B batch, L subwords, M modalities, D width.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Streams, Targets
from models.common.layers import masked_mean, mean_of_known
from models.common.rival_configs import DecouplingConfig
from models.common.stacks import feed_forward

GEOMETRY_WEIGHT = 0.1  # of the margin and orthogonality terms, beside the two reconstructions


class Head(nn.Module):
    def __init__(self, width: int, outputs: int, config: DecouplingConfig) -> None:
        super().__init__()
        self.hidden = feed_forward(width, width, width, config)
        self.out = nn.Linear(width, outputs)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the representation, and its logits."""
        x = x + self.hidden(x)
        return x, self.out(x)


class Decoupling(nn.Module):
    def __init__(self, modalities: list[str], width: int, encoder: Callable[[], nn.Module]) -> None:
        """Builds the common and the specific encoders by calling `encoder`. Each maps a stream to a stream."""
        super().__init__()
        self.common = encoder()
        self.specific = nn.ModuleDict({m: encoder() for m in modalities})
        self.decoders = nn.ModuleDict({m: nn.Linear(2 * width, width, bias=False) for m in modalities})

    def forward(self, streams: Streams) -> tuple[Streams, Streams, dict[str, Tensor]]:
        """Returns the common parts, the specific parts, and what `decoupling_loss` reads."""
        common = {m: self.common(stream) for m, stream in streams.items()}
        specific = {m: self.specific[m](stream) for m, stream in streams.items()}
        errors = []
        for m, stream in streams.items():
            rebuilt = self.decoders[m](torch.cat([specific[m].values, common[m].values], -1))
            cycled = self.specific[m](stream.holding(rebuilt)).values
            reconstruction = (rebuilt - stream.values).float().square().mean(-1)
            cycle = (cycled - specific[m].values).float().square().mean(-1)
            overlap = F.cosine_similarity(specific[m].values.float(), common[m].values.float(), -1).relu()
            errors.append(mean_of_known(reconstruction + cycle + GEOMETRY_WEIGHT * overlap, stream.mask))
        internals = {
            "decoupling": torch.stack(errors).sum(),
            "common": torch.stack([masked_mean(part.values, part.mask) for part in common.values()], 1).float(),
            "present": torch.stack([stream.present for stream in streams.values()], 1),
        }
        return common, specific, internals


def margin_loss(vectors: Tensor, labels: Tensor, present: Tensor, margin: float) -> Tensor:
    """Asks each vector (B M D) to be nearer to those of its label, in any modality, than to those of another."""
    unit = F.normalize(vectors.flatten(0, 1), dim=-1)
    cosines = unit @ unit.T
    labels = labels.repeat_interleave(vectors.shape[1])
    same_label = labels[:, None] == labels
    present = present.flatten()
    pairs = present[:, None] & present & ~torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    triplets = (pairs & same_label)[:, :, None] & (pairs & ~same_label)[:, None]
    return mean_of_known((margin - cosines[:, :, None] + cosines[:, None]).relu(), triplets)


def decoupling_loss(internals: dict[str, Tensor], targets: Targets, config: DecouplingConfig) -> Tensor:
    margin = margin_loss(internals["common"], targets.groups, internals["present"], config.margin)
    return config.decoupling_weight * (internals["decoupling"] + GEOMETRY_WEIGHT * margin)


class Ensemble(nn.Module):
    """Answers from the summaries of the specific parts and those of the common parts."""

    def __init__(self, widths: list[int], outputs: int, config: DecouplingConfig) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(width, width) for width in widths)
        self.head = Head(sum(widths), outputs, config)

    def forward(self, summaries: list[Tensor]) -> tuple[Tensor, Tensor]:
        gated = [gate(summary).sigmoid() for gate, summary in zip(self.gates, summaries, strict=True)]
        return self.head(torch.cat(gated, -1))

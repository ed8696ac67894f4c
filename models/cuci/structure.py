"""Stage 1: context-utterance structure encoding (section 3.3)."""

import copy
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Stream
from models.common.layers import Attention, masked_mean, mean_of_known, mlp, with_positions
from models.common.packing import Layout, Packed
from models.cuci import Config

CONTEXT, UTTERANCE = 0, 1


def relation(anchor: Stream) -> Tensor:
    """Returns r = [h_c; h_u; h_c - h_u], from the means of the context and of the utterance."""
    context, utterance = (masked_mean(anchor.values, anchor.where(part)) for part in (CONTEXT, UTTERANCE))
    return torch.cat([context, utterance, context - utterance], -1)


def gate_loss(routing: Tensor, present: Tensor, prior: Tensor, bias_weight: float) -> Tensor:
    """The routers' loss, Eq. 2. `routing` (B R) and `prior` (B) are logits. An absent modality does not count."""
    routing = routing.float()
    target = prior.float().detach().sigmoid()[:, None].expand_as(routing)
    agreement = F.binary_cross_entropy_with_logits(routing, target, reduction="none")
    return ((agreement + bias_weight * (routing.sigmoid() - 0.5) ** 2) * present).sum(1).mean()


def prior_loss(prior: Tensor, sarcasm: Tensor) -> Tensor:
    losses = F.binary_cross_entropy_with_logits(prior.float(), 1 - sarcasm.nan_to_num(), reduction="none")
    return mean_of_known(losses, ~sarcasm.isnan())


class SelfAttention(nn.Module):
    """LayerNorm(x + Attention(x)), within each sample of a layout."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.dropout, self.norm = nn.Dropout(config.dropout), nn.LayerNorm(config.width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        return self.norm(x + layout.dropped(self.dropout, self.attention(x, x, layout.sees(layout))))


class SingleExpert(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.expert = mlp(config.width, config.ffn_width, config.width)

    def forward(self, x: Tensor, layout: Layout, guide: Tensor) -> tuple[Tensor, Tensor]:
        return self.expert(x), guide.new_zeros(len(guide), 0)


class DualExperts(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.consistent = mlp(config.width, config.ffn_width, config.width)
        self.discrepant = copy.deepcopy(self.consistent)
        self.router = nn.Linear(2 * config.width, 1)

    def forward(self, x: Tensor, layout: Layout, guide: Tensor) -> tuple[Tensor, Tensor]:
        logit = self.router(torch.cat([layout.mean(x), guide], -1))
        rho = layout.spread(logit.sigmoid())
        return rho * self.consistent(x) + (1 - rho) * self.discrepant(x), logit  # Eq. 1


class EncoderLayer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = SelfAttention(config)
        self.experts = (DualExperts if config.dual_experts else SingleExpert)(config)
        self.dropout, self.norm = nn.Dropout(config.dropout), nn.LayerNorm(config.width)

    def forward(self, x: Tensor, layout: Layout, guide: Tensor) -> tuple[Tensor, Tensor]:
        x = self.attention(x, layout)
        update, logit = self.experts(x, layout, guide)
        return self.norm(x + layout.dropped(self.dropout, update)), logit


class NonverbalEncoder(nn.Module):
    def __init__(self, config: Config, depth: int) -> None:
        super().__init__()
        self.guide = nn.Linear(3 * config.width, config.width) if config.dual_experts else nn.Identity()
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(depth))

    def forward(self, stream: Packed, positions: Tensor, r: Tensor) -> tuple[Packed, Tensor]:
        x, guide, logits = with_positions(stream.values, positions), self.guide(r), []
        for layer in self.layers:
            x, logit = layer(x, stream.layout, guide)
            logits.append(logit)
        return stream.holding(x), torch.cat(logits, 1)


class Projection(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, width)

    def forward(self, stream: Packed) -> Packed:
        return stream.holding(self.linear(stream.values))


class ProjectionWithRoles(Projection):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width)
        self.roles = nn.Embedding(2, width)

    def forward(self, stream: Packed) -> Packed:
        return stream.holding(self.linear(stream.values) + self.roles(stream.index))


class Encoded(NamedTuple):
    streams: dict[str, Packed]
    routing: dict[str, Tensor]  # of each nonverbal modality: the routers' logits, B layers


class Branch(nn.Module):
    """The primary or the structure-preserving branch."""

    def __init__(self, config: Config, widths: dict[str, int]) -> None:
        super().__init__()
        projection = ProjectionWithRoles if config.role_embeddings else Projection
        depths = {"audio": config.audio_layers, "video": config.video_layers}
        self.projections = nn.ModuleDict({m: projection(width, config.width) for m, width in widths.items()})
        self.encoders = nn.ModuleDict({m: NonverbalEncoder(config, depths[m]) for m in widths if m in depths})

    def project(self, streams: dict[str, Packed]) -> dict[str, Packed]:
        return {m: projection(streams[m]) for m, projection in self.projections.items()}

    def forward(self, projected: dict[str, Packed], positions: dict[str, Tensor], r: Tensor) -> Encoded:
        streams = dict(projected)
        routing = {}
        for modality, encoder in self.encoders.items():
            streams[modality], routing[modality] = encoder(projected[modality], positions[modality], r)
        return Encoded(streams, routing)

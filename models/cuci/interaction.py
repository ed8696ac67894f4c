"""Stage 3: cue-guided multimodal interaction (section 3.5)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import Attention, masked_max, masked_mean, masked_softmax
from models.common.packing import Packed
from models.cuci import Config
from models.cuci.structure import CONTEXT, UTTERANCE, SelfAttention


class Guided(nn.Module):
    """Eq. 9. Attention over the one guidance token always weighs it 1, which leaves the value and output maps."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(config.width, config.width), nn.Linear(config.width, config.width))
        self.dropout, self.norm = nn.Dropout(config.dropout), nn.LayerNorm(config.width)
        self.refine = SelfAttention(config)

    def forward(self, stream: Packed, guidance: Tensor) -> Packed:
        guided = self.norm(stream.values + stream.layout.spread(self.dropout(self.read(guidance))))
        return stream.holding(stream.values + self.refine(guided, stream.layout))


class Unguided(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.refine = SelfAttention(config)

    def forward(self, stream: Packed, guidance: None) -> Packed:
        return stream.holding(stream.values + self.refine(stream.values, stream.layout))


class CrossModal(nn.Module):
    def __init__(self, config: Config, others: list[str]) -> None:
        super().__init__()
        self.readers = nn.ModuleDict({m: Attention(config.width, config.heads) for m in others})
        self.gate = nn.Linear(2 * config.width, config.width) if len(others) == 2 else None
        self.refine = SelfAttention(config)

    def forward(self, stream: Packed, streams: dict[str, Packed]) -> Packed:
        r = [  # Eq. 10, 11
            read(stream.values, streams[m].values, stream.layout.sees(streams[m].layout))
            for m, read in self.readers.items()
        ]
        mixed = r[0]
        if self.gate is not None:
            beta = self.gate(torch.cat(r, -1)).sigmoid()
            mixed = beta * r[0] + (1 - beta) * r[1]  # Eq. 12
        return stream.holding(stream.values + self.refine(mixed, stream.layout))  # Eq. 13


class InteractionLayer(nn.Module):
    def __init__(self, config: Config, modalities: list[str]) -> None:
        super().__init__()
        self.guides = nn.ModuleDict({m: (Guided if config.guidance else Unguided)(config) for m in modalities})
        others = {m: [other for other in modalities if other != m] for m in modalities}
        self.crossings = nn.ModuleDict({m: CrossModal(config, others[m]) for m in modalities if others[m]})

    def forward(self, streams: dict[str, Packed], guidance: Tensor | None) -> dict[str, Packed]:
        guided = {m: guide(streams[m], guidance) for m, guide in self.guides.items()}
        return guided | {m: cross(guided[m], guided) for m, cross in self.crossings.items()}


class EqualAggregation(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.pool = masked_max if config.pooling == "max" else masked_mean
        self.apart = config.pool_over == "parts"
        self.width = 2 * config.width if self.apart else config.width

    def summary(self, stream: Stream) -> Tensor:
        masks = [stream.where(CONTEXT), stream.where(UTTERANCE)] if self.apart else [stream.mask]
        return torch.cat([self.pool(stream.values, mask) for mask in masks], -1)

    def scores(self, summaries: Tensor) -> Tensor:
        return summaries.new_zeros(summaries.shape[:2])

    def forward(self, streams: Streams) -> tuple[Tensor, Tensor]:
        summaries = torch.stack([self.summary(stream) for stream in streams.values()], 1)
        present = torch.stack([stream.present for stream in streams.values()], 1)
        alpha = masked_softmax(self.scores(summaries), present)  # Eq. 14
        return (alpha[..., None] * summaries).sum(1), alpha  # Eq. 15


class AdaptiveAggregation(EqualAggregation):
    def __init__(self, config: Config, modalities: int) -> None:
        super().__init__(config)
        self.scorers = nn.ModuleList(nn.Linear(self.width, 1) for _ in range(modalities))

    def scores(self, summaries: Tensor) -> Tensor:
        summaries = F.layer_norm(summaries, summaries.shape[-1:])  # raw maxima are large enough to saturate Eq. 14
        return torch.cat([score(summaries[:, i]) for i, score in enumerate(self.scorers)], 1)

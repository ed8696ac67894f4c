"""Stage 2: the global-local interpretation cue (section 3.4)."""

from itertools import combinations

import torch
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import Attention, Bidirectional, close_gaps, masked_max, masked_mean
from models.cuci import Config
from models.cuci.structure import CONTEXT, UTTERANCE


class LocalSummary(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru = Bidirectional(nn.GRU, width, width // 2)
        self.gate = nn.Conv1d(width, width, kernel_size=3, padding=1)
        self.fuse_gate = nn.Linear(2 * width, 2 * width)
        self.fuse = nn.Linear(2 * width, width)
        self.shared_space = nn.Linear(width, width, bias=False)

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        states = self.gru(stream.values, stream.mask)
        gated = states * self.gate(states.mT).mT.sigmoid()  # Eq. 3
        both = torch.cat([stream.values, gated], -1)
        return self.shared_space(masked_max(self.fuse(both * self.fuse_gate(both).sigmoid()), stream.mask))  # Eq. 4


class LocalCue(nn.Module):
    def __init__(self, config: Config, modalities: list[str]) -> None:
        super().__init__()
        pairs = [(i, j) for i, j in combinations(modalities, 2) if i[0] + j[0] in config.pairs]
        self.groups: list[tuple[str, ...]] = [*pairs] or [tuple(modalities)]
        used = [m for m in modalities if any(m in group for group in self.groups)]
        self.summaries = nn.ModuleDict({m: LocalSummary(config.width) for m in used})
        self.norms = nn.ModuleList(nn.LayerNorm([len(group), config.width]) for group in self.groups)
        self.width = config.width * sum(map(len, self.groups))

    def forward(self, streams: Streams) -> Tensor:
        z = {m: summary(streams[m]) for m, summary in self.summaries.items()}
        stacks = [torch.stack([z[m] for m in group], 1) for group in self.groups]
        return torch.cat([norm(pair).flatten(1) for norm, pair in zip(self.norms, stacks, strict=True)], -1)  # Eq. 5


class GlobalCue(nn.Module):
    def __init__(self, config: Config, modalities: list[str]) -> None:
        super().__init__()
        self.anchor, self.width = modalities[0], config.width
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.readers = nn.ModuleDict({m: Attention(config.width, config.heads) for m in modalities})
        self.out = nn.Linear(len(modalities) * config.width, config.width, bias=False)

    def forward(self, streams: Streams) -> Tensor:
        anchor = streams[self.anchor]
        q = self.query(masked_mean(anchor.values, anchor.where(CONTEXT)))[:, None]
        g = [read(q, streams[m].values, streams[m].where(UTTERANCE)) for m, read in self.readers.items()]  # Eq. 6
        return self.out(torch.cat(g, -1).squeeze(1))


class Cue(nn.Module):
    def __init__(self, config: Config, modalities: list[str]) -> None:
        super().__init__()
        parts: list[LocalCue | GlobalCue] = [LocalCue(config, modalities)] if config.local_cue else []
        parts += [GlobalCue(config, modalities)] if config.global_cue else []
        self.parts = nn.ModuleList(parts)
        self.guidance = nn.Linear(sum(part.width for part in parts), config.width)

    def forward(self, streams: Streams) -> Tensor:
        return self.guidance(torch.cat([part(streams) for part in self.parts], -1))  # Eq. 7, 8

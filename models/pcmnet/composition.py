"""Step 4: graphs over the utterance, whose cross-modal edges weigh contradiction."""

import torch
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import masked_mean, on_filled
from models.pcmnet import Config
from models.pcmnet.atomic import contradiction

Sides = list[tuple[Tensor, Tensor]]  # for each key modality k: h_T(k) and h_k


def normalised(adjacency: Tensor) -> Tensor:
    """Normalises an adjacency matrix by its degrees: D^-1/2 A D^-1/2"""
    scale = adjacency.sum(-1).clamp(min=1e-6).rsqrt()
    return scale[:, :, None] * adjacency * scale[:, None]


class Graph(nn.Module):
    def __init__(self, config: Config, parts: int, depth: int) -> None:
        super().__init__()
        self.window = config.window
        self.types = nn.Parameter(0.02 * torch.randn(parts, config.width))
        self.alpha_mac = nn.Parameter(torch.tensor(0.0))
        self.convolutions = nn.ModuleList(nn.Linear(config.width, config.width) for _ in range(depth))

    def adjacency(self, parts: list[Stream], polarities: list[Tensor]) -> Tensor:
        mask, step = torch.cat([part.mask for part in parts], 1), torch.cat([part.index for part in parts], 1)
        kind = torch.cat([torch.full_like(part.index[0], i) for i, part in enumerate(parts)])
        p = torch.cat(polarities, 1)
        across = self.alpha_mac.sigmoid() * contradiction(p, p).clamp(min=0)
        within = (step[:, :, None] - step[:, None]).abs() <= self.window
        return torch.where(kind[:, None] == kind, within, across) * (mask[:, :, None] & mask[:, None])

    def forward(self, parts: list[Stream], polarities: list[Tensor]) -> list[Tensor]:
        """Convolves the graph, and returns the mean node of each part."""
        edges = normalised(self.adjacency(parts, polarities))
        h = torch.cat([part.values + kind for part, kind in zip(parts, self.types, strict=True)], 1)
        mask = torch.cat([part.mask for part in parts], 1)
        for convolution in self.convolutions:
            h = on_filled(convolution, edges @ h, mask).relu()
        pieces = h.split([part.mask.shape[1] for part in parts], 1)
        return [masked_mean(piece, part.mask) for piece, part in zip(pieces, parts, strict=True)]


class BipartiteGraphs(nn.Module):
    def __init__(self, config: Config, query: str, keys: list[str], depth: int) -> None:
        super().__init__()
        self.query = query
        self.graphs = nn.ModuleDict({key: Graph(config, 2, depth) for key in keys})

    def forward(self, h: Streams, p: dict[str, Tensor]) -> Sides:
        return [tuple(graph([h[self.query], h[k]], [p[self.query], p[k]])) for k, graph in self.graphs.items()]


class TripartiteGraph(nn.Module):
    def __init__(self, config: Config, query: str, keys: list[str], depth: int) -> None:
        super().__init__()
        self.parts = [query, *keys]
        self.graph = Graph(config, len(self.parts), depth)

    def forward(self, h: Streams, p: dict[str, Tensor]) -> Sides:
        query, *keys = self.graph([h[m] for m in self.parts], [p[m] for m in self.parts])
        return [(query, key) for key in keys]

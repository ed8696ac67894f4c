"""Step 4: graphs over the utterance, whose cross-modal edges weigh contradiction."""

from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import torch
from torch import Tensor, nn

from models.common.packing import Packed
from models.pcmnet import Config
from models.pcmnet.atomic import contradiction

Sides = list[tuple[Tensor, Tensor]]  # for each key modality k: h_T(k) and h_k


class Adjacency:
    """A graph's adjacency matrix A, in a block for each two of its parts.

    Within a part, nodes up to `window` steps apart are joined. Across parts, an edge weighs `strength` times the
    contradiction.
    """

    def __init__(self, parts: list[Packed], polarities: list[Tensor], window: int, strength: Tensor) -> None:
        self.blocks = {}
        for i, j in combinations_with_replacement(range(len(parts)), 2):
            rows, columns = parts[i].layout, parts[j].layout
            joined = rows.same_sample(columns) & rows.mask[..., None]
            if i == j:
                step = parts[i].index.float()
                self.blocks[i, i] = (step[:, :, None] - step[:, None]).abs_().le_(window).mul_(joined)
            else:
                self.blocks[i, j] = strength * contradiction(polarities[i], polarities[j]) * joined
                self.blocks[j, i] = self.blocks[i, j].mT

    def times(self, nodes: list[Tensor]) -> list[Tensor]:
        """Returns A H, for an H that is given and returned part by part."""
        return [reduce(add, (self.blocks[i, j] @ h for j, h in enumerate(nodes))) for i in range(len(nodes))]


class Graph(nn.Module):
    def __init__(self, config: Config, parts: int, depth: int) -> None:
        super().__init__()
        self.window = config.window
        self.types = nn.Parameter(0.02 * torch.randn(parts, config.width))
        self.alpha_mac = nn.Parameter(torch.tensor(0.0))
        self.convolutions = nn.ModuleList(nn.Linear(config.width, config.width) for _ in range(depth))

    def adjacency(self, parts: list[Packed], polarities: list[Tensor]) -> Adjacency:
        return Adjacency(parts, polarities, self.window, self.alpha_mac.sigmoid())

    def forward(self, parts: list[Packed], polarities: list[Tensor]) -> list[Tensor]:
        """Convolves the graph by H = ReLU(D^-1/2 A D^-1/2 H W), and returns the mean node of each part."""
        adjacency = self.adjacency(parts, polarities)
        exists = [part.layout.mask[..., None].float() for part in parts]
        scales = [
            degree.clamp(min=1e-6).rsqrt() * own for degree, own in zip(adjacency.times(exists), exists, strict=True)
        ]
        nodes = [part.values + kind for part, kind in zip(parts, self.types, strict=True)]
        for convolution in self.convolutions:
            gathered = adjacency.times([scale * h for scale, h in zip(scales, nodes, strict=True)])
            nodes = [convolution(scale * h).relu() for scale, h in zip(scales, gathered, strict=True)]
        return [part.layout.mean(h) for h, part in zip(nodes, parts, strict=True)]


class BipartiteGraphs(nn.Module):
    def __init__(self, config: Config, query: str, keys: list[str], depth: int) -> None:
        super().__init__()
        self.query = query
        self.graphs = nn.ModuleDict({key: Graph(config, 2, depth) for key in keys})

    def forward(self, h: dict[str, Packed], p: dict[str, Tensor]) -> Sides:
        return [tuple(graph([h[self.query], h[k]], [p[self.query], p[k]])) for k, graph in self.graphs.items()]


class TripartiteGraph(nn.Module):
    def __init__(self, config: Config, query: str, keys: list[str], depth: int) -> None:
        super().__init__()
        self.parts = [query, *keys]
        self.graph = Graph(config, len(self.parts), depth)

    def forward(self, h: dict[str, Packed], p: dict[str, Tensor]) -> Sides:
        query, *keys = self.graph([h[m] for m in self.parts], [p[m] for m in self.parts])
        return [(query, key) for key in keys]

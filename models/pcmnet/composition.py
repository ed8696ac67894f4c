"""Step 4: graphs over the utterance, whose cross-modal edges weigh contradiction."""

import torch
from torch import Tensor, nn

from models.common.batch import Stream, Streams
from models.common.layers import masked_mean
from models.pcmnet import Config

Sides = list[tuple[Tensor, Tensor]]  # for each key modality k: h_T(k) and h_k


class Adjacency:
    """A graph's adjacency matrix A, as far as it is needed to multiply by it.

    Within a part, nodes up to `window` steps apart are joined. Across parts, an edge weighs `strength` times the
    contradiction 1 - p p'. That is [1, p] . [1, -p'], of low rank, so these edges are never written out.
    """

    def __init__(self, parts: list[Stream], polarities: list[Tensor], window: int, strength: Tensor) -> None:
        self.within = []
        self.receivers = []
        self.senders = []
        for part, p in zip(parts, polarities, strict=True):
            step = part.index.float()
            exists = part.mask[..., None].to(p.dtype)
            is_near = (step[:, :, None] - step[:, None]).abs_().le_(window)
            self.within.append(is_near.mul_(exists).mul_(exists.mT))
            self.receivers.append(strength * torch.cat([exists, p * exists], -1))
            self.senders.append(torch.cat([exists, -p * exists], -1).mT)

    def times(self, nodes: list[Tensor]) -> list[Tensor]:
        """Returns A H, for an H that is given and returned part by part."""
        sent = [sender @ h for sender, h in zip(self.senders, nodes, strict=True)]
        products = []
        for number, h in enumerate(nodes):
            from_others = torch.stack(sent[:number] + sent[number + 1 :]).sum(0)
            products.append(self.within[number] @ h + self.receivers[number] @ from_others)
        return products


class Graph(nn.Module):
    def __init__(self, config: Config, parts: int, depth: int) -> None:
        super().__init__()
        self.window = config.window
        self.types = nn.Parameter(0.02 * torch.randn(parts, config.width))
        self.alpha_mac = nn.Parameter(torch.tensor(0.0))
        self.convolutions = nn.ModuleList(nn.Linear(config.width, config.width) for _ in range(depth))

    def adjacency(self, parts: list[Stream], polarities: list[Tensor]) -> Adjacency:
        return Adjacency(parts, polarities, self.window, self.alpha_mac.sigmoid())

    def forward(self, parts: list[Stream], polarities: list[Tensor]) -> list[Tensor]:
        """Convolves the graph by H = ReLU(D^-1/2 A D^-1/2 H W), and returns the mean node of each part."""
        adjacency = self.adjacency(parts, polarities)
        exists = [part.mask[..., None].float() for part in parts]
        scales = [
            degree.clamp(min=1e-6).rsqrt() * own for degree, own in zip(adjacency.times(exists), exists, strict=True)
        ]
        nodes = [part.values + kind for part, kind in zip(parts, self.types, strict=True)]
        for convolution in self.convolutions:
            gathered = adjacency.times([scale * h for scale, h in zip(scales, nodes, strict=True)])
            nodes = [convolution(scale * h).relu() for scale, h in zip(scales, gathered, strict=True)]
        return [masked_mean(h, part.mask) for h, part in zip(nodes, parts, strict=True)]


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

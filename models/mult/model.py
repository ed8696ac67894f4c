"""MulT, from "Multimodal Transformer for Unaligned Multimodal Language Sequences": each modality attends to each
other one, then to itself.

Input scaling, kernels and the depth of the self-attention follow the authors' code.

Departures: it reads the subword-aligned streams of the whole dialogue, marked as context or utterance; the crossmodal
depth is `model.layers`; attention has no causal mask; the feed-forward layers use GELU; there is one dropout rate; the
self-attention's input is not scaled and given positions a second time.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch, Stream
from models.common.layers import last_row, mlp, with_positions
from models.common.stacks import Transformer
from models.mult import Config


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.sources = {m: [other for other in dims.widths if other != m] for m in dims.widths}
        joint = (len(dims.widths) - 1) * config.width
        total = len(dims.widths) * joint
        self.convolutions = nn.ModuleDict(
            {
                m: nn.Conv1d(size, config.width, 1 if m == "text" else config.nonverbal_kernel, padding="same")
                for m, size in dims.widths.items()
            }
        )
        self.crossmodal = nn.ModuleDict(
            {
                f"{s}_to_{m}": Transformer(config.width, dims.layers, config)
                for m in self.sources
                for s in self.sources[m]
            }
        )
        self_layers = max(dims.layers, config.min_self_layers)
        self.temporal = nn.ModuleDict({m: Transformer(joint, self_layers, config) for m in dims.widths})
        self.scale = config.width**0.5 if config.scale_inputs else 1.0
        self.roles = nn.Embedding(2, config.width) if config.roles else None
        self.head, self.classifier = mlp(total, total, total, config.dropout), nn.Linear(total, dims.outputs)

    def embed(self, modality: str, stream: Stream) -> Tensor:
        x = self.convolutions[modality]((stream.values * stream.mask[..., None]).mT).mT
        if self.roles is not None:
            x = x + self.roles(stream.index)
        return with_positions(self.scale * x)

    def forward(self, batch: Batch) -> Output:
        streams = batch.views["tokens"]
        low = {m: self.embed(m, stream) for m, stream in streams.items()}
        summaries = []
        for m, sources in self.sources.items():
            z = torch.cat([self.crossmodal[f"{s}_to_{m}"](low[m], low[s], streams[s].mask) for s in sources], -1)
            summaries.append(last_row(self.temporal[m](z, None, streams[m].mask), streams[m].mask))
        joined = torch.cat(summaries, -1)
        joined = joined + self.head(joined)
        return Output(self.classifier(joined), joined)

"""MFMB-Net, from "A Multi-Focus-Driven Multi-Branch Network for Robust Multimodal Sentiment Analysis": after every
modality has read the others, a few bottleneck tokens collect from each in turn, beside a gated recurrence over each.
Written from the structure of the authors' code (MFMB-Net/MFMB-Net).

Departures: text comes from the cached dialogue states; the branch that rebuilds blanked-out rows is left out, since
it has no loss on complete inputs; layer norms replace batch norms; the bottleneck tokens are learned, and the shared
transformer, of `model.layers`, is applied once to each modality; the gates are as wide as one modality.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch, Stream
from models.common.layers import Bidirectional, close_gaps, masked_max, mlp
from models.common.stacks import Embedding, Transformer
from models.mfmb import Config


class GatedSummary(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gru, self.gate = Bidirectional(nn.GRU, inputs, width), nn.Conv1d(2 * width, 1, 3, padding=1)
        self.out = nn.Linear(inputs + 2 * width, width)

    def forward(self, stream: Stream) -> Tensor:
        stream = close_gaps(stream)
        states = self.gru(stream.values, stream.mask)
        gated = states.tanh() * self.gate(states.mT).mT.sigmoid()
        return masked_max(self.out(torch.cat([stream.values, gated], -1)).tanh(), stream.mask)


class Bottleneck(nn.Module):
    def __init__(self, width: int, depth: int, config: Config) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(config.bottleneck, width))
        self.attend = Transformer(width, depth, config)

    def forward(self, streams: list[Stream]) -> Tensor:
        count, tokens = len(self.tokens), self.tokens.expand(len(streams[0].mask), -1, -1)
        for stream in streams:
            mask = F.pad(stream.mask, (count, 0), value=True)
            tokens = self.attend(torch.cat([tokens, stream.values], 1), None, mask)[:, :count]
        return tokens[:, -1]


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        width, modalities = config.width, list(dims.widths)
        whole = len(modalities) * width
        self.embed = Embedding(dims.widths, width)
        self.readers = nn.ModuleDict(
            {f"{s}_to_{m}": Transformer(width, dims.layers, config) for m in modalities for s in modalities}
        )
        self.bottleneck = Bottleneck(whole, dims.layers, config)
        self.summaries = nn.ModuleDict({m: GatedSummary(whole, width) for m in modalities})
        self.shared_space = nn.ModuleDict({m: nn.Linear(width, width) for m in modalities})
        total = 2 * whole + 2 * (len(modalities) - 1) * width
        self.classifier = nn.Sequential(nn.LayerNorm(total), mlp(total, whole, dims.outputs, config.dropout))

    def forward(self, batch: Batch) -> Output:
        low, high = self.embed(batch.views["tokens"]), {}
        for m, own in low.items():
            read = [
                self.readers[f"{s}_to_{m}"](own.values, None if s == m else x.values, x.mask) for s, x in low.items()
            ]
            high[m] = own.holding(torch.cat(read, -1))
        alone = [summary(high[m]) for m, summary in self.summaries.items()]
        text, *others = (project(x) for project, x in zip(self.shared_space.values(), alone, strict=True))
        pairs = [F.layer_norm(torch.stack([text, other], 1), text.shape[1:]).flatten(1) for other in others]
        text_rows, *other_rows = high.values()
        fused = torch.cat([*alone, *pairs, self.bottleneck([*other_rows, text_rows])], -1)
        return Output(self.classifier(fused), fused)

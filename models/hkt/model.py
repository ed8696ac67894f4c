"""HKT, from "Humor Knowledge Enriched Transformer for Understanding Multimodal Humor": the words and the nonverbal
features of the same words attend to each other. Written from the structure of the authors' code (matalvepu/HKT).

Departures: there are no humour-centric features, which need ConceptNet and a valence lexicon; ALBERT's states come
from the cache, so the text is summed up by the mean of the utterance's tokens, in place of an untrained [CLS]; all
modalities are projected to one width; the nonverbal encoders are not pretrained, and have `model.layers` layers.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output
from models.common.batch import Batch, Stream
from models.common.layers import Attention, SelfAttention, masked_max, masked_mean, mlp
from models.common.stacks import Embedding, Transformer
from models.hkt import Config


class BimodalLayer(nn.Module):
    def __init__(self, config: Config, nonverbal_width: int) -> None:
        super().__init__()
        width = config.width
        self.narrow = nn.Linear(nonverbal_width, width)
        self.from_nonverbal, self.from_text = (Attention(width, config.heads) for _ in range(2))
        self.mix = SelfAttention(2 * width, config.heads, config.dropout)
        self.feed_forward = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.ReLU(), nn.Dropout(config.dropout))
        self.norm = nn.LayerNorm(2 * width)

    def forward(self, text: Stream, others: list[Stream]) -> Tensor:
        nonverbal = self.narrow(torch.cat([other.values * other.mask[..., None] for other in others], -1))
        there = torch.stack([other.mask for other in others]).any(0)
        read = [self.from_nonverbal(text.values, nonverbal, there), self.from_text(nonverbal, text.values, text.mask)]
        x = self.mix(torch.cat(read, -1), text.mask)
        return masked_max(self.norm(x + self.feed_forward(x)), text.mask)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        nonverbal = [m for m in dims.widths if m != "text"]
        self.embed = Embedding(dims.widths, config.width)
        self.encoders = nn.ModuleDict({m: Transformer(config.width, dims.layers, config) for m in nonverbal})
        self.bimodal = BimodalLayer(config, len(nonverbal) * config.width)
        self.classifier = mlp((len(dims.widths) + 2) * config.width, config.fusion_width, dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        streams = self.embed(batch.views["tokens"])
        text = streams.pop("text")
        others = [s.holding(self.encoders[m](s.values, None, s.mask)) for m, s in streams.items()]
        alone = [masked_mean(text.values, text.where(1)), *(masked_max(s.values, s.mask) for s in others)]
        fused = torch.cat([*alone, self.bimodal(text, others)], -1)
        return Output(self.classifier(fused), fused)

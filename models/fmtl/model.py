"""F-MTL, from "Sentiment and Emotion help Sarcasm? A Multi-task Learning Framework for Multi-Modal Sarcasm, Sentiment
and Emotion Analysis": each modality's vector is cut into segments, which attend to each other, and several tasks are
learned from the result. Written from the structure of the authors' code
(GussailRaat/ACL2020-SE-MUStARD-for-Multimodal-Sarcasm-Detection).

B batch, L tokens or segments, D width.

Departures: the utterance's cached dialogue states replace fastText vectors, so they have seen the context, which the
authors' script leaves out; the side tasks are sarcasm and valence, wherever a sample has them, in place of the authors'
two sentiments and two emotions; there are `fmtl.segments` segments, where the released script has one; the recurrences
are narrower, and have no dropout on their state.
"""

from itertools import permutations

import torch
from torch import Tensor, nn

from models.common.auxiliary_losses import sarcasm_loss, valence_loss
from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Targets
from models.common.layers import Bidirectional, compacted, last_row, masked_mean, masked_softmax
from models.fmtl import Config


def gated_attention(x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
    """Multiplies `x` (B L D) by what it reads in `source`, through an attention without weights."""
    attention = masked_softmax(x @ source.mT, mask[:, None])
    return x * (attention @ source)


def dense(inputs: int, config: Config) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, config.width), nn.ReLU(), nn.Dropout(config.dropout))


class RecurrentSummary(nn.Module):
    """The final states of a GRU in both directions, under a dense layer."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gru = Bidirectional(nn.GRU, config.width, config.gru_width)
        self.out = dense(2 * config.gru_width, config)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        ahead, back = self.gru(x, mask).chunk(2, -1)
        return self.out(torch.cat([last_row(ahead, mask), back[:, 0]], -1))


class TextEncoder(nn.Module):
    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.gru = Bidirectional(nn.GRU, inputs, config.gru_width)
        self.narrow = dense(2 * config.gru_width, config)
        self.summarise = RecurrentSummary(config)

    def forward(self, stream: Stream) -> Tensor:
        utterance = compacted(Stream(stream.values, stream.where(1), stream.index))
        x = self.gru(self.dropout(utterance.values), utterance.mask)
        x = self.narrow(x)
        x = gated_attention(x, x, utterance.mask)
        return self.summarise(x, utterance.mask)


class MeanEncoder(nn.Module):
    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.out = dense(inputs, config)

    def forward(self, stream: Stream) -> Tensor:
        return self.out(masked_mean(stream.values, stream.where(1)))


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config = config
        self.encoders = nn.ModuleDict()
        for modality, size in dims.widths.items():
            encoder = TextEncoder if modality == "text" else MeanEncoder
            self.encoders[modality] = encoder(size, config)
        count = len(dims.widths)
        blocks = count + count * (count - 1) + count  # the segments, each ordered pair's attention, the joint attention
        self.merge = dense(blocks * config.width // config.segments, config)
        self.summarise = RecurrentSummary(config)
        self.classifier = nn.Linear(config.width, dims.outputs)
        self.side_tasks = nn.Linear(config.width, 2)  # sarcasm, valence

    def forward(self, batch: Batch) -> Output:
        vectors = [encode(batch.views["tokens"][m]) for m, encode in self.encoders.items()]
        segments = [vector.unflatten(1, (self.config.segments, -1)) for vector in vectors]
        joint = torch.cat(segments, -1)
        mask = torch.ones_like(joint[..., 0], dtype=torch.bool)
        pairwise = [gated_attention(x, source, mask) for x, source in permutations(segments, 2)]
        x = self.merge(torch.cat([joint, *pairwise, gated_attention(joint, joint, mask)], -1))
        summary = self.summarise(x, mask)
        return Output(self.classifier(summary), summary, internals={"side_tasks": self.side_tasks(summary).float()})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        sarcasm, valence = output.internals["side_tasks"].unbind(1)
        auxiliary = sarcasm_loss(sarcasm, targets) + valence_loss(valence.tanh(), targets)
        return task_loss(output.logits, targets) + self.config.auxiliary_weight * auxiliary

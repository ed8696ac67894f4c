"""PS2RI, from "Sentiment-oriented Sarcasm Integration for Video Sentiment Analysis Enhancement with Sarcasm
Assistance": one network learns sarcasm first, and a second one, for the task, attends to its states in every layer.
Written from the structure of the authors' code (tiggers23/PS2RI).

Departures: ALBERT's states come from the cache; the first step lasts `ps2ri.warmup_epochs`, with no epoch picked for
it; the nonverbal encoders have one layer and are not pretrained; both networks' layers have the same order of steps.
Without sarcasm labels the first network stays as it was drawn. Where sarcasm is the task, both learn the same label.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Streams, Targets
from models.common.layers import Attention, SelfAttention, masked_max, masked_softmax, mean_of_known
from models.common.stacks import Embedding, Transformer
from models.ps2ri import Config


class Reader(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention, self.dropout = Attention(config.width, config.heads), nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, source: Stream) -> Tensor:
        return self.norm(x + self.dropout(self.attention(x, source.values, source.mask)))


class FusionLayer(nn.Module):
    """One modality reads the sarcasm states, if there are any, then itself, then the other modalities."""

    def __init__(self, config: Config, others: list[str], assisted: bool) -> None:
        super().__init__()
        self.from_sarcasm = Reader(config) if assisted else None
        self.refine = SelfAttention(config.width, config.heads, config.dropout)
        self.readers = nn.ModuleDict({m: Reader(config) for m in others})
        self.gate = nn.Linear(2 * config.width, config.width) if len(others) == 2 else None

    def forward(self, own: Stream, streams: Streams, sarcasm: Stream | None) -> Stream:
        x = own.values if self.from_sarcasm is None else self.from_sarcasm(own.values, sarcasm)
        x = self.refine(x, own.mask)
        read = [reader(x, streams[m]) for m, reader in self.readers.items()]
        if self.gate is None:
            return own.holding(read[0])
        share = self.gate(torch.cat(read, -1)).sigmoid()
        return own.holding(share * read[0] + (1 - share) * read[1])


class Encoder(nn.Module):
    def __init__(self, config: Config, dims: Dims, assisted: bool) -> None:
        super().__init__()
        width, others = config.width, {m: [other for other in dims.widths if other != m] for m in dims.widths}
        self.embed = Embedding(dims.widths, width)
        self.nonverbal = nn.ModuleDict({m: Transformer(width, 1, config) for m in others["text"]})
        self.layers = nn.ModuleList(
            nn.ModuleDict({m: FusionLayer(config, others[m], assisted) for m in others}) for _ in range(dims.layers)
        )
        self.scorers = nn.ModuleDict(
            {m: nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width, bias=False)) for m in others}
        )
        self.refine = SelfAttention(width, config.heads, config.dropout)

    def forward(self, streams: Streams, sarcasm: Stream | None = None) -> Stream:
        """Each subword's modalities as one state, weighed feature by feature."""
        h = self.embed(streams)
        h |= {m: h[m].holding(encode(h[m].values, None, h[m].mask)) for m, encode in self.nonverbal.items()}
        for layer in self.layers:
            assert isinstance(layer, nn.ModuleDict)
            h = {m: fuse(h[m], h, sarcasm) for m, fuse in layer.items()}
        there = torch.stack([stream.mask for stream in h.values()], -1)
        scores = torch.stack([score(h[m].values) for m, score in self.scorers.items()], -1)
        z = (masked_softmax(scores, there[:, :, None]) * torch.stack([s.values for s in h.values()], -1)).sum(-1)
        return Stream(self.refine(z, there.any(-1)), there.any(-1), h["text"].index)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.warmup_epochs = config.warmup_epochs
        self.sarcasm, self.task = Encoder(config, dims, assisted=False), Encoder(config, dims, assisted=True)
        self.detector, self.classifier = nn.Linear(config.width, 1), nn.Linear(config.width, dims.outputs)

    def forward(self, batch: Batch) -> Output:
        sarcasm = self.sarcasm(batch.views["tokens"])
        states = self.task(batch.views["tokens"], sarcasm.holding(sarcasm.values.detach()))
        z, sarcastic = masked_max(states.values, states.mask), self.detector(masked_max(sarcasm.values, sarcasm.mask))
        return Output(self.classifier(z), z, internals={"sarcastic": sarcastic.float().squeeze(-1)})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        if epoch >= self.warmup_epochs:
            return task_loss(output.logits, targets)
        logits, truth = output.internals["sarcastic"], targets.sarcasm
        losses = F.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), reduction="none")
        return mean_of_known(losses, ~truth.isnan())

"""PS2RI, from "Sentiment-oriented Sarcasm Integration for Video Sentiment Analysis Enhancement with Sarcasm
Assistance": one network learns sarcasm first. It is then frozen, without its dropout, and a second one, for the task,
attends to its states in every layer. Written from the structure of the authors' code (tiggers23/PS2RI).

Departures: ALBERT's states come from the cache; the first step lasts `ps2ri.warmup_epochs`, with no epoch picked for
it; the nonverbal encoders have one layer, after a projection to the model's width. The authors start the task
network's nonverbal encoders from HKT's, which had learned sarcasm; here they start from those of the first network.
Without sarcasm labels the first network stays as it was drawn. Where sarcasm is the task, both learn the same label.
"""

from typing import Self

import torch
from torch import Tensor, nn

from models.common.auxiliary_losses import sarcasm_loss
from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Streams, Targets
from models.common.layers import Attention, SelfAttention, masked_max, masked_softmax
from models.common.stacks import Embedding, nonverbal_encoder
from models.ps2ri import Config


class Reader(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, source: Stream) -> Tensor:
        return self.norm(x + self.dropout(self.attention(x, source.values, source.mask)))


class Consolidation(nn.Module):
    """The end of a layer in the task network: a residual linear map, and a second self-attention."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.linear = nn.Linear(config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)
        self.attend = SelfAttention(config.width, config.heads, config.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(x + self.dropout(self.linear(x)))
        return self.attend(x, mask)


class FusionLayer(nn.Module):
    """One modality reads the sarcasm states, if there are any, then itself, then the other modalities."""

    def __init__(self, config: Config, others: list[str], assisted: bool) -> None:
        super().__init__()
        self.from_sarcasm = Reader(config) if assisted else None
        self.refine = SelfAttention(config.width, config.heads, config.dropout)
        self.readers = nn.ModuleDict({m: Reader(config) for m in others})
        self.gate = nn.Linear(2 * config.width, config.width) if len(others) == 2 else None
        self.consolidate = Consolidation(config) if assisted and not config.old_layout else None

    def forward(self, stream: Stream, streams: Streams, sarcasm: Stream | None) -> Stream:
        x = stream.values
        if self.from_sarcasm is not None:
            x = self.from_sarcasm(x, sarcasm)
        x = self.refine(x, stream.mask)
        readings = [read(x, streams[m]) for m, read in self.readers.items()]
        x = readings[0]
        if self.gate is not None:
            share = self.gate(torch.cat(readings, -1)).sigmoid()
            x = share * readings[0] + (1 - share) * readings[1]
        if self.consolidate is not None:
            x = self.consolidate(x, stream.mask)
        return stream.holding(x)


def scorer(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width, bias=False))


class Encoder(nn.Module):
    def __init__(self, config: Config, dims: Dims, assisted: bool) -> None:
        super().__init__()
        others = {m: [other for other in dims.widths if other != m] for m in dims.widths}
        self.embed = Embedding(dims.widths, config)
        self.nonverbal = nn.ModuleDict({m: nonverbal_encoder(1, config) for m in others["text"]})
        self.layers = nn.ModuleList()
        for _ in range(dims.layers):
            self.layers.append(nn.ModuleDict({m: FusionLayer(config, others[m], assisted) for m in dims.widths}))
        self.scorers = nn.ModuleDict({m: scorer(config.width) for m in dims.widths})
        self.refine = SelfAttention(config.width, config.heads, config.dropout)

    def copy_nonverbal_encoders(self, source: "Encoder") -> None:
        self.embed.roles.load_state_dict(source.embed.roles.state_dict())
        self.nonverbal.load_state_dict(source.nonverbal.state_dict())
        for modality in self.nonverbal:
            self.embed.projections[modality].load_state_dict(source.embed.projections[modality].state_dict())

    def forward(self, streams: Streams, sarcasm: Stream | None = None) -> Stream:
        """Joins each subword's modalities into one state, weighed feature by feature."""
        streams = self.embed(streams)
        for modality, encode in self.nonverbal.items():
            streams[modality] = encode(streams[modality])
        for layer in self.layers:
            streams = {m: fuse(streams[m], streams, sarcasm) for m, fuse in layer.named_children()}
        masks = torch.stack([stream.mask for stream in streams.values()], -1)
        values = torch.stack([stream.values for stream in streams.values()], -1)
        scores = torch.stack([score(streams[m].values) for m, score in self.scorers.items()], -1)
        states = (masked_softmax(scores, masks[:, :, None]) * values).sum(-1)
        mask = masks.any(-1)
        return Stream(self.refine(states, mask), mask, streams["text"].index)


class Net(Model):
    restarts_schedule = True

    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.warmup_epochs = config.warmup_epochs
        self.sarcasm_is_frozen = False
        self.sarcasm = Encoder(config, dims, assisted=False)
        self.task = Encoder(config, dims, assisted=True)
        self.detector = nn.Linear(config.width, 1)
        self.classifier = nn.Linear(config.width, dims.outputs)
        self.task.copy_nonverbal_encoders(self.sarcasm)  # so that the weights' moving average never mixes two starts

    def start_epoch(self, epoch: int) -> None:
        if epoch == self.warmup_epochs:
            self.task.copy_nonverbal_encoders(self.sarcasm)
            self.sarcasm.requires_grad_(False).eval()
            self.sarcasm_is_frozen = True

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.sarcasm_is_frozen:
            self.sarcasm.eval()
        return self

    def forward(self, batch: Batch) -> Output:
        sarcasm = self.sarcasm(batch.views["tokens"])
        sarcasm_logits = self.detector(masked_max(sarcasm.values, sarcasm.mask)).float().squeeze(-1)
        states = self.task(batch.views["tokens"], sarcasm.holding(sarcasm.values.detach()))
        summary = masked_max(states.values, states.mask)
        return Output(self.classifier(summary), summary, internals={"sarcasm_logits": sarcasm_logits})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        if epoch >= self.warmup_epochs:
            return task_loss(output.logits, targets)
        return sarcasm_loss(output.internals["sarcasm_logits"], targets)

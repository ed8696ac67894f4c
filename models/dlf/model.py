"""DLF, from "DLF: Disentangled-Language-Focused Multimodal Sentiment Analysis": each modality is split into a common
part and its own, and only the language's own part asks questions of the others. Written from the structure of the
authors' code (pwang322/DLF).

Departures: text comes from the cached dialogue states; the input convolutions have kernel 1; the margin loss reads the
common parts' means, since sequences have no fixed length here; classes are learned by cross-entropy, with one margin
for all; all transformers have `model.layers`.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Targets
from models.common.decoupling import Decoupling, Ensemble, Head, Summary, decoupling_loss
from models.common.stacks import Embedding, Transformer
from models.dlf import Config


class Attending(nn.Module):
    def __init__(self, config: Config, depth: int) -> None:
        super().__init__()
        self.attend = Transformer(config.width, depth, config)

    def forward(self, stream: Stream) -> Tensor:
        return self.attend(stream.values, None, stream.mask)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config, width, modalities = config, config.width, list(dims.widths)
        whole = len(modalities) * width
        self.embed = Embedding(dims.widths, width)
        self.decouple = Decoupling(modalities, width, lambda: Attending(config, dims.layers))
        self.attractors = nn.ModuleDict({m: Transformer(width, dims.layers, config) for m in modalities if m != "text"})
        self.own_summaries = nn.ModuleDict({m: Summary(width, dims.layers, config) for m in modalities})
        self.common_summaries = nn.ModuleDict({m: Summary(width, dims.layers, config) for m in modalities})
        self.own_heads = nn.ModuleDict({m: Head(width, dims.outputs, config.dropout) for m in modalities})
        self.common_head = Head(whole, dims.outputs, config.dropout)
        self.ensemble = Ensemble([width] * len(modalities) + [whole], dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        common, own, internals = self.decouple(self.embed(batch.views["tokens"]))
        text = own["text"]
        focused = {"text": text.values} | {
            m: attract(text.values, own[m].values, own[m].mask) for m, attract in self.attractors.items()
        }
        answers = [self.own_heads[m](self.own_summaries[m](text.holding(x))) for m, x in focused.items()]
        shared = torch.cat([summary(common[m]) for m, summary in self.common_summaries.items()], -1)
        heads = torch.stack([*(logits for _, logits in answers), self.common_head(shared)[1]])
        fused, logits = self.ensemble([*(vector for vector, _ in answers), shared])
        return Output(logits, fused, internals=internals | {"heads": heads})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        language, *others = (task_loss(logits, targets) for logits in (*output.internals["heads"], output.logits))
        decoupling = decoupling_loss(output.internals, targets.label, self.config)
        return self.config.language_weight * language + sum(others) + decoupling

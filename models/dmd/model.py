"""DMD, from "Decoupled Multimodal Distilling for Emotion Recognition": each modality is split into a common part and
its own, and within each kind the modalities teach each other along the learned edges of a graph. Written from the
structure of the authors' code (mdswyz/DMD).

B batch, M modalities, D width, C outputs.

Departures: text comes from the cached dialogue states; the input convolutions have kernel 1; the heads on the common
parts read their mean, since sequences have no fixed length here; the graphs have no prior on their edges, and distil
the logits alone; classes are learned by cross-entropy, with one margin for all; all transformers have `model.layers`.
"""

import torch
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Targets
from models.common.decoupling import Decoupling, Ensemble, Head, Summary, decoupling_loss
from models.common.layers import masked_softmax
from models.common.stacks import Embedding, Transformer
from models.dmd import Config


class RowWise(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width, bias=False)

    def forward(self, stream: Stream) -> Tensor:
        return self.linear(stream.values)


class GraphDistillation(nn.Module):
    """A head for each modality, and how far each is from the others, weighed by edges that it learns."""

    def __init__(self, width: int, dims: Dims, dropout: float) -> None:
        super().__init__()
        self.heads = nn.ModuleList(Head(width, dims.outputs, dropout) for _ in dims.widths)
        self.ends = nn.Linear(width + dims.outputs, 2, bias=False)  # a node's score as a pupil, and as a teacher

    def forward(self, summaries: list[Tensor], present: Tensor) -> tuple[Tensor, Tensor]:
        """The logits (B M C), and the distillation loss."""
        answers = [head(x) for head, x in zip(self.heads, summaries, strict=True)]
        vectors, logits = (torch.stack(each, 1).float() for each in zip(*answers, strict=True))
        pupil, teacher = self.ends(torch.cat([vectors, logits], -1)).unbind(-1)
        apart = ~torch.eye(len(summaries), dtype=torch.bool, device=present.device)
        edges = present[:, :, None] & present[:, None] & apart
        weights = masked_softmax((pupil[:, :, None] + teacher[:, None]).flatten(1), edges.flatten(1))
        gaps = (logits[:, :, None] - logits.detach()[:, None]).abs().mean(-1)
        return logits, (weights * gaps.flatten(1)).sum(1).mean()


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config, width, modalities = config, config.width, list(dims.widths)
        joint, whole = (len(modalities) - 1) * width, len(modalities) * width
        self.sources = {m: [other for other in modalities if other != m] for m in modalities}
        self.embed = Embedding(dims.widths, width)
        self.decouple = Decoupling(modalities, width, lambda: RowWise(width))
        self.crossmodal = nn.ModuleDict(
            {f"{s}_to_{m}": Transformer(width, dims.layers, config) for m in modalities for s in self.sources[m]}
        )
        self.own_summaries = nn.ModuleDict({m: Summary(joint, dims.layers, config) for m in modalities})
        self.common_summaries = nn.ModuleDict({m: Summary(width, dims.layers, config) for m in modalities})
        self.homogeneous = GraphDistillation(width, dims, config.dropout)
        self.heterogeneous = GraphDistillation(joint, dims, config.dropout)
        self.common_head = Head(whole, dims.outputs, config.dropout)
        self.ensemble = Ensemble([joint] * len(modalities) + [whole], dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        common, own, internals = self.decouple(self.embed(batch.views["tokens"]))
        reinforced = []
        for m, sources in self.sources.items():
            read = [self.crossmodal[f"{s}_to_{m}"](own[m].values, own[s].values, own[s].mask) for s in sources]
            reinforced.append(self.own_summaries[m](own[m].holding(torch.cat(read, -1))))
        shared = torch.cat([summary(common[m]) for m, summary in self.common_summaries.items()], -1)
        low, low_gap = self.homogeneous(list(internals["common"].unbind(1)), internals["present"])
        high, high_gap = self.heterogeneous(reinforced, internals["present"])
        heads = torch.cat([low, high, self.common_head(shared)[1][:, None]], 1)
        fused, logits = self.ensemble([*reinforced, shared])
        return Output(logits, fused, internals=internals | {"heads": heads, "distillation": low_gap + high_gap})

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        inner = output.internals
        tasks = sum(task_loss(logits, targets) for logits in (output.logits, *inner["heads"].unbind(1)))
        distillation = self.config.distillation_weight * inner["distillation"]
        return tasks + distillation + decoupling_loss(inner, targets.label, self.config)

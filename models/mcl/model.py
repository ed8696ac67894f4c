"""MCL, from "Excavating Multimodal Correlation for Representation Learning": a linear layer classifies the modalities'
vectors, side by side. A second one learns to score how badly they belong together: 0 if they come from one sample, and
otherwise more, the further apart their samples' labels are. Written from the structure of the authors' code
(TmacMai/Multimodal-Correlation-Learning), in its supervised, jointly trained form.

B batch, M modalities, D width, N mismatched sets.

Departures: text comes from the cached dialogue states, and is summed up by the mean of the utterance's tokens, in place
of an untrained last row; the two losses are added, with `mcl.correlation_weight` for the ratio of the authors' two
learning rates; two different classes are at a distance of 1; the depth is `model.layers`; there is one dropout rate.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Targets
from models.common.layers import masked_mean
from models.common.stacks import Embedding, Summary
from models.mcl import Config

KERNEL = 3


def squared_distances(labels: Tensor) -> Tensor:
    """Returns the squared distances (B B) between classes, values, or rows of several labels."""
    if not labels.is_floating_point():
        return (labels[:, None] != labels).float()
    rows = labels.reshape(len(labels), -1)
    return (rows[:, None] - rows).square().sum(-1)


def mismatch_scores(labels: Tensor, donors: Tensor, config: Config) -> Tensor:
    """Scores each mismatched set (N). `donors` (N M) says which sample each modality's vector comes from."""
    between_donors = squared_distances(labels)[donors[:, :, None], donors[:, None]]
    spread = between_donors.triu().sum((1, 2)).sqrt()
    return (spread + config.alpha) / (config.gamma + config.alpha)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config = config
        nonverbal = [m for m in dims.widths if m != "text"]
        whole = len(dims.widths) * config.width
        self.embed = Embedding(dims.widths, config, dict.fromkeys(dims.widths, KERNEL))
        self.encoders = nn.ModuleDict({m: Summary(config.width, dims.layers, config, causal=False) for m in nonverbal})
        self.classifier = nn.Linear(whole, dims.outputs)
        self.mismatch = nn.Linear(whole, 1)

    def forward(self, batch: Batch) -> Output:
        streams = self.embed(batch.views["tokens"])
        text = masked_mean(streams["text"].values, streams["text"].where(1))
        others = [summarise(streams[m]) for m, summarise in self.encoders.items()]
        vectors = torch.stack([text, *others], 1)
        fused = vectors.flatten(1)
        return Output(self.classifier(fused), fused, internals={"vectors": vectors.float()})

    def correlation_loss(self, vectors: Tensor, labels: Tensor) -> Tensor:
        """The loss on matched and mismatched sets of vectors (B M D). A batch of fewer than M has no mismatched set."""
        size, count, _ = vectors.shape
        scores = vectors.new_zeros(size)
        if size >= count:
            draws = torch.rand(self.config.negatives * size, size, device=vectors.device)
            donors = draws.topk(count).indices
            mismatched = vectors[donors, torch.arange(count, device=vectors.device)]
            vectors = torch.cat([vectors, mismatched])
            scores = torch.cat([scores, mismatch_scores(labels, donors, self.config)])
        return F.l1_loss(self.mismatch(vectors.flatten(1)).squeeze(-1), scores)

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        correlation = self.correlation_loss(output.internals["vectors"], targets.label)
        return task_loss(output.logits, targets) + self.config.correlation_weight * correlation

"""T-ORR, from "T-ORR: Text-Anchored Orthogonal Residual Rectification for Robust Multimodal Sarcasm Detection": each
token reads the sound and the pictures near its own moment, and splits what it read into the part that lies in a
subspace of its own (resonance) and the rest (dissonance). The classifier compares the text plus its resonance with the
text gated by its dissonance. It reads no context. Written from a description of the authors' code
(goodmintonchen/T-ORR), without the paper's text.

B batch, L tokens, K steps of sound or picture, D width, R rank.

Departures: it reads PC-MNet's features of the utterance, with person crops in place of whole frames, where the authors
read DeBERTa-v3-large, WavLM and DINOv2-large; it is narrower than their 256, with a rank below their 32; it has no
depth, so `model.layers` does not apply. Where the description is silent: the Gaussian's standard deviation is
`torr.spread`; the readings of sound and picture are mapped to one vector before the split; the resonance keeps the
cosine similarities of that vector, which is held fixed in this loss.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims, Model, Output, task_loss
from models.common.batch import Batch, Stream, Targets
from models.common.layers import masked_mean, masked_softmax, mean_of_known, mlp
from models.torr import Config


def relative_positions(stream: Stream) -> Tensor:
    """B L, from 0 at a sample's first time step to 1 at its last filled one."""
    steps = stream.index * stream.mask
    return steps / steps.amax(1, keepdim=True).clamp(min=1)


def gaussian_log_mask(centres: Tensor, positions: Tensor, spread: float) -> Tensor:
    """B L, B K -> B L K"""
    return -0.5 * ((positions[:, None] - centres[..., None]) / spread).square()


def orthonormal_basis(vectors: Tensor) -> Tensor:
    """B L D R -> B L D R, with columns that span the same subspace."""
    return torch.linalg.qr(vectors.float()).Q


def split(x: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the part of `x` (B L D) inside the basis (B L D R), and the rest."""
    coordinates = (basis * x[..., None]).sum(-2, keepdim=True)  # no matrix product, which autocast would round
    resonance = (basis * coordinates).sum(-1)
    return resonance, x - resonance


def cosines(vectors: Tensor) -> Tensor:
    """B D -> B B"""
    units = F.normalize(vectors, dim=-1)
    return units @ units.T


def structure_loss(resonance: Tensor, reading: Tensor, present: Tensor) -> Tensor:
    """The mean squared change in the cosine of two samples (B D), over the pairs that both have sound or pictures."""
    changes = (cosines(resonance) - cosines(reading.detach())).square()
    return mean_of_known(changes, (present[:, None] & present).triu(1))


def sparsity_loss(openness: Tensor, targets: Targets) -> Tensor:
    """The mean of the gate (B) over the samples that are known not to be sarcastic."""
    return mean_of_known(openness, targets.sarcasm == 0)


class LocalAttention(nn.Module):
    """Each token attends to another modality around its own relative position, which it may shift a little."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.shift = nn.Linear(config.width, 1)
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width, bias=False)  # the softmax would cancel a bias
        self.value = nn.Linear(config.width, config.width)

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.config.heads, -1)).transpose(1, 2)

    def centres(self, text: Stream) -> Tensor:
        shifts = self.shift(text.values).squeeze(-1).float().tanh()
        return relative_positions(text) + self.config.max_shift * shifts

    def forward(self, text: Stream, other: Stream) -> Tensor:
        """B L D, which is zero for a sample without the other modality."""
        queries = self._heads(self.query(text.values))
        keys = self._heads(self.key(other.values))
        values = self._heads(self.value(other.values))
        nearness = gaussian_log_mask(self.centres(text), relative_positions(other), self.config.spread)
        scores = queries @ keys.mT / keys.shape[-1] ** 0.5 + nearness[:, None]
        weights = masked_softmax(scores, other.mask[:, None, None])
        return (weights @ values).transpose(1, 2).flatten(2)


class Net(Model):
    def __init__(self, config: Config, dims: Dims) -> None:
        super().__init__()
        self.config = config
        width = config.width
        nonverbal = [m for m in dims.widths if m != "text"]
        self.projections = nn.ModuleDict(
            {
                modality: nn.Sequential(nn.Linear(size, width), nn.LayerNorm(width), nn.Dropout(config.dropout))
                for modality, size in dims.widths.items()
            }
        )
        self.attentions = nn.ModuleDict({m: LocalAttention(config) for m in nonverbal})
        self.merge = nn.Linear(len(nonverbal) * width, width, bias=False)  # so that nothing read stays zero
        self.spanning_vectors = nn.Linear(width, width * config.rank)
        self.map_resonance = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        self.classifier = mlp(3 * width, width, dims.outputs, config.dropout)

    def forward(self, batch: Batch) -> Output:
        features = batch.views["utterance"]
        streams = {m: features[m].holding(project(features[m].values)) for m, project in self.projections.items()}
        text = streams["text"]
        readings = [attend(text, streams[m]) for m, attend in self.attentions.items()]
        reading = self.merge(torch.cat(readings, -1)).float()

        vectors = self.spanning_vectors(text.values).unflatten(-1, (self.config.width, self.config.rank))
        resonance, dissonance = split(reading, orthonormal_basis(vectors))

        gate = self.gate(dissonance).sigmoid()
        literal = masked_mean(text.values + self.map_resonance(resonance), text.mask)
        incongruous = masked_mean(text.values * gate, text.mask)
        fused = torch.cat([literal, incongruous, (literal - incongruous).abs()], -1)

        has_nonverbal = torch.stack([streams[m].present for m in self.attentions]).any(0)
        internals = {
            "resonance": masked_mean(resonance, text.mask),
            "reading": masked_mean(reading, text.mask),
            "present": has_nonverbal & text.present,
            "openness": masked_mean(gate.float(), text.mask).mean(-1),
        }
        return Output(self.classifier(fused), fused, internals=internals)

    def loss(self, output: Output, targets: Targets, epoch: int, epochs: int) -> Tensor:
        internals = output.internals
        structure = structure_loss(internals["resonance"], internals["reading"], internals["present"])
        sparsity = sparsity_loss(internals["openness"], targets)
        auxiliary = self.config.structure_weight * structure + self.config.sparsity_weight * sparsity
        return task_loss(output.logits, targets) + auxiliary

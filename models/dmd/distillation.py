"""DMD's graph distillation: each modality is a student of each other one, along an edge whose weight is learned.

B batch, M modalities, D width, C outputs. In an M M matrix, the row is the student and the column the teacher.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.base import Dims
from models.common.decoupling import Head
from models.common.layers import masked_softmax
from models.dmd import Config

EDGE_SCALE = 1 / 8  # of the learned scores, before their softmax
PRIOR_SCORE = 4.0  # of a favoured edge, before the prior's softmax; the others have 0
PRIOR_WEIGHT = 10.0  # of the distance between a batch's mean edges and the prior


@dataclass(frozen=True)
class Graph:
    favoured: tuple[tuple[str, str], ...]  # teacher, student
    representation_weight: float  # of the cosine between a student's representation and its teacher's


HOMOGENEOUS = Graph((("text", "audio"), ("text", "video")), 0.0)
HETEROGENEOUS = Graph((("text", "audio"), ("text", "video"), ("video", "audio")), 10.0)


class GraphDistillation(nn.Module):
    prior_scores: Tensor

    def __init__(self, graph: Graph, width: int, dims: Dims, config: Config) -> None:
        super().__init__()
        self.graph = graph
        self.heads = nn.ModuleList(Head(width, dims.outputs, config) for _ in dims.widths)
        self.ends = nn.Linear(width + dims.outputs, 2, bias=False)  # a node's score as a student, and as a teacher
        favoured = [[(teacher, student) in graph.favoured for teacher in dims.widths] for student in dims.widths]
        self.register_buffer("prior_scores", PRIOR_SCORE * torch.tensor(favoured).flatten(), persistent=False)

    def edges(self, vectors: Tensor, logits: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the learned weights and the prior, each B M*M. Over a sample's modalities, each sums to 1."""
        different = ~torch.eye(present.shape[1], dtype=torch.bool, device=present.device)
        exists = (present[:, :, None] & present[:, None] & different).flatten(1)
        as_student, as_teacher = self.ends(torch.cat([vectors, logits], -1)).float().unbind(-1)
        scores = (as_student[:, :, None] + as_teacher[:, None]).flatten(1)
        return masked_softmax(EDGE_SCALE * scores, exists), masked_softmax(self.prior_scores, exists)

    def forward(self, summaries: Sequence[Tensor], present: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of each modality's head (B M C), and the distillation loss."""
        answers = [head(summary) for head, summary in zip(self.heads, summaries, strict=True)]
        vectors = torch.stack([vector for vector, _ in answers], 1).float()
        logits = torch.stack([head_logits for _, head_logits in answers], 1).float()
        weights, prior = self.edges(vectors, logits, present)

        logit_gaps = (logits[:, :, None] - logits.detach()[:, None]).abs().sum(-1)
        # As in the authors' code, this term keeps a student's representation apart from its teacher's.
        overlaps = F.cosine_similarity(vectors[:, :, None], vectors.detach()[:, None], -1).relu()
        costs = (logit_gaps + self.graph.representation_weight * overlaps).flatten(1)
        distillation = ((weights + prior) * costs).sum(1).mean()
        distance_from_prior = (weights - prior).mean(0).square().sum()
        return logits, distillation + PRIOR_WEIGHT * distance_from_prior

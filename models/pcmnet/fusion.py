"""Steps 6 and 7: weighing the two granularities, and the contrastive loss."""

import torch
from torch import Tensor, nn

from models.common.layers import mean_of_known


class Fusion(nn.Module):
    def __init__(self, inputs: list[int], width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(size, width), nn.GELU(), nn.LayerNorm(width)) for size in inputs
        )
        self.scale = nn.Parameter(torch.ones(len(inputs), 1))
        self.scorer = nn.Sequential(nn.Linear(width, width, bias=False), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def forward(self, evidence: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the fused evidence M^T a, and its weights a = softmax(w^T tanh(M W_F))."""
        m = self.scale * torch.stack([project(e) for project, e in zip(self.projections, evidence, strict=True)], 1)
        a = self.scorer(m).softmax(1)
        return (a * m).sum(1), a.squeeze(-1)


def contrastive_loss(z: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Supervised contrastive loss over unit vectors. An anchor without a positive adds nothing."""
    others = ~torch.eye(len(z), dtype=torch.bool, device=z.device)
    positives = (labels[:, None] == labels) & others
    log_p = (z @ z.T / temperature).masked_fill(~others, -1e9).log_softmax(1)
    per_anchor = -(log_p * positives).sum(1) / positives.sum(1).clamp(min=1)
    return mean_of_known(per_anchor, positives.any(1))

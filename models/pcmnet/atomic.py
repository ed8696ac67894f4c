"""Steps 2 and 3: the polarity space, and attention drawn to contradictions."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.common.layers import masked_softmax, mlp
from models.common.packing import Packed


class Polarity(nn.Module):
    """P = normalize(MLP(H)), one space for every modality."""

    def __init__(self, width: int, polarity_width: int) -> None:
        super().__init__()
        self.mlp = mlp(width, max(width // 4, polarity_width), polarity_width)

    def forward(self, h: Tensor) -> Tensor:
        return F.normalize(self.mlp(h).float(), dim=-1)


def contradiction(p: Tensor, other: Tensor) -> Tensor:
    """C = 1 - P P'^T, from 0 (the same polarity) to 2 (opposite): B Q P, B K P -> B Q K"""
    return 1 - p @ other.mT


class DotProductAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Linear(width, width, bias=False) for _ in range(2))

    def scores(self, query: Packed, key: Packed, conflict: Tensor) -> Tensor:
        q, k = self.query(query.values), self.key(key.values)
        return q @ k.mT / math.sqrt(q.shape[-1])

    def forward(self, query: Packed, key: Packed, conflict: Tensor) -> Tensor:
        """Lets the query's rows read the key's, and pools them: mean(softmax(S + mask) H_k + H_T)"""
        weights = masked_softmax(self.scores(query, key, conflict), query.layout.same_sample(key.layout))
        return query.layout.mean(weights @ key.values + query.values)


class PolarityAttention(DotProductAttention):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.alpha_mic = nn.Parameter(torch.tensor(1.0))

    def scores(self, query: Packed, key: Packed, conflict: Tensor) -> Tensor:
        return super().scores(query, key, conflict) + self.alpha_mic * conflict

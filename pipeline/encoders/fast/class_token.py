"""The blocks of CLIP and DINOv2, for a reader who wants only the class token."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight.detach())
    layer.bias = nn.Parameter(bias.detach())
    return layer


@torch.no_grad()
def scaled(layer: nn.Linear, factors: Tensor) -> nn.Linear:
    """Multiplies each of the layer's outputs by its factor, in place, and returns the layer."""
    layer.weight.mul_(factors[:, None])
    layer.bias.mul_(factors)
    return layer


class Block(nn.Module):
    """A pre-norm transformer block. `qkv` gives the queries, keys and values side by side."""

    def __init__(self, heads: int, norms: Iterable[nn.Module], qkv: nn.Linear, out: nn.Linear, mlp: nn.Module) -> None:
        super().__init__()
        factors = torch.ones(qkv.out_features)
        width = qkv.in_features
        factors[:width] = (width / heads) ** -0.5
        self.heads = heads
        self.norms = nn.ModuleList(norms)
        self.qkv = scaled(qkv, factors)
        self.out = out
        self.mlp = mlp

    def forward(self, x: Tensor, kept: int | None) -> Tensor:
        """Returns the new states of the first `kept` tokens."""
        q, k, v = self.qkv(self.norms[0](x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q = q[:, :, :kept]
        if x.is_cpu and x.dtype == torch.bfloat16:  # faster there than the fused kernel
            mixed = (q @ k.mT).softmax(-1) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, scale=1.0)
        x = self.out(mixed.transpose(1, 2).flatten(2)).add_(x[:, :kept])
        return self.mlp(self.norms[1](x)).add_(x)


class ClassToken(nn.ModuleList):
    """Blocks in a row, the last of which computes only the first token."""

    def forward(self, x: Tensor) -> Tensor:
        for depth, block in enumerate(self, 1):
            x = block(x, 1 if depth == len(self) else None)
        return x

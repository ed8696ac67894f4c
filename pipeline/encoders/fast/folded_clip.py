"""open_clip's image tower, with constant factors folded into its weights."""

from typing import Any

import torch
from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD
from torch import nn

from pipeline.encoders.fast.class_token import Block, ClassToken, linear, scaled
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.fast.square_crops import SquareCrops
from pipeline.runtime.batching import Engine

QUICK_GELU = 1.702
BATCH = 16


def _quick_gelu_mlp(up: nn.Linear, down: nn.Linear) -> nn.Module:
    """Builds the MLP with SiLU, since QuickGELU(x) is SiLU(1.702 x) / 1.702 and the factor fits in the weights."""
    down.weight.div_(QUICK_GELU)
    return nn.Sequential(scaled(up, torch.tensor([QUICK_GELU])), nn.SiLU(inplace=True), down)


def _block(block: Any, quick_gelu: bool) -> Block:
    attention = block.attn
    mlp = _quick_gelu_mlp(block.mlp.c_fc, block.mlp.c_proj) if quick_gelu else block.mlp
    qkv = linear(attention.in_proj_weight, attention.in_proj_bias)
    return Block(attention.num_heads, (block.ln_1, block.ln_2), qkv, attention.out_proj, mlp)


class Patches(nn.Module):
    """The first convolution, whose windows do not overlap, as one matrix product."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.side = conv.stride[0]
        self.weight = nn.Parameter(conv.weight.permute(0, 2, 3, 1).flatten(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        patches = x.unflatten(3, (-1, self.side)).unflatten(2, (-1, self.side)).permute(0, 2, 4, 3, 5, 1)
        return nn.functional.linear(patches.flatten(3), self.weight).permute(0, 3, 1, 2)


def fold(tower: Any, side: int, quick_gelu: bool, engine: Engine) -> SquareCrops:
    tower.transformer = ClassToken(_block(block, quick_gelu) for block in tower.transformer.resblocks)
    tower.conv1 = Patches(tower.conv1)
    engine.place(tower)
    pack_linears(tower, engine, BATCH * len(tower.positional_embedding))
    return SquareCrops(tower, engine, side, side, OPENAI_DATASET_MEAN, OPENAI_DATASET_STD, BATCH)

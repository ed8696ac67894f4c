"""open_clip's image tower, with constant factors folded into its weights."""

from typing import Any

import torch
from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD
from torch import nn

from pipeline.encoders.fast.class_token import Block, ClassToken, linear
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.fast.square_crops import SquareCrops
from pipeline.runtime.batching import Engine

QUICK_GELU = 1.702
BATCH = 16


def _block(own: Any) -> Block:
    """QuickGELU(x) is SiLU(1.702 x) / 1.702, which takes one pass once the factor is in the weights."""
    attention, up, down = own.attn, own.mlp.c_fc, own.mlp.c_proj
    mlp = nn.Sequential(
        linear(up.weight * QUICK_GELU, up.bias * QUICK_GELU),
        nn.SiLU(inplace=True),
        linear(down.weight / QUICK_GELU, down.bias),
    )
    qkv = linear(attention.in_proj_weight, attention.in_proj_bias)
    return Block(attention.num_heads, (own.ln_1, own.ln_2), qkv, attention.out_proj, mlp)


def fold(tower: Any, side: int, engine: Engine) -> SquareCrops:
    tower.transformer = ClassToken(map(_block, tower.transformer.resblocks))
    engine.place(tower).to(memory_format=torch.channels_last)
    pack_linears(tower, engine, BATCH * len(tower.positional_embedding))
    return SquareCrops(tower, engine, side, side, OPENAI_DATASET_MEAN, OPENAI_DATASET_STD, BATCH)

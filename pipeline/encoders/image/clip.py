"""Crop vectors from CLIP ViT-B/32, through open_clip."""

from typing import Any

import open_clip
import torch
from open_clip.factory import load_state_dict
from open_clip.model import _build_vision_tower
from torch import nn

from pipeline.encoders.fast.class_token import Block, ClassToken, linear
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.weights.finding import Weights
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import DeadpanError

ARCHITECTURE = "ViT-B-32-quickgelu"  # OpenAI's weights load into plain ViT-B-32 too, and give wrong vectors there
QUICK_GELU = 1.702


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


class Clip:
    batch = 16
    short_side, crop_side = 224, 224
    mean, std = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD

    def __init__(self, weights: Weights, engine: Engine) -> None:
        config = open_clip.get_model_config(ARCHITECTURE)
        tower = _build_vision_tower(config["embed_dim"], config["vision_cfg"], config["quick_gelu"])  # no text tower
        try:
            state = load_state_dict(str(weights.path))
            tower.load_state_dict({k.removeprefix("visual."): v for k, v in state.items() if k.startswith("visual.")})
        except Exception as error:  # a wrong or damaged file can raise nearly anything
            raise DeadpanError(
                f"{weights.name} does not hold CLIP ViT-B/32 weights in open_clip's layout ({str(error)[:200]}). "
                "Correct vision.encoder."
            ) from error
        self.engine, self.width = engine, config["embed_dim"]
        tower.transformer = ClassToken(map(_block, tower.transformer.resblocks))
        self.tower = engine.place(tower).to(memory_format=torch.channels_last)
        pack_linears(self.tower, engine, self.batch * len(tower.positional_embedding))

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixels)

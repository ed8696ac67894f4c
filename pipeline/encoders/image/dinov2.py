"""Crop vectors from DINOv2, the stand-in for CLIP."""

import json
from typing import Any

import torch
from torch import nn
from transformers import AutoModel

from pipeline.encoders.fast.class_token import Block, ClassToken, linear, scaled
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.weights.finding import Weights
from pipeline.runtime.batching import Engine
from pipeline.runtime.errors import DeadpanError


def _block(own: Any, heads: int) -> Block:
    """Each layer scale goes into the product before it."""
    attention, last = own.attention, "fc2" if hasattr(own.mlp, "fc2") else "down_proj"
    parts = attention.q_proj, attention.k_proj, attention.v_proj
    biases = [torch.zeros(part.out_features) if part.bias is None else part.bias for part in parts]
    qkv = linear(torch.cat([part.weight for part in parts]), torch.cat(biases))
    setattr(own.mlp, last, scaled(getattr(own.mlp, last), own.layer_scale2.lambda1))
    return Block(heads, (own.norm1, own.norm2), qkv, scaled(attention.o_proj, own.layer_scale1.lambda1), own.mlp)


class Dino:
    batch = 4

    def __init__(self, weights: Weights, engine: Engine) -> None:
        if weights.model_type != "dinov2":
            raise DeadpanError(f"{weights.name} is neither a CLIP file nor a DINOv2 model. Correct vision.encoder.")
        recipe = json.loads((weights.path / "preprocessor_config.json").read_bytes())
        self.short_side, self.crop_side = recipe["size"]["shortest_edge"], recipe["crop_size"]["height"]
        self.mean, self.std = recipe["image_mean"], recipe["image_std"]
        model = engine.load(AutoModel, weights)
        # The library would interpolate the position embeddings to the crop's size on every call.
        embeddings, side = model.embeddings, self.crop_side
        tokens = torch.zeros(1, 1 + (side // model.config.patch_size) ** 2, model.config.hidden_size)
        positions = embeddings.interpolate_pos_encoding(tokens, side, side)
        embeddings.position_embeddings = nn.Parameter(positions.detach())
        self.engine, self.width = engine, model.config.hidden_size
        blocks = ClassToken(_block(layer, model.config.num_attention_heads) for layer in model.encoder.layer)
        self.model = engine.place(nn.Sequential(embeddings, blocks, model.layernorm))
        pack_linears(self.model, engine, self.batch * tokens.shape[1])

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels)[:, 0]

"""DINOv2, with its layer scales folded into its weights and its positions computed once."""

from typing import Any

import torch
from torch import nn

from pipeline.encoders.fast.class_token import Block, ClassToken, linear, scaled
from pipeline.encoders.fast.onednn import pack_linears
from pipeline.encoders.fast.square_crops import SquareCrops
from pipeline.runtime.batching import Engine

BATCH = 4


def _block(layer: Any, heads: int) -> Block:
    """Rebuilds one of DINOv2's layers. It finds the products by their order, since their names differ by version."""
    query, key, value, out = (module for module in layer.attention.modules() if isinstance(module, nn.Linear))
    parts: tuple[Any, ...] = query, key, value
    biases = [torch.zeros(part.out_features) if part.bias is None else part.bias for part in parts]
    qkv = linear(torch.cat([part.weight for part in parts]), torch.cat(biases))
    *_, last = (module for module in layer.mlp.children() if isinstance(module, nn.Linear))
    scaled(last, layer.layer_scale2.lambda1)
    return Block(heads, (layer.norm1, layer.norm2), qkv, scaled(out, layer.layer_scale1.lambda1), layer.mlp)


def fold(model: Any, processor: Any, engine: Engine) -> SquareCrops:
    config = model.config
    embeddings = model.embeddings
    short_side = processor.size["shortest_edge"]
    side = processor.crop_size["height"]
    # The library would interpolate the position embeddings to the crop's size on every call.
    tokens = torch.zeros(1, 1 + (side // config.patch_size) ** 2, config.hidden_size)
    embeddings.position_embeddings = nn.Parameter(embeddings.interpolate_pos_encoding(tokens, side, side).detach())
    blocks = ClassToken(_block(layer, config.num_attention_heads) for layer in model.encoder.layer)
    folded = engine.place(nn.Sequential(embeddings, blocks, model.layernorm, nn.Flatten()))
    pack_linears(folded, engine, BATCH * tokens.shape[1])
    return SquareCrops(folded, engine, short_side, side, processor.image_mean, processor.image_std, BATCH)

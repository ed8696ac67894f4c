"""Crop vectors from DINOv2, the stand-in for CLIP."""

import json

import torch
from transformers import AutoModel

from pipeline.core.errors import DeadpanError
from pipeline.extract.engine import Engine
from pipeline.extract.weights import Weights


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
        embeddings.position_embeddings = torch.nn.Parameter(positions.detach())
        self.engine, self.width = engine, model.config.hidden_size
        self.model = engine.place(model)

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels).pooler_output

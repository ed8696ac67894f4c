"""The part of a `transformers` model that reads text, for extraction and for fine-tuning."""

import inspect
from typing import Any

from transformers import MODEL_MAPPING, AutoModel

from pipeline.encoders.weights import Weights
from pipeline.encoders.weights.pretrained import load_config, load_model


def _tower(model: Any) -> Any:
    if hasattr(model, "encoder") and hasattr(model, "decoder"):
        return model.encoder
    return getattr(model, "text_model", None) or getattr(model, "language_model", None) or model


def load_text_tower(weights: Weights, depth: int | None = None, **settings: Any) -> Any:
    """With `depth`, a model of BERT's make is loaded up to that layer only."""
    make = MODEL_MAPPING.get(type(load_config(weights)), None)
    if depth is not None and inspect.isclass(make) and "add_pooling_layer" in inspect.signature(make).parameters:
        settings |= {"num_hidden_layers": max(depth, 1), "add_pooling_layer": False}
    tower = load_model(AutoModel, weights, _tower, **settings)
    tower.config.use_cache = False
    return tower

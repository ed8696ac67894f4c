"""Wav2Vec2 with its weight norm computed once, and its products packed."""

import copy
from typing import Any

from torch.nn.utils import parametrize

from pipeline.encoders.fast.onednn import pack_linears
from pipeline.runtime.batching import Engine

USUAL_FRAMES = 200  # of a clip


def fold(model: Any, engine: Engine) -> Any:
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")
    if engine.is_cpu_bf16:  # there, plain matrix products beat the fused attention kernel
        model.set_attn_implementation("eager")
    engine.place(model)
    if model.config.model_type != "wavlm":  # whose attention reads its layers' weights, and does not call them
        pack_linears(model, engine, USUAL_FRAMES)
    return model


def _sharing_weights(model: Any) -> Any:
    """Returns a copy of a model that shares only its innermost modules, which hold the weights.

    Each model hooks its layers to record their states, so a layer that two shared would be recorded twice.
    """
    return copy.deepcopy(model, {id(module): module for module in model.modules() if not list(module.children())})


def up_to_layer(model: Any, layer: int) -> Any:
    """Returns a model on the same weights, without the CTC head and the layers above this one."""
    config = model.config
    norms_its_last_state = config.model_type == "wav2vec2-conformer" or getattr(config, "do_stable_layer_norm", False)
    depth = layer + 1 if norms_its_last_state else max(layer, 1)
    lower = _sharing_weights(model.base_model)
    lower.encoder.layers = lower.encoder.layers[:depth]
    return lower

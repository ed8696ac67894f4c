"""Wav2Vec2 with its weight norm computed once, and its products packed."""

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

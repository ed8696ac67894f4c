"""Decoder language models, like SmolLM2, Llama or GPT-2. `transformers_text` is their family, and picks this class.

They differ from encoders in three ways. They are large, so only the layers that are read are loaded. A token sees only
what comes before it, so the line is set into a prompt whose ending has seen all of it, and each token gets half of its
vector from there. And attention that has nowhere to go rests on the first token, whose states are a hundred times as
large as the others, so they are left out.
"""

from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

from pipeline.encoders.extraction.recipe import Recipe
from pipeline.encoders.text.transformers_text import TransformersText
from pipeline.encoders.weights import Weights
from pipeline.encoders.weights.pretrained import load_config, load_text_tower
from pipeline.runtime.batching import Engine

MIDDLE_LAYERS = (Fraction(3, 8), Fraction(2, 3))  # what `auto` takes; those above are specialised for the next token
FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm")
READ_BOTH_WAYS = ("xlnet", "bert-generation")  # though the library lists them as causal only


def is_decoder(weights: Weights) -> bool:
    config = load_config(weights)
    is_causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and type(config) not in MODEL_FOR_MASKED_LM_MAPPING
    return is_causal and not config.is_encoder_decoder and weights.kind not in READ_BOTH_WAYS


def _up_to(weights: Weights, depth: int, dtype: torch.dtype) -> Any:
    """Loads the lowest layers, without the norm that follows the top one. An unknown make is loaded whole."""
    config = load_config(weights)
    text = config.get_text_config()
    if depth < text.num_hidden_layers:
        text.num_hidden_layers = max(depth, 1)
        tower = load_text_tower(weights, config=config, dtype=dtype)
        if norms := [name for name in FINAL_NORMS if hasattr(tower, name)]:
            setattr(tower, norms[0], nn.Identity())
            return tower
    return load_text_tower(weights, dtype=dtype)


class _InFp32(nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.float()


def _widened_on_use(model: nn.Module) -> nn.Module:
    """Makes a model that is stored in 16 bits compute in fp32. Each matrix is widened only while it is multiplied."""
    for module in list(model.modules()):
        if isinstance(module, nn.Linear):
            parametrize.register_parametrization(module, "weight", _InFp32(), unsafe=True)
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            if tensor.is_floating_point():
                tensor.data = tensor.data.float()
    return model


def _spread_ending(rows: np.ndarray, segments: np.ndarray, ending: int) -> None:
    """Replaces the first row by the others' mean, and moves the line's rows halfway to the mean of the last ones."""
    rows[0] = rows[1:].sum(0) / max(len(rows) - 1, 1)
    if ending:
        in_line = segments == segments[-1]
        rows[in_line] = (rows[in_line] + rows[-ending:].mean(0)) / 2


class Decoder(TransformersText):
    def __init__(self, recipe: Recipe, engine: Engine) -> None:
        super().__init__(recipe, engine)
        self.prompt = recipe.settings.get("decoder_prompt")
        if self.prompt:
            self.subwords.put_into(self.prompt)

    def choose_layers(self, recipe: Recipe) -> list[int]:
        return recipe.layers(load_config(recipe.weights).get_text_config().num_hidden_layers, MIDDLE_LAYERS)

    def load_model(self, recipe: Recipe) -> Any:
        depth = max(self.choose_layers(recipe))
        stored = load_config(recipe.weights).dtype
        is_fp32_on_cpu = self.engine.device.type == "cpu" and self.engine.dtype == torch.float32
        if is_fp32_on_cpu and stored in (torch.bfloat16, torch.float16):
            return _widened_on_use(_up_to(recipe.weights, depth, stored))
        return _up_to(recipe.weights, depth, self.engine.dtype)

    def features(self, ids: Any, segments: Any, mask: torch.Tensor | None = None) -> np.ndarray:
        states = super().features(ids, segments)  # the padding comes last, so no token of a text sees it
        lengths = [len(ids[0])] * len(ids) if mask is None else mask.sum(1).tolist()
        for rows, own_segments, length in zip(states, segments, lengths, strict=True) if self.prompt else ():
            _spread_ending(rows[:length], np.asarray(own_segments[:length]), self.subwords.ending)
        return states

"""Loading from a `transformers` folder, with errors that name the encoder."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from transformers import MODEL_MAPPING, AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from pipeline.encoders.weights import Weights
from pipeline.messages.errors import DeadpanError, explained

# Loading from a `transformers` folder, with errors that name the encoder.

UNUSED = ("masked_spec_embed", "mask_token", "pooler.", "num_batches_tracked")  # may be missing: no feature reads them


def load_pretrained(kind: Any, weights: Weights, **settings: Any) -> Any:
    """Loads a config, a processor or a model. Code that comes with the weights is never run."""
    logging.disable_progress_bar()
    with explained(f"{weights.name} cannot be loaded", "Complete its folder, or choose another encoder."):
        return kind.from_pretrained(weights.path, trust_remote_code=False, **settings)


def load_config(weights: Weights) -> Any:
    return load_pretrained(AutoConfig, weights)


def load_model(kind: Any, weights: Weights, part: Callable[[Any], Any] = lambda whole: whole, **settings: Any) -> Any:
    """Loads the `part` of a model that is used. It refuses one whose files lack weights, which would be random."""
    whole, info = load_pretrained(kind, weights, **{"dtype": torch.float32, **settings}, output_loading_info=True)
    used = part(whole)
    prefix = next(f"{name}." if name else "" for name, module in whole.named_modules() if module is used)
    missing = sorted(key.removeprefix(prefix) for key in info["missing_keys"] if key.startswith(prefix))
    if needed := [key for key in missing if not any(name in key for name in UNUSED)]:
        raise DeadpanError(f"{weights.name} lacks the weights {needed[0]}. Choose an encoder that has them.")
    if any(key.startswith("pooler.") for key in missing):
        used.pooler = None
    return used


def load_tokenizer(weights: Weights) -> Any:
    remedy = "Save its tokenizer into the same folder, with `save_pretrained`, or download the model again."
    with explained(f"the tokenizer of {weights.name} cannot be loaded", remedy):
        tokenizer = AutoTokenizer.from_pretrained(weights.path, trust_remote_code=False)
    files = list(tokenizer.vocab_files_names.values())  # without them, the library builds an empty vocabulary
    if files and not any(
        (weights.path / file).is_file() for file in ["tokenizer.json", *files] if "config" not in file
    ):
        raise DeadpanError(f"{weights.name} has no tokenizer files, so every word would be unknown. {remedy}")
    return tokenizer


def require_input(model: Any, names: tuple[str, ...], weights: Weights, param: str) -> None:
    if model.main_input_name not in names:
        raise DeadpanError(
            f"{param} is {weights.name}, a model of another role: it reads {model.main_input_name}. Choose another."
        )


# The part of a `transformers` model that reads text, for extraction and for fine-tuning.


def _tower(model: Any) -> Any:
    if hasattr(model, "encoder") and hasattr(model, "decoder"):
        return model.encoder
    return getattr(model, "text_model", None) or getattr(model, "language_model", None) or model


def load_text_tower(weights: Weights, depth: int | None = None, **settings: Any) -> Any:
    """Loads the part of a model that reads text. With `depth`, one of BERT's make is loaded up to that layer only."""
    make = MODEL_MAPPING.get(type(load_config(weights)), None)
    if depth is not None and inspect.isclass(make) and "add_pooling_layer" in inspect.signature(make).parameters:
        settings |= {"num_hidden_layers": max(depth, 1), "add_pooling_layer": False}
    tower = load_model(AutoModel, weights, _tower, **settings)
    tower.config.use_cache = False
    return tower

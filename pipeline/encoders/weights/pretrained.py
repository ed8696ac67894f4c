"""Loading from a `transformers` folder, with errors that name the encoder."""

from typing import Any

from pipeline.encoders.weights.finding import Weights
from pipeline.runtime.errors import DeadpanError


def load_pretrained(kind: Any, weights: Weights, **settings: Any) -> Any:
    """A `transformers` model, tokenizer or config. Weights that the file lacks would be random: that is refused."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    is_model = "Model" in kind.__name__
    try:
        loaded = kind.from_pretrained(weights.path, **settings, **({"output_loading_info": True} if is_model else {}))
    except Exception as error:  # a wrong or damaged file can raise nearly anything
        raise DeadpanError(f"{weights.name} cannot be loaded ({error}). Choose another encoder.") from error
    if not is_model:
        return loaded
    model, info = loaded
    if missing := [key for key in info["missing_keys"] if "masked_spec_embed" not in key]:
        raise DeadpanError(f"{weights.name} lacks the weights {sorted(missing)[0]}. Choose an encoder that has them.")
    return model


def check_layers(weights: Weights, wanted: int, depth: int) -> None:
    if wanted > depth:
        raise DeadpanError(f"params.yaml asks for layer {wanted} of {weights.name}, which has layers 0 to {depth}.")

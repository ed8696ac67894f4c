"""Whether CLIP weights were trained with QuickGELU or with GELU.

The same tensors load into both networks, and give vectors that are a fifth apart. The file itself does not say which.
"""

import hashlib
import json
from pathlib import Path, PurePosixPath

import open_clip
import torch

from pipeline.encoders.weights import OPEN_CLIP_CONFIG, Weights
from pipeline.messages.errors import DeadpanError, explained

ARCHITECTURE = "ViT-B-32"
OPENAI_PROJECTION = "8f8bf3ac0818470c"  # how the SHA-256 of `visual.proj` in fp16 starts, for OpenAI's weights


def _published(weights: Weights) -> bool | None:
    """Looks the activation up in open_clip's list of published weights, by their repository or file name."""
    for tag in open_clip.list_pretrained_tags_by_model(ARCHITECTURE):
        published = open_clip.get_pretrained_cfg(ARCHITECTURE, tag)
        repository = published["hf_hub"].strip("/")
        cache_folder = f"models--{repository.replace('/', '--')}"
        if cache_folder in weights.path.parts or weights.path.name == PurePosixPath(published["url"]).name:
            return bool(published.get("quick_gelu"))
    return None


def _configured(config: Path) -> bool:
    with explained(f"{config} cannot be read", "Correct it, or fetch it again."):
        return bool(json.loads(config.read_bytes())["model_cfg"].get("quick_gelu"))


def uses_quick_gelu(weights: Weights, projection: torch.Tensor) -> bool:
    """Says whether the weights need QuickGELU. By their last matrix, the default ones are known under any name."""
    if hashlib.sha256(projection.half().numpy().tobytes()).hexdigest().startswith(OPENAI_PROJECTION):
        return True
    if (published := _published(weights)) is not None:
        return published
    config = weights.path.with_name(OPEN_CLIP_CONFIG)
    if config.is_file():
        return _configured(config)
    raise DeadpanError(
        f"{weights.name} does not say whether it was trained with GELU or QuickGELU, and the wrong one gives wrong "
        f"vectors. Put the model's {OPEN_CLIP_CONFIG} beside it, or write one: "
        '{"model_cfg": {"quick_gelu": true}} for a model that started from OpenAI\'s weights, else false.'
    )

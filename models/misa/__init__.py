"""MISA's settings. `model.py` describes the model."""

from pydantic import NonNegativeFloat, NonNegativeInt

from models import AttentionConfig


class Config(AttentionConfig):
    title = "MISA"

    similarity_weight: NonNegativeFloat
    difference_weight: NonNegativeFloat
    reconstruction_weight: NonNegativeFloat
    roles: bool = False
    ffn_width: NonNegativeInt = 0
    own_decoders: bool = False

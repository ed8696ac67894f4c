"""MISA's settings. `model.py` describes the model."""

from pydantic import NonNegativeFloat

from models import AttentionConfig


class Config(AttentionConfig):
    title = "MISA"

    similarity_weight: NonNegativeFloat
    difference_weight: NonNegativeFloat
    reconstruction_weight: NonNegativeFloat

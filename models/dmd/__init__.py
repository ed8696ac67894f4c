"""DMD's settings. `model.py` describes the model."""

from pydantic import NonNegativeFloat

from models import DecouplingConfig


class Config(DecouplingConfig):
    title = "DMD"

    distillation_weight: NonNegativeFloat

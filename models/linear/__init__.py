"""The linear model's settings. `model.py` describes the model."""

from pydantic import NonNegativeFloat, PositiveFloat

from models import ModelConfig


class Config(ModelConfig):
    title = "Linear"
    views = ("utterance",)

    penalty: NonNegativeFloat
    temperature: PositiveFloat

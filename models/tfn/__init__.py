"""TFN's settings. `model.py` describes the model."""

from pydantic import PositiveInt

from models import ModelConfig


class Config(ModelConfig):
    title = "TFN"

    text_width: PositiveInt
    nonverbal_width: PositiveInt
    fusion_width: PositiveInt

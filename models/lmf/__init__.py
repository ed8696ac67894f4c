"""LMF's settings. `model.py` describes the model."""

from pydantic import PositiveInt

from models import ModelConfig


class Config(ModelConfig):
    title = "LMF"

    text_width: PositiveInt
    nonverbal_width: PositiveInt
    rank: PositiveInt

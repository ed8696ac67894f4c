"""MFMB-Net's settings. `model.py` describes the model."""

from pydantic import PositiveInt

from models import CrossmodalConfig


class Config(CrossmodalConfig):
    title = "MFMB-Net"

    bottleneck: PositiveInt

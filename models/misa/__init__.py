"""MISA's settings. `model.py` describes the model."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from models import ModelConfig, check_heads


class Config(ModelConfig):
    title = "MISA"

    width: int = Field(ge=2, multiple_of=2)
    heads: PositiveInt
    similarity_weight: NonNegativeFloat
    difference_weight: NonNegativeFloat
    reconstruction_weight: NonNegativeFloat

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_heads(self.width, self.heads)
        return self

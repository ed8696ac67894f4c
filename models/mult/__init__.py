"""MulT's settings. `model.py` describes the model."""

from typing import Self

from pydantic import PositiveInt, model_validator

from models import ModelConfig, check_heads


class Config(ModelConfig):
    title = "MulT"

    width: PositiveInt
    heads: PositiveInt

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_heads(self.width, self.heads)
        return self

    def cannot_run(self, modalities: list[str]) -> str | None:
        return "its attention needs two modalities" if len(modalities) < 2 else None

"""T-ORR's settings. `model.py` describes the model."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from models.common.rival_configs import CrossmodalConfig


class Config(CrossmodalConfig):
    title = "T-ORR"
    views = ("utterance",)

    rank: PositiveInt
    max_shift: NonNegativeFloat
    spread: PositiveFloat
    structure_weight: NonNegativeFloat
    sparsity_weight: NonNegativeFloat

    @model_validator(mode="after")
    def _rank_leaves_a_rest(self) -> Self:
        if self.rank >= self.width:
            raise ValueError(f"rank ({self.rank}) must be below width ({self.width}), or no dissonance is left")
        return self

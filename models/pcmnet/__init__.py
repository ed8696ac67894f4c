"""PC-MNet's settings. `model.py` describes the model."""

from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from models import AttentionConfig


class Config(AttentionConfig):
    title = "PC-MNet"
    views = ("utterance", "context")

    polarity_width: PositiveInt
    window: NonNegativeInt
    context_layers: PositiveInt
    alpha_ctx: float
    warmup_epochs: NonNegativeInt
    valence_weight: NonNegativeFloat
    task_weight: PositiveFloat
    contrastive_weight: NonNegativeFloat
    temperature: PositiveFloat
    direct_fusion: bool
    tripartite: bool
    polarity_attention: bool
    atomic: bool
    context_graph: bool

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.atomic or self.context_graph or self.direct_fusion):
            raise ValueError("the classifier needs one of atomic, context_graph and direct_fusion")
        return self

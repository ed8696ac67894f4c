"""PC-MNet's settings. `model.py` describes the model."""

from typing import Any, Self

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
    centre_contrast: bool
    zero_biases: bool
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

    def in_effect(self, modalities: list[str]) -> dict[str, Any]:
        matters = {
            "tripartite": len(modalities) > 2,
            "polarity_attention": self.atomic,
            "context_layers": self.context_graph,
            "alpha_ctx": self.context_graph,
            "valence_weight": self.warmup_epochs > 0,
            "temperature": self.contrastive_weight > 0,
            "centre_contrast": self.contrastive_weight > 0,
        }
        return {name: value for name, value in self.model_dump().items() if matters.get(name, True)}

    def caution(self, epochs: int) -> str | None:
        if epochs > self.warmup_epochs:
            return None
        return (
            f"With train.epochs={epochs} and pcmnet.warmup_epochs={self.warmup_epochs}, PC-MNet never leaves its "
            "warm-up: the contrastive loss is not used, and no epoch is picked on validation. "
            "Raise train.epochs, or lower pcmnet.warmup_epochs."
        )

"""The `train` and `model` sections of `params.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from pipeline.config.section import Section, Share


class Train(Section):
    section = "train"

    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    epochs: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    lr: float = Field(gt=0)
    schedule: Literal["cosine", "constant"]
    weight_decay: NonNegativeFloat
    input_dropout: Share
    average_epochs: NonNegativeFloat
    standardize: bool
    class_weights: bool
    shuffle_labels: bool
    by_fold: list[dict[str, Any]] = Field(default_factory=list)
    tuned_on: str | None = None

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be listed once")
        return seeds


class Depth(Section):
    section = "model"

    layers: PositiveInt

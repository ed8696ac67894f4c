"""The `train` and `model` sections of `params.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from pipeline.config.section import Section, Share
from pipeline.schema.checkpoint import ModelInfo

SMALLEST_BATCH = 4  # that min_batches asks for; the losses that compare samples need some


class Train(Section):
    section = "train"

    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    epochs: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    min_batches: PositiveInt
    lr: PositiveFloat
    schedule: Literal["cosine", "constant"]
    warmup_share: Share
    weight_decay: NonNegativeFloat
    input_dropout: Share
    modality_dropout: Share
    context_dropout: Share
    keep_text: bool
    impute_text: bool
    correct_missing: bool
    average_epochs: NonNegativeFloat
    standardize: bool
    class_weights: bool
    balance: list[Literal["speaker", "show", "format"]]
    shuffle_labels: bool
    init_from: str | None = Field(min_length=1)
    text_layers: NonNegativeInt
    audio_layers: NonNegativeInt
    lora_rank: NonNegativeInt
    encoder_lr: PositiveFloat
    by_fold: list[dict[str, Any]]
    tuned_on: str | None

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("each seed may be listed once")
        return seeds

    @property
    def top_layers(self) -> dict[str, int]:
        """How many layers of each modality's encoder are trained, where any are."""
        counts = {"text": self.text_layers, "audio": self.audio_layers}
        return {modality: count for modality, count in counts.items() if count}

    @property
    def trains_top_layers(self) -> bool:
        return bool(self.top_layers)

    def fitted_to(self, samples: int) -> "Train":
        """Batches small enough that an epoch of a small dataset still has steps to learn in."""
        size = max(samples // self.min_batches, SMALLEST_BATCH) if self.min_batches > 1 else self.batch_size
        return self.model_copy(update={"batch_size": min(size, self.batch_size)})


def train_settings(info: ModelInfo) -> Train:
    """Those that a model was trained with. A fold's own have taken the place of `by_fold`."""
    return Train.model_validate(info.train | {"seeds": [0], "by_fold": [], "tuned_on": None})


class Depth(Section):
    section = "model"

    layers: PositiveInt
